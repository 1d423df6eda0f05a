//! The operands of inline assembly that belong in MMX registers (`y`).
//!
//! No other code uses those registers, so they are not allocated. Such an operand gets an `xmm`
//! register instead, and the template moves it to an MMX register and back:
//!
//! ```text
//! "pmulhuw $2, $0", "=y,0,y"    =>    "movdq2q $1, %mm7; movdq2q $2, %mm6
//!                                      pmulhuw %mm6, %mm7
//!                                      movq2dq %mm7, $0", "=x,0,x"
//! ```

use gepard_ir::{Context, InlineAsm};

use crate::Cause;

const MMX_REGISTERS: u32 = 8;
/// What may come before the letters of a constraint.
const MODIFIERS: [char; 4] = ['=', '&', '*', '%'];

/// `source` without MMX operands. `None` if it has none.
pub(super) fn rewrite(cx: &Context, source: &InlineAsm) -> Result<Option<InlineAsm>, Cause> {
    let constraints = String::from_utf8_lossy(cx.bytes(source.constraints));
    if !constraints.split(',').any(is_mmx_operand) {
        return Ok(None);
    }
    if constraints.contains('!') {
        return Err(Cause::unsupported("an MMX operand of assembly that jumps"));
    }
    let template = String::from_utf8_lossy(cx.bytes(source.template));
    let is_named = |name: &String| {
        let named_in = |text: &str| {
            text.match_indices(name).any(|(at, _)| !text[..at].ends_with(['x', 'y', 'z']))
        };
        named_in(&template) || named_in(&constraints)
    };
    let names = (0..MMX_REGISTERS).rev().map(|number| format!("mm{number}"));
    let mut free = names.filter(|name| !is_named(name));
    let sigil = if source.intel_dialect { "" } else { "%" };
    let copy = |mnemonic: &str, from: &str, to: &str| {
        let [first, second] = if source.intel_dialect { [to, from] } else { [from, to] };
        format!("\n\t{mnemonic} {first}, {second}\n")
    };

    let mut registers: Vec<Option<String>> = Vec::new();
    let mut entries = Vec::new();
    let (mut before, mut after) = (String::new(), String::new());
    for (index, entry) in constraints.split(',').enumerate() {
        let codes = entry.trim_start_matches(MODIFIERS);
        let register = if is_mmx_operand(entry) {
            entries.push(format!("{}x", &entry[..entry.len() - codes.len()]));
            let name = fixed_register(codes).map(String::from).or_else(|| free.next());
            let name =
                name.ok_or_else(|| Cause::unsupported("assembly with over 8 MMX operands"))?;
            Some(format!("{sigil}{name}"))
        } else {
            entries.push(entry.to_owned());
            let tied = codes.split('|').next().and_then(|number| number.parse::<usize>().ok());
            tied.and_then(|output| registers.get(output)?.clone())
        };
        let operand = format!("${{{index}:x}}");
        match &register {
            Some(register) if entry.starts_with('=') => {
                after += &copy("movq2dq", register, &operand);
            }
            Some(register) => before += &copy("movdq2q", &operand, register),
            None => {}
        }
        registers.push(register);
    }
    Ok(Some(InlineAsm {
        template: cx.name([before, substitute(&template, &registers), after].concat()),
        constraints: cx.name(entries.join(",")),
        ..source.clone()
    }))
}

/// The name in a constraint such as `{mm3}`.
fn fixed_register(codes: &str) -> Option<&str> {
    codes.strip_prefix('{')?.strip_suffix('}').filter(|name| name.starts_with("mm"))
}

fn is_mmx_operand(entry: &str) -> bool {
    let codes = entry.trim_start_matches(MODIFIERS);
    // An operand that is in memory already, and may stay there, needs no register.
    let stays_in_memory = entry.contains('*') && codes.contains('m');
    fixed_register(codes).is_some()
        || (codes.contains('y') && !codes.contains('{') && !stays_in_memory)
}

/// `template` with the name of each operand that has one of `registers`, for `$n` and `${n:q}`.
fn substitute(template: &str, registers: &[Option<String>]) -> String {
    let mut result = String::new();
    let mut rest = template;
    while let Some((text, reference)) = rest.split_once('$') {
        let length = match reference.as_bytes() {
            [b'$', ..] => 1,
            [b'{', ..] => reference.find('}').map_or(0, |end| end + 1),
            _ => reference.bytes().take_while(u8::is_ascii_digit).count(),
        };
        let (reference, tail) = reference.split_at(length);
        let number = reference.trim_matches(['{', '}']).split(':').next().unwrap_or_default();
        result += &match number.parse().ok().and_then(|index: usize| registers.get(index)?.as_ref())
        {
            Some(register) => format!("{text}{register}"),
            None => format!("{text}${reference}"),
        };
        rest = tail;
    }
    result + rest
}
