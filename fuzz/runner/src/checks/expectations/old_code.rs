//! Undefined code that is common in old C, and of which LLVM makes what was meant.

use gepard_testkit::Random;

/// Arithmetic on constants that breaks the promises of its flags must wrap, however the constants
/// reach it.
pub fn overflow(random: &mut Random) -> String {
    let bits = random.pick(&[16, 32, 32, 32, 64]);
    let positive = |random: &mut Random| random.integer(bits).low_u64() >> 1;
    let ty = format!("i{bits}");
    let starts_with_abs = random.chance(20);
    let start = if starts_with_abs { 1 << (bits - 1) } else { positive(random) };
    // Before it is inlined, a callee may rightly use one step's flag to simplify the next.
    let is_called = random.chance(33);
    let steps = if is_called { 1 } else { random.between(1, 4) };

    // The same steps twice: with flags on `%x`, a constant, and without them on `%y`, which is not.
    let mut flagged = String::new();
    let mut plain = String::new();
    for step in 0..steps {
        let next = step + 1;
        if step == 0 && starts_with_abs {
            flagged += &format!("%x1 = call {ty} @llvm.abs.{ty}({ty} %x0, i1 true)\n");
            plain += &format!("%y1 = call {ty} @llvm.abs.{ty}({ty} %y0, i1 false)\n");
            continue;
        }
        let op = random.pick(&["add", "sub", "mul", "shl"]);
        let flag = random.pick(&["nsw", "nsw", "nuw"]);
        let operand = if op == "shl" { random.below(bits.into()) } else { positive(random) };
        flagged += &format!("%x{next} = {op} {flag} {ty} %x{step}, {operand}\n");
        plain += &format!("%y{next} = {op} {ty} %y{step}, {operand}\n");
    }
    let computed = if is_called {
        format!("%got = call {ty} @compute.$({ty} {start})")
    } else {
        format!(
            "%slot = alloca {ty}\n\
             store {ty} {start}, ptr %slot\n\
             %x0 = load {ty}, ptr %slot\n\
             {flagged}%got = add {ty} %x{steps}, 0"
        )
    };
    format!(
        "@start.$ = global {ty} {start}
         @result.$ = global {ty} 0
         define internal {ty} @compute.$({ty} %x0) {{
           {flagged}ret {ty} %x{steps}
         }}
         define void @scenario.$() {{
           {computed}
           store {ty} %got, ptr @result.$
           %y0 = load volatile {ty}, ptr @start.$
           {plain}%seen = load volatile {ty}, ptr @result.$
           %same = icmp eq {ty} %seen, %y{steps}
           call void @expect(i1 %same)
           ret void
         }}"
    )
}

/// A write to part of an element, under another type tag, must be seen by a read of the whole at a
/// related address.
pub fn punning(random: &mut Random) -> String {
    let whole = random.pick(&["double", "i64"]);
    let part_bits = random.pick(&[8, 16, 32]);
    let part = format!("i{part_bits}");
    let parts = 64 / part_bits;
    let position = random.below(parts);
    let array = random.pick(&["%array", "@array.$"]);
    let index = random.pick(&["%i", "%i", "2"]);
    // Any index into a variable that is accessed as a whole must stay within it.
    let is_lone = random.chance(20);
    let (array, index, length) = if is_lone { ("@array.$", "0", 1) } else { (array, index, 4) };
    let part_address = match random.below(3) {
        _ if is_lone => format!("getelementptr {part}, ptr {array}, i64 %i"),
        0 => format!("getelementptr {part}, ptr %element, i64 {position}"),
        1 => format!("getelementptr [{parts} x {part}], ptr {array}, i64 {index}, i64 {position}"),
        _ => format!("getelementptr {part}, ptr {array}, i64 %flat"),
    };

    // Without its two highest bits, the old value is no NaN as a `double`.
    let old = random.word() >> 2;
    let new = random.below(64);
    let argument = if is_lone { position } else { 1 };
    let shift = position * part_bits;
    let part_mask = u64::MAX >> (64 - part_bits);
    let wanted = (old & !(part_mask << shift)) | (new << shift);
    format!(
        "@array.$ = global [{length} x {whole}] zeroinitializer
         define weak i64 @patch.$(ptr %array, i64 %i, i64 %bits) {{
           %element = getelementptr {whole}, ptr {array}, i64 {index}
           %scaled = mul nsw i64 {index}, {parts}
           %flat = add nsw i64 %scaled, {position}
           %part = {part_address}
           %old = bitcast i64 %bits to {whole}
           store {whole} %old, ptr %element, !tbaa !4
           store {part} {new}, ptr %part, !tbaa !5
           %read = load {whole}, ptr %element, !tbaa !4
           %result = bitcast {whole} %read to i64
           ret i64 %result
         }}
         define void @scenario.$() {{
           %got = call i64 @patch.$(ptr @array.$, i64 {argument}, i64 {old})
           %same = icmp eq i64 %got, {wanted}
           call void @expect(i1 %same)
           ret void
         }}"
    )
}
