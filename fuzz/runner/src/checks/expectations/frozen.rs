//! All uses of one `freeze` see one value. The interpreter marks that value as a free choice, and
//! so never compares two uses of it.

use gepard_testkit::Random;

use crate::host;

/// Shifts each element of an array, mostly too far, and stores the frozen results. One of them is
/// used at once as well. A scalar and a vector shift make different things of such a count.
pub fn oversized_shifts(random: &mut Random) -> String {
    let lanes = random.pick(&[4, 8]);
    let watched = random.below(lanes);
    let shift = random.pick(&["shl", "lshr"]);
    let features = random.pick(&host::target_features());

    let mut body = String::new();
    let mut numbers = Vec::new();
    for lane in 0..lanes {
        numbers.push(format!("i32 {}", random.between(20, 60)));
        body += &format!(
            "%from{lane} = getelementptr i32, ptr %from, i64 {lane}
             %to{lane} = getelementptr i32, ptr %to, i64 {lane}
             %number{lane} = load i32, ptr %from{lane}
             %shifted{lane} = {shift} i32 %number{lane}, %number{lane}
             %frozen{lane} = freeze i32 %shifted{lane}
             store i32 %frozen{lane}, ptr %to{lane}\n"
        );
        if lane == watched {
            body += &format!("%flipped = xor i32 %frozen{lane}, 256\n");
        }
    }
    let numbers = numbers.join(", ");
    format!(
        r#"@numbers.$ = global [{lanes} x i32] [{numbers}]
           define weak i32 @shift.$(ptr noalias %to, ptr noalias %from) "target-features"="{features}" {{
             {body}ret i32 %flipped
           }}
           define void @scenario.$() {{
             %results = alloca [{lanes} x i32]
             %flipped = call i32 @shift.$(ptr %results, ptr @numbers.$)
             %at = getelementptr i32, ptr %results, i64 {watched}
             %stored = load i32, ptr %at
             %difference = xor i32 %stored, %flipped
             %agree = icmp eq i32 %difference, 256
             call void @expect(i1 %agree)
             ret void
           }}"#
    )
}
