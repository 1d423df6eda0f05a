//! Which calls count as calls of the C library.

use gepard_analysis::LibraryFunction::{self, *};

/// What the first instruction of `@f` calls.
fn callee(declaration: &str, call: &str, caller_attributes: &str) -> Option<LibraryFunction> {
    let ir = format!("define void @f(ptr %p) {caller_attributes} {{ {call}  ret void }}");
    let module = gepard_ir::parse(format!("{ir}\n{declaration}")).unwrap();
    let func = module.body(module.cx.lookup("f").unwrap()).unwrap();
    LibraryFunction::called_by(func, &module.cx, func.first_inst(func.entry()).unwrap())
}

const STRLEN: &str = "declare i64 @strlen(ptr)";
const CALL: &str = "call i64 @strlen(ptr %p)";

#[test]
fn the_callee_must_be_a_declaration_of_the_standard_type() {
    assert_eq!(callee(STRLEN, CALL, ""), Some(Strlen));
    assert_eq!(callee("define i64 @strlen(ptr %s) { ret i64 0 }", CALL, ""), None);
    assert_eq!(callee("@strlen = external global i8", CALL, ""), None);
    assert_eq!(callee("declare i32 @strlen(ptr)", "call i32 @strlen(ptr %p)", ""), None);
    assert_eq!(callee(STRLEN, "call i64 @strlen()", ""), None);

    let variadic = "call i32 (ptr, ptr, ...) @sprintf(ptr %p, ptr %p)";
    assert_eq!(callee("declare i32 @sprintf(ptr, ptr, ...)", variadic, ""), Some(Sprintf));
    let fixed = "call i32 @sprintf(ptr %p, ptr %p)";
    assert_eq!(callee("declare i32 @sprintf(ptr, ptr)", fixed, ""), None);
}

#[test]
fn no_builtin_is_obeyed() {
    assert_eq!(callee(STRLEN, CALL, r#""no-builtins""#), None);
    assert_eq!(callee(STRLEN, CALL, r#""no-builtin-strlen""#), None);
    assert_eq!(callee(STRLEN, CALL, r#""no-builtin-memcpy""#), Some(Strlen));
    assert_eq!(callee(STRLEN, &format!("{CALL} nobuiltin"), ""), None);

    let new = "declare ptr @_Znwm(i64) nobuiltin";
    assert_eq!(callee(new, "call ptr @_Znwm(i64 8)", ""), None);
    assert_eq!(callee(new, "call ptr @_Znwm(i64 8) builtin", ""), Some(OperatorNew));
}
