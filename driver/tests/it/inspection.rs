//! The analyses as text, JSON and Graphviz, and the HTML report.

use std::fs;
use std::process::Command;

use gepard::inspect::{Analysis, Findings, History, Selection};
use gepard::ir::{Op, parse};
use gepard::{Changed, Error, Format, Level, Options, Pass, Pipeline, Run};
use gepard_testkit::{Profile, generate, has_tool};
use serde_json::{Value, json};

const QUEENS: &str = include_str!("../../examples/queens.ll");

const NEST: &str = "
define i32 @nest(i8 %0, ptr %p) {
  %n = zext i8 %0 to i32
  br label %outer
outer:
  %i = phi i32 [ 0, %1 ], [ %i.next, %latch ]
  br label %inner
inner:
  %j = phi i64 [ 0, %outer ], [ %2, %inner ]
  %cell = getelementptr i32, ptr %p, i64 %j
  store i32 %i, ptr %cell
  %2 = add nuw i64 %j, 2
  %more = icmp ult i64 %2, 10
  br i1 %more, label %inner, label %latch
latch:
  %i.next = add nuw i32 %i, 1
  %again = icmp ult i32 %i.next, %n
  br i1 %again, label %outer, label %done
done:
  %huge = icmp ugt i32 %n, 300
  br i1 %huge, label %never, label %exit
never:
  %r = call i32 @nest(i8 0, ptr @nest)
  ret i32 %r
exit:
  ret i32 %n
}";

/// As the IR spells them: markup, quotes, entities, backslashes, line breaks and bytes that are no
/// UTF-8.
const ODD_FUNCTION: &str = r#"@"</script><h1 id=hit>\22&amp;\5Cl\0A\FF""#;
const ODD_VALUE: &str = r#"%"<!--\22];{a|b}\5C""#;

fn odd_module() -> String {
    format!(
        "define internal i32 {ODD_FUNCTION}(i32 %x) noinline {{
           {ODD_VALUE} = and i32 %x, 12
           ret i32 {ODD_VALUE}
         }}
         define i32 @0(i32 %x) {{ %r = call i32 {ODD_FUNCTION}(i32 %x)  ret i32 %r }}"
    )
}

fn all() -> &'static [Analysis] {
    clap::ValueEnum::value_variants()
}

fn findings(ir: &str, analyses: &[Analysis]) -> Findings {
    Findings::new(&parse(ir).unwrap(), analyses, &Selection::default()).unwrap()
}

fn as_json(findings: &Findings) -> Value {
    serde_json::from_str(&findings.to_json()).unwrap()
}

fn history(ir: &str, options: &Options) -> History {
    History::record(ir, options, &Selection::default()).unwrap()
}

fn page(history: &History) -> String {
    let mut page = Vec::new();
    history.write_html("</title><b>.ll", &mut page).unwrap();
    String::from_utf8(page).unwrap()
}

/// What a tool prints when it is given a file with these contents.
fn run_on(file: &str, contents: &str, tool: &str, args: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(file), contents).unwrap();
    let mut command = Command::new(tool);
    let output = command
        .args(args)
        .arg(folder.path().join(file))
        .current_dir(folder.path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn each_analysis_as_text() {
    insta::assert_snapshot!(findings(NEST, &all()[1..]), @r"
    dominators of @nest:
      %1
        %outer <- %1
          %inner <- %outer
            %latch <- %inner
              %done <- %latch
                %never <- %done
                %exit <- %done

    post-dominators of @nest:
      %done
        %latch <- %done
          %inner <- %latch
            %outer <- %inner
              %1 <- %outer
      %never
      %exit

    loops of @nest:
      loop %outer, depth 1
        blocks %outer, %latch
        preheader %1
        latches %latch
        exits %latch -> %done
        loop %inner, depth 2
          blocks %inner
          preheader %outer
          latches %inner
          exits %inner -> %latch

    scev of @nest:
      loop %outer: umax(1, zext32(%0)) - 1 back edges, at most 254
        %i = {0,+,1}<%outer>
        loop %inner: 4 back edges
          %j = {0,+,2}<%inner>
          %cell = {%p,+,8}<%inner>
          %2 = {2,+,2}<%inner>
        %i.next = {1,+,1}<%outer>

    ranges of @nest:
      %n: 0..=255
      %i: 0..=254
      %j: 0..=8, bits 000000000000000000000000000000000000000000000000000000000000???0
      %2: 2..=10, bits 000000000000000000000000000000000000000000000000000000000000???0
      %i.next: 1..=255

    lattice of @nest:
      %n: 0..=255
      %i: 0..=254
      %j: 0..=9
      %2: 2..=11
      %i.next: 1..=255
      %huge: constant false
      %never: never runs

    call-graph:
      @nest (recursive) (address taken) -> @nest
    ");
}

#[test]
fn json_holds_the_same_facts() {
    let all = as_json(&findings(NEST, all()));
    let nest = &all["functions"][0];
    assert_eq!(nest["dominators"][1], json!({ "block": "%outer", "dominator": "%1", "depth": 1 }));
    assert_eq!(nest["loops"][1]["parent"], "%outer");
    assert_eq!(nest["loops"][1]["exits"], json!([["%inner", "%latch"]]));
    let has = |analysis: &str, record| nest[analysis].as_array().unwrap().contains(&record);
    assert!(has(
        "scev",
        json!({ "loop": "%inner", "back-edges": { "exact": "4", "bound": "4", "max": 4 } })
    ));
    assert!(has("lattice", json!({ "block": "%never", "state": "dead" })));
    assert_eq!(nest["ranges"][0]["range"]["unsigned"], json!([0, 255]));
    assert_eq!(all["call-graph"][0]["callees"], json!([{ "function": "@nest", "calls": 1 }]));
}

#[test]
fn generated_programs_can_be_analyzed_and_recorded() {
    for seed in 0..25 {
        let module = generate(&Profile::default(), seed);
        let findings = Findings::new(&module, all(), &Selection::default()).unwrap();
        assert!(
            findings.to_string().is_ascii()
                && findings.to_graphviz().is_ascii()
                && as_json(&findings).is_object()
        );
        assert!(history(&module.to_string(), &Options::new(Level::O2)).failure.is_none());
    }
}

#[test]
fn functions_are_selected_by_name_pattern_or_spelling() {
    let module = parse(odd_module()).unwrap();
    let selected = |patterns: &[&str]| {
        let all = as_json(&Findings::new(
            &module,
            &[Analysis::Cfg],
            &Selection::new(patterns.iter().copied()),
        )?);
        Ok::<Value, Error>(
            all["functions"]
                .as_array()
                .unwrap()
                .iter()
                .map(|entry| entry["function"].clone())
                .collect(),
        )
    };
    assert_eq!(selected(&["@0"]).unwrap(), json!(["@0"]));
    assert_eq!(selected(&["</scr?pt>*"]).unwrap(), json!([ODD_FUNCTION]));
    assert_eq!(selected(&["@0", ODD_FUNCTION]).unwrap(), json!([ODD_FUNCTION, "@0"]));
    assert!(
        matches!(selected(&["@0", "main"]), Err(Error::NoSuchFunction(name)) if name == "main")
    );
}

#[test]
fn names_stay_text_in_graphviz() {
    if has_tool("dot") {
        let drawn =
            run_on("in.dot", &findings(&odd_module(), all()).to_graphviz(), "dot", &["-Tjson"]);
        let drawn: Value = serde_json::from_str(&drawn).unwrap();
        let strokes = drawn["objects"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|node| node["_ldraw_"].as_array().unwrap());
        let lines: Vec<_> =
            strokes.filter_map(|stroke| stroke["text"].as_str()).map(str::trim).collect();
        assert!(
            lines.contains(&ODD_FUNCTION) && lines.contains(&&*format!("ret i32 {ODD_VALUE}")),
            "{lines:#?}"
        );
    }
}

#[test]
fn names_stay_text_in_assembly() {
    let ir = r#"@"a\22; .err # <\5C\FF>" = global i32 7
        define internal i32 @"x\0A.err\0A"() noinline {
          %v = load i32, ptr @"a\22; .err # <\5C\FF>"
          ret i32 %v
        }
        define i32 @main() { %v = call i32 @"x\0A.err\0A"()  ret i32 %v }"#;
    let (mut options, folder) = (Options::new(Level::O2), tempfile::tempdir().unwrap());
    options.codegen.format = Format::Assembly;
    fs::write(folder.path().join("in.s"), gepard::compile(ir, &options).unwrap().0).unwrap();
    assert!(Command::new("cc").arg("in.s").current_dir(folder.path()).status().unwrap().success());
    assert_eq!(Command::new(folder.path().join("a.out")).status().unwrap().code(), Some(7));
}

#[test]
fn names_stay_text_in_a_browser() {
    let page = page(&history(&odd_module(), &Options::new(Level::O2)));
    assert!(!page.contains("<h1 id") && !page.contains("<!--") && !page.contains("<b>"));
    if has_tool("chromium") {
        let offline = "--host-resolver-rules=MAP * ~NOTFOUND";
        let args = ["--headless", "--no-sandbox", "--user-data-dir=profile", offline, "--dump-dom"];
        let document = run_on("in.html", &page, "chromium", &args);
        let as_text = |name: &str| {
            format!(">{}<", name.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
        };
        assert!(
            document.contains(&as_text(ODD_FUNCTION)) && document.contains(&as_text(ODD_VALUE)),
            "{document}"
        );
    }
}

#[test]
fn the_edits_on_the_page_rebuild_every_version() {
    let history = history(QUEENS, &Options::new(Level::O2));
    let page = page(&history);
    for (number, function) in history.functions.iter().enumerate() {
        let data = page
            .split(&format!("id=\"function{number}\">"))
            .nth(1)
            .unwrap()
            .split('<')
            .next()
            .unwrap();
        let data: Value = serde_json::from_str(data).unwrap();
        let mut lines: Vec<_> = data["input"].as_str().unwrap().lines().collect();
        for (turn, shown) in function.turns.iter().zip(data["turns"].as_array().unwrap()) {
            for edit in shown["edits"].as_array().unwrap().iter().rev() {
                let [start, count] = [0, 1].map(|field| edit[field].as_u64().unwrap() as usize);
                lines.splice(start..start + count, edit[2].as_str().unwrap().lines());
            }
            assert!(turn.text.as_ref().is_none_or(|text| text.lines().eq(lines.iter().copied())));
        }
    }
}

#[test]
fn history_ends_in_the_code_that_is_really_compiled() {
    let mut options = Options::new(Level::O2);
    options.codegen.format = Format::Assembly;
    let file = String::from_utf8(gepard::compile(QUEENS, &options).unwrap().0).unwrap();
    let history = history(QUEENS, &options);
    let compiled: Vec<_> =
        history.functions.iter().filter_map(|function| function.assembly.as_ref()).collect();
    assert_eq!(compiled.len(), file.matches(".cfi_startproc").count());
    assert!(compiled.iter().all(|text| file.contains(text.as_ref().unwrap())));
}

#[test]
fn only_what_a_pass_changes_differs() {
    let ir = "define i32 @f(i32 %0) {
          %2 = add i32 %0, 0
          %3 = mul i32 %2, %2
          %4 = xor i32 %3, 5
          ret i32 %4
        }";
    let pipeline = Pipeline::parse("early-simplify,compact,infer-attributes").unwrap();
    let history = history(ir, &Options { pipeline, ..Options::new(Level::O2) });
    let turns = history.functions[0].turns.iter();
    let changes =
        turns.filter_map(|turn| Some(format!("; {}\n{}", turn.pass.name, turn.text.as_ref()?)));
    insta::assert_snapshot!(changes.collect::<String>(), @r"
    ; early-simplify
    define i32 @f(i32 %v0) {
    b1:
      %v3 = mul i32 %v0, %v0
      %v4 = xor i32 %v3, 5
      ret i32 %v4
    }
    ; infer-attributes
    ; attributes: nounwind willreturn memory(none)
    define i32 @f(i32 %v0) #0 {
    b1:
      %v3 = mul i32 %v0, %v0
      %v4 = xor i32 %v3, 5
      ret i32 %v4
    }
    ");
}

#[test]
fn history_reaches_up_to_a_broken_pass() {
    static BREAK: Pass = Pass {
        name: "break",
        summary: "use a value in its own definition",
        run: Run::Function(|func, _, _| {
            let sum =
                func.all_insts().find(|&inst| matches!(func.op(inst), Op::Binary(_))).unwrap();
            func.set_operand(sum, 0, sum);
            Changed(1)
        }),
    };
    let mut options = Options { verify_each: true, ..Options::new(Level::O0) };
    options.pipeline.push(&BREAK);
    let history = history("define i8 @f(i8 %x) { %y = add i8 %x, 1  ret i8 %y }", &options);
    assert!(matches!(history.failure, Some(Error::BrokenBy { pass: "break", .. })));
    assert!(history.functions[0].turns[0].text.as_ref().unwrap().contains("%y = add i8 %y, 1"));
}
