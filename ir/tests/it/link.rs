//! Joining modules.

use gepard_ir::{LinkError, link, parse, verify};

use crate::text::TOUR;

fn linked(texts: &[&str]) -> Result<String, LinkError> {
    let module = link(texts.iter().map(|text| parse(text).unwrap()).collect())?;
    verify(&module).unwrap();
    Ok(module.to_string())
}

#[test]
fn a_module_survives_the_move() {
    assert_eq!(linked(&[TOUR]).unwrap(), TOUR);
    assert_eq!(linked(&["", TOUR, ""]).unwrap(), TOUR);
}

#[test]
fn the_strongest_definition_wins_and_locals_step_aside() {
    let first = "@w = weak global i8 1  @c = common global i8 0, align 8  @s = internal global i8 1
        declare hidden ptr @f()  define ptr @g() { %p = call ptr @f()  ret ptr @s }";
    let second = "@w = global i8 2  @c = common global i32 0, align 4  @s = global i8 2
        define ptr @f() { ret ptr @s }";
    assert_eq!(
        linked(&[first, second]).unwrap(),
        "@w = global i8 2\n@c = common global i32 0, align 8\n\
         @s.0 = internal global i8 1\n@s = global i8 2\n\n\
         define hidden ptr @f() {\n  ret ptr @s\n}\n\n\
         define ptr @g() {\n  %p = call ptr @f()\n  ret ptr @s.0\n}\n"
    );
}

#[test]
fn comdats_lists_types_and_tags_are_merged() {
    let unit = |number: u32, fields: &str| {
        format!(
            r#"$k = comdat any  %same = type {{ i8 }}  %differs = type {{ {fields} }}
            @k = global i32 {number}, comdat
            @llvm.used = appending global [1 x ptr] [ptr @f{number}]
            define void @f{number}(%same %a, %differs %b) {{
                store i32 0, ptr @k, !tbaa !0  ret void
            }}
            !llvm.module.flags = !{{!2}}
            !0 = !{{!1, !1, i64 0}}  !1 = !{{!"int"}}  !2 = !{{i32 7, !"level", i32 {number}}}"#
        )
    };
    let printed = linked(&[&unit(1, "i8"), &unit(2, "i16")]).unwrap();
    for part in [
        "@k = global i32 1, comdat",
        "[ptr @f1, ptr @f2]",
        "@f2(%same %a, %differs.1 %b)",
        "!\"level\", i32 2}",
    ] {
        assert!(printed.contains(part), "{part} in {printed}");
    }
    assert_eq!(printed.matches("!tbaa !0").count(), 2);
}

#[test]
fn an_import_is_constant_only_if_every_module_says_so() {
    let first = "@a = external constant i8  @b = external constant i8  @c = constant i8 1";
    let second = "@a = external global i8  @b = external constant i8  @c = external global i8";
    let expected = "@a = external global i8\n@b = external constant i8\n@c = constant i8 1\n";
    assert_eq!(linked(&[first, second]).unwrap(), expected);
}

#[test]
fn conflicts_are_errors() {
    let flag = |value: u32| {
        format!("!llvm.module.flags = !{{!0}}  !0 = !{{i32 1, !\"abi\", i32 {value}}}")
    };
    let defined_twice = linked(&["@a = global i8 0", "@a = global i8 0"]);
    assert!(matches!(defined_twice, Err(LinkError::Duplicate(name)) if name == "a"));
    assert!(matches!(
        linked(&[TOUR, "target triple = \"aarch64-pc-linux-gnu\""]),
        Err(LinkError::Target(..))
    ));
    assert!(matches!(linked(&[&flag(1), &flag(2)]), Err(LinkError::Flag(name)) if name == "abi"));
}

#[test]
fn flags_combine_by_their_behaviour() {
    const OVERRIDE: u32 = 4;
    const APPEND: u32 = 5;
    const APPEND_UNIQUE: u32 = 6;
    const MIN: u32 = 8;
    for (behaviour, values, expected) in [
        (OVERRIDE, ["i32 1", "i32 2"], "!\"key\", i32 1}"),
        (MIN, ["i32 2", "i32 1"], "!\"key\", i32 1}"),
        (APPEND, ["!{i8 1, i8 2}", "!{i8 2, i8 3}"], "!{i8 1, i8 2, i8 2, i8 3}"),
        (APPEND_UNIQUE, ["!{i8 1, i8 2}", "!{i8 2, i8 3}"], "!{i8 1, i8 2, i8 3}"),
    ] {
        let [first, second] = values.map(|value| {
            format!("!llvm.module.flags = !{{!0}}  !0 = !{{i32 {behaviour}, !\"key\", {value}}}")
        });
        let printed = linked(&[&first, &second]).unwrap();
        assert!(printed.contains(expected), "{expected} in {printed}");
    }
}

#[test]
fn an_empty_layout_and_an_unknown_triple_give_way_to_stated_ones() {
    let open = "target datalayout = \"\"\ntarget triple = \"unknown-unknown-unknown\"\n";
    let stated = "target datalayout = \"e-i64:64\"\ntarget triple = \"x86_64-pc-linux-gnu\"\n";
    for (texts, expected) in
        [([open, stated], stated), ([stated, open], stated), ([open, open], open)]
    {
        assert_eq!(linked(&texts).unwrap().to_string().trim(), expected.trim());
    }
}
