//! The description of processors, by itself and against clang, llc and rustc.

use std::process::Command;

use gepard_ir::{Features, Processor, parse};

fn processor(attributes: &str) -> Processor {
    let cx = parse(format!("declare void @f() {attributes}")).unwrap().cx;
    cx.function_attrs(cx.lookup("f").unwrap()).processor(&cx).clone()
}

fn with_features(list: &str) -> Processor {
    processor(&format!(r#""target-features"="{list}""#))
}

/// What a shell command prints. Without its tool a test is skipped, except in CI.
fn output_of(command: &str) -> Option<String> {
    const NOT_FOUND: i32 = 127;
    let output = Command::new("sh").args(["-c", command]).output().unwrap();
    if output.status.code() == Some(NOT_FOUND) {
        assert!(std::env::var_os("CI").is_none(), "`{command}` is required in CI");
        return None;
    }
    Some(String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn a_list_changes_the_model_from_left_to_right() {
    assert!(processor("").has(Features::SSE2) && !processor("").has(Features::SSE3));
    assert!(with_features("+avx512bw").has(Features::FMA | Features::AVX2 | Features::SSSE3));
    assert!(!with_features("+avx2,-sse4.1").features().intersects(Features::AVX | Features::AVX2));
    assert!(with_features("-sse4.1,+avx2").has(Features::SSE41));
    let kernel = processor(r#""target-cpu"="znver4" "target-features"="-sse""#);
    assert!(
        kernel.has(Features::BMI2)
            && !kernel.features().intersects(Features::AES | Features::AVX512F)
    );
}

#[test]
fn vector_registers_can_be_forbidden_or_reserved() {
    for attributes in [
        r#""target-features"="-sse2""#,
        r#""target-features"="+soft-float""#,
        r#""use-soft-float"="true""#,
    ] {
        assert!(!processor(attributes).has_vector_registers(), "{attributes}");
    }
    let reserved = processor("noimplicitfloat");
    assert!(reserved.has_vector_registers() && !reserved.allows_implicit_vectors());
}

#[test]
fn inclusion_goes_by_features_and_not_by_spelling() {
    assert!(processor(r#""target-cpu"="x86-64""#).includes(&with_features("+sse,+sse2")));
    assert!(
        processor(r#""target-cpu"="haswell""#).includes(&processor(r#""target-cpu"="x86-64-v3""#))
    );
    assert!(!with_features("+avx").includes(&with_features("+avx2")));
    assert!(!with_features("+avx2").includes(&with_features("+retpoline")));
    assert!(!with_features("+avx2").includes(&processor(r#""target-cpu"="znver99""#)));
}

#[test]
fn every_model_that_llc_and_rustc_list_is_known() {
    let lists = [
        "llc-22 -mtriple=x86_64 -mcpu=help </dev/null",
        "rustc --print target-cpus --target x86_64-unknown-linux-gnu",
    ];
    for list in lists.into_iter().filter_map(output_of) {
        let (models, _) = list.split_once("Available features").unwrap_or((&list, ""));
        let rows = models.lines().filter(|line| line.starts_with(' '));
        let names: Vec<&str> = rows.filter_map(|row| row.split_whitespace().next()).collect();
        assert!(names.len() > 100, "{list}");
        for name in names {
            assert!(name == "native" || Features::of_model(name).is_some(), "{name}");
        }
    }
}

#[test]
fn each_model_has_the_features_that_clang_gives_it() {
    let Some(complaint) = output_of("clang-22 -march=none -fsyntax-only -xc /dev/null") else {
        return;
    };
    let models: Vec<&str> =
        complaint.split_once("values are: ").unwrap().1.trim().split(", ").collect();
    let mut source = String::new();
    for (index, model) in models.iter().enumerate() {
        source += &format!("__attribute__((target(\"arch={model}\"))) void f{index}(void) {{}}");
    }
    let ir = output_of(&format!("echo '{source}' | clang-22 -S -emit-llvm -xc - -o -")).unwrap();
    let cx = parse(ir).unwrap().cx;
    for (index, model) in models.iter().enumerate() {
        let attrs = cx.function_attrs(cx.lookup(format!("f{index}")).unwrap());
        // Clang leaves it out for AMD's processors, which all have it.
        let mut expected = Features::CMOV;
        let stated = str::from_utf8(attrs.string(&cx, "target-features").unwrap()).unwrap();
        for entry in stated.split(',') {
            let feature = entry.strip_prefix('+').and_then(Features::named);
            expected |= feature.unwrap_or_else(|| panic!("{entry}"));
        }
        assert_eq!(Features::of_model(model), Some(expected), "{model}");
    }
}

#[test]
fn models_have_the_features_that_rustc_promises() {
    for model in
        ["x86-64", "x86-64-v3", "gracemont", "bdver4", "znver5", "core_3rd_gen_avx", "mic_avx512"]
    {
        let command =
            format!("rustc --print cfg --target x86_64-unknown-linux-gnu -Ctarget-cpu={model}");
        let Some(configuration) = output_of(&command) else { return };
        let names = configuration.lines().filter_map(|line| line.strip_prefix("target_feature="));
        // The few features that Rust spells differently are left out.
        let promised: Features =
            names.filter_map(|name| Features::named(name.trim_matches('"'))).collect();
        assert!(promised.contains(Features::SSE2), "{configuration}");
        assert_eq!(promised - Features::of_model(model).unwrap(), Features::empty(), "{model}");
    }
}

#[test]
fn zmm_registers_serve_where_they_are_required_or_not_minded() {
    let uses_zmm = |model: &str, rest: &str| {
        processor(&format!(r#""target-cpu"="{model}" {rest}"#)).uses_zmm()
    };
    let not_required = r#""min-legal-vector-width"="256""#;
    assert!(!uses_zmm("haswell", ""));
    assert!(uses_zmm("skylake-avx512", ""));
    assert!(uses_zmm("skylake-avx512", r#""min-legal-vector-width"="512""#));
    assert!(!uses_zmm("skylake-avx512", not_required));
    assert!(uses_zmm("skylake-avx512", &format!(r#"{not_required} "tune-cpu"="generic""#)));
    assert!(uses_zmm("znver4", not_required));
    assert!(!uses_zmm("znver4", &format!(r#"{not_required} "prefer-vector-width"="256""#)));
    // Without AVX512VL, nothing smaller can take a mask.
    assert!(uses_zmm("knl", &format!(r#"{not_required} "prefer-vector-width"="256""#)));
}
