//! Calls of the C library that the compiler folds, expands or describes.
//!
//! The declarations have no attributes, as a front end writes them.

use super::{Template, template};
use crate::generate::Feature::Floats;
use crate::generate::memory::Region;
use crate::generate::syntax::{F32, F64, I1, I8, I32, I64, PTR, Symbol, Ty, Val, list};
use crate::generate::writer::Generator;

const LIBRARY: &[&str] = &["library-calls", "library-attributes"];

pub const TEMPLATES: &[Template] = &[
    template(compare_memory, 2, LIBRARY),
    template(write_memory, 2, LIBRARY),
    template(read_string, 2, LIBRARY),
    template(write_string, 2, LIBRARY),
    template(reallocate, 1, &["library-attributes"]),
    template(mathematics, 3, LIBRARY).needing(Floats),
];

/// Constant strings, of which any suffix is one too.
const TEXTS: &[u8] = b"one\0three\0\0seventy\0on\xff\0one\0a%sb\0";
/// The most bytes in a [`string`], with its terminator.
const STRING_BYTES: u64 = 16;
/// Room for whatever [`write_string`] writes.
const BUFFER_BYTES: u64 = 40;

fn call(g: &mut Generator, result: Ty, name: &str, args: &[Val]) -> Val {
    let call = g.library_call(&result.to_string(), name, args);
    g.inst(result, &call)
}

/// A `size_t` of at most `most`, and most often just that.
fn length(g: &mut Generator, most: u64) -> Val {
    let ty = g.address_type();
    if g.chance(80) { Val::int(ty, most as i64) } else { g.bounded(ty, most + 1) }
}

fn define_bytes(g: &mut Generator, symbol: Symbol, kind: &str, bytes: &[u8]) {
    let escaped: String = bytes.iter().map(|byte| format!("\\{byte:02X}")).collect();
    g.declare(format!("{symbol} = {kind} [{} x i8] c\"{escaped}\"", bytes.len()));
}

/// A string that is constant, one of several constants, or known only at run time.
fn string(g: &mut Generator) -> Val {
    let texts = Symbol::Named("texts");
    match g.below(10) {
        0 | 1 => {
            let region = g.local_region(STRING_BYTES);
            let length = g.below(STRING_BYTES);
            let end = g.subregion(region, length);
            g.store(Val::int(I8, 0), end);
            region.base
        }
        2 => {
            // Its initializer is no longer its content.
            let symbol = g.fresh_symbol();
            define_bytes(g, symbol, "internal global", b"one\0");
            emit!(g, "store {:#}, ptr {symbol}", g.value(I8));
            symbol.address()
        }
        3 => {
            define_bytes(g, texts, "private constant", TEXTS);
            let index = g.bounded(I32, TEXTS.len() as u64);
            g.element("inbounds", texts.address(), 1, index)
        }
        _ => {
            define_bytes(g, texts, "private constant", TEXTS);
            texts.address_at(g.below(TEXTS.len() as u64))
        }
    }
}

/// Only the sign of a comparison's result is specified.
fn offer_sign(g: &mut Generator, order: Val, predicates: &[&str]) {
    let test = inst!(g, I1, "icmp {} {order:#}, 0", g.pick(predicates));
    g.offer(test);
}

/// `memcmp` or `bcmp`, often of bytes that are nearly the same.
fn compare_memory(g: &mut Generator) {
    let size = g.pick(&[0, 1, 2, 3, 4, 7, 8, 8, 11, 16, 31, 32, 33]);
    let a = g.readable_place(size);
    let length = length(g, size);
    let b = if size > 0 && g.chance(60) {
        // A copy that differs in one byte at most.
        let copy = g.local_region(size);
        g.memcpy(copy, a, Val::int(I64, size as i64));
        let offset = g.below(size);
        let place = g.subregion(copy, offset);
        let byte = g.value(I8);
        if g.chance(75) {
            g.store(byte, place);
        }
        copy
    } else {
        g.readable_place(size)
    };
    let name = g.pick(&["memcmp", "memcmp", "bcmp"]);
    let order = call(g, I32, name, &[a.base, b.base, length]);
    offer_sign(g, order, if name == "bcmp" { &["eq", "ne"] } else { &["eq", "ne", "slt", "sgt"] });
}

/// `memcpy`, `memmove` and `memset`, and their checked forms with a limit that suffices.
fn write_memory(g: &mut Generator) {
    let size = g.pick(&[1, 2, 3, 4, 8, 16, 24]);
    let to = g.writable_place(size);
    let length = length(g, size);
    let name = g.pick(&["memcpy", "memmove", "memset"]);
    let source = match name {
        "memcpy" => g.local_region(size).base,
        "memmove" => g.readable_place(size).base,
        _ => g.value(I32),
    };
    let result = if g.chance(60) {
        call(g, PTR, name, &[to.base, source, length])
    } else {
        let limit = Val::int(length.ty, g.pick(&[size as i64, size as i64, -1]));
        call(g, PTR, &format!("__{name}_chk"), &[to.base, source, length, limit])
    };
    g.offer_load(I8, Region { base: result, ..to });
}

/// A function that measures, compares or searches strings.
fn read_string(g: &mut Generator) {
    const NAMES: &[&str] = &[
        "strlen", "strlen", "strcmp", "strcmp", "strncmp", "strspn", "strchr", "strrchr", "strstr",
    ];
    // Only the low byte of a character counts, so the last finds `\xff`.
    const CHARACTERS: &[i64] = &[0, b'e' as i64, b'n' as i64, 0x1ff];
    let size_type = g.address_type();
    let mut args = vec![string(g)];
    let name = g.pick(NAMES);
    match name {
        "strlen" => {}
        "strchr" | "strrchr" => args.push(Val::int(I32, g.pick(CHARACTERS))),
        "strncmp" => args.extend([string(g), length(g, 3)]),
        _ => args.push(string(g)),
    }
    match name {
        "strcmp" | "strncmp" => {
            let order = call(g, I32, name, &args);
            offer_sign(g, order, &["eq", "ne", "slt", "sgt"]);
        }
        "strlen" | "strspn" => {
            let length = call(g, size_type, name, &args);
            g.offer(length);
        }
        _ => {
            let found = call(g, PTR, name, &args);
            let is_found = inst!(g, I1, "icmp ne {found:#}, null");
            let rest = g.triangle(is_found, &[Val::int(size_type, -1)], |g| {
                vec![call(g, size_type, "strlen", &[found])]
            });
            g.offer(rest[0]);
        }
    }
}

/// `strcpy` or `sprintf` into a buffer, which then shows the text, its terminator and what was left
/// alone.
fn write_string(g: &mut Generator) {
    let buffer = g.local_region(BUFFER_BYTES);
    let text = string(g);
    if g.chance(35) {
        let result = call(g, PTR, "strcpy", &[buffer.base, text]);
        g.offer_load(I8, Region { base: result, ..buffer });
    } else {
        let (format, values) = match g.below(6) {
            0 => (g.pick(&["", "plain", "100%%"]), Vec::new()),
            1 => (g.pick(&["%d", "%x", "%c"]), vec![g.value(I32)]),
            2 => (g.pick(&["%s\n", "%.2s", "%9s", "plain"]), vec![text]),
            3 => ("plain text", Vec::new()),
            _ => ("%s", vec![text]),
        };
        let symbol = g.fresh_symbol();
        define_bytes(g, symbol, "private constant", &[format.as_bytes(), b"\0"].concat());
        let args = [vec![buffer.base, symbol.address()], values].concat();
        g.declare("declare i32 @sprintf(ptr, ptr, ...)");
        let length = inst!(g, I32, "call i32 (ptr, ptr, ...) @sprintf({})", list(args));
        g.offer(length);
    }
    for offset in [0, 8] {
        let word = g.subregion(buffer, offset);
        g.offer_load(I64, word);
    }
}

/// Memory that starts as zeros, and keeps its content when it grows.
fn reallocate(g: &mut Generator) {
    let size = g.address_type();
    let base = call(g, PTR, "calloc", &[Val::int(size, 2), Val::int(size, 8)]);
    let mut region = Region { base, size: 16, align: 8, writable: true };
    g.store_any(I32, region);
    if g.chance(60) {
        let larger = Val::int(size, g.pick(&[16, 24, 200]));
        region.base = call(g, PTR, "realloc", &[base, larger]);
    }
    g.offer_load(I64, region);
    g.free(region.base);
}

/// `sqrt` and `fmod`, which round correctly, and `pow` where it need not round. A call may promise
/// to leave `errno` alone.
fn mathematics(g: &mut Generator) {
    let ty = g.pick(&[F32, F64]);
    let name = g.pick(&["sqrt", "sqrt", "pow", "pow", "fmod"]);
    let args = match name {
        "pow" => {
            let base = inst!(g, ty, "sitofp {:#} to {ty}", g.variable(I8));
            vec![base, Val::literal(ty, g.pick(&["0.0", "1.0", "2.0", "2.0", "3.0"]))]
        }
        "fmod" => vec![number(g, ty), number(g, ty)],
        _ => vec![number(g, ty)],
    };
    let suffix = if ty == F32 { "f" } else { "" };
    let call = g.library_call(&ty.to_string(), &format!("{name}{suffix}"), &args);
    let result = inst!(g, ty, "{call} {}", g.maybe(50, "memory(none)"));
    g.offer(result);
}

/// A float that is no NaN.
fn number(g: &mut Generator, ty: Ty) -> Val {
    let value = g.variable(ty);
    g.without_nan(value)
}
