//! Memory SSA, shown as annotations on the memory instructions of a function.

use std::fmt::Write;

use gepard_analysis::{
    Aliases, Analyses, ClobberQuery, LifetimeMarkers, Location, MemoryAccessKind, MemorySsa,
};
use gepard_ir::Op;
use insta::assert_snapshot;

/// Lists the versions of memory, and then the defining and the clobbering access of each load.
/// Blocks are numbered in the order of the text.
fn describe(ir: &str, lifetime_markers: LifetimeMarkers) -> String {
    let module = gepard_ir::parse(ir).unwrap();
    let func = module.functions().next().unwrap();
    let cx = &module.cx;
    let mut analyses = Analyses::default();
    let (cfg, dom) = analyses.dominators(func);
    let mut ssa = MemorySsa::new(func, cx, cfg);
    let mut aliases = Aliases::default();
    let number_of = |block| func.blocks().position(|other| other == block).unwrap();

    let mut text = String::new();
    for access in ssa.accesses() {
        let definition = match ssa.kind(access) {
            MemoryAccessKind::LiveOnEntry => "live on entry".to_owned(),
            MemoryAccessKind::Def { inst, previous } => {
                format!("def({previous}) in block {}", number_of(func.block_of(inst).unwrap()))
            }
            MemoryAccessKind::Phi(block) => {
                let sources = cfg.predecessors(block).iter();
                let mut incoming: Vec<_> = sources.map(|&b| ssa.at_end(b).to_string()).collect();
                incoming.sort();
                format!("phi({}) in block {}", incoming.join(", "), number_of(block))
            }
        };
        writeln!(text, "{access} = {definition}").unwrap();
    }
    for load in func.all_insts().filter(|&inst| matches!(func.op(inst), Op::Load(_))) {
        let Some(version) = ssa.defining_access(load) else {
            text += "load is unreachable\n";
            continue;
        };
        let location = Location::of(func, cx, load).unwrap();
        let query = ClobberQuery { location, lifetime_markers };
        let clobber = ssa.clobbering_access(func, cx, dom, &mut aliases, &query, version);
        writeln!(text, "load uses {version}, clobbered by {clobber}").unwrap();
    }
    text
}

#[test]
fn a_walk_passes_a_phi_only_if_no_path_has_a_clobber() {
    let ir = "define void @f(ptr noalias %p, ptr noalias %q, ptr noalias %r, i1 %c) {
                store i32 1, ptr %p
                br i1 %c, label %then, label %join
              then:
                store i32 2, ptr %q
                br label %join
              join:
                %from_p = load i32, ptr %p
                %from_q = load i32, ptr %q
                %from_r = load i32, ptr %r
                ret void
              }";
    assert_snapshot!(describe(ir, LifetimeMarkers::Ignore), @r"
    memory0 = live on entry
    memory1 = def(memory0) in block 0
    memory2 = def(memory1) in block 1
    memory3 = phi(memory1, memory2) in block 2
    load uses memory3, clobbered by memory1
    load uses memory3, clobbered by memory3
    load uses memory3, clobbered by memory0
    ");
}

#[test]
fn paths_without_writes_and_unreachable_blocks_need_no_phi() {
    let ir = "define void @f(ptr %p, i1 %c) {
                store i32 1, ptr %p
                br i1 %c, label %then, label %join
              then:
                br label %join
              dead:
                store i32 2, ptr %p
                %never = load i32, ptr %p
                br label %join
              join:
                %x = load i32, ptr %p
                ret void
              }";
    assert_snapshot!(describe(ir, LifetimeMarkers::Ignore), @r"
    memory0 = live on entry
    memory1 = def(memory0) in block 0
    load is unreachable
    load uses memory1, clobbered by memory1
    ");
}

/// Within one iteration the two addresses differ, yet the load reads the previous iteration's
/// store. Only constant memory is known across the loop's phi.
#[test]
fn a_walk_stops_at_the_phi_of_a_loop() {
    let ir = "@table = constant i32 7
              define void @f(ptr %start) {
              entry:
                br label %loop
              loop:
                %p = phi ptr [ %start, %entry ], [ %next, %loop ]
                %next = getelementptr i8, ptr %p, i64 4
                store i32 1, ptr %next
                %x = load i32, ptr %p
                %seven = load i32, ptr @table
                br label %loop
              }";
    assert_snapshot!(describe(ir, LifetimeMarkers::Ignore), @r"
    memory0 = live on entry
    memory1 = phi(memory0, memory2) in block 1
    memory2 = def(memory1) in block 1
    load uses memory2, clobbered by memory1
    load uses memory2, clobbered by memory0
    ");
}

#[test]
fn lifetime_markers_clobber_only_on_request() {
    let ir = "declare void @llvm.lifetime.start.p0(ptr)
              define void @f() {
                %p = alloca i32
                store i32 1, ptr %p
                call void @llvm.lifetime.start.p0(ptr %p)
                %x = load i32, ptr %p
                ret void
              }";
    let load_line = |markers| describe(ir, markers).lines().last().unwrap().to_owned();
    assert_eq!(load_line(LifetimeMarkers::Ignore), "load uses memory2, clobbered by memory1");
    assert_eq!(load_line(LifetimeMarkers::Clobber), "load uses memory2, clobbered by memory2");
}

#[test]
fn a_long_walk_ends_at_its_cap() {
    let stores = "store i32 1, ptr %q\n".repeat(100);
    let ir = format!(
        "define void @f(ptr noalias %p, ptr %q) {{ {stores} %x = load i32, ptr %p  ret void }}"
    );
    let text = describe(&ir, LifetimeMarkers::Ignore);
    assert_eq!(text.lines().last(), Some("load uses memory100, clobbered by memory52"));
}
