//! Caches that are reused after an edit, or for another function, give fresh answers.

use gepard_analysis::scev::Scev;
use gepard_analysis::{Aliases, Analyses, UnderlyingObject};
use gepard_ir::{Block, Context, EntityRef, Function, ModRef, Module, Type, Value};

/// A function whose loop takes its back edge `trips - 1` times.
fn counted_loop(trips: u32) -> Module {
    let text = format!(
        "define void @f() {{
         entry:
           br label %loop
         loop:
           %i = phi i32 [ 0, %entry ], [ %next, %loop ]
           %next = add i32 %i, 1
           %stays = icmp ult i32 %next, {trips}
           br i1 %stays, label %loop, label %exit
         exit:
           ret void
         }}"
    );
    gepard_ir::parse(text).unwrap()
}

fn body(module: &Module) -> Function {
    module.functions().next().unwrap().clone()
}

fn named(func: &Function, name: &str) -> Value {
    func.all_insts().find(|&inst| func.value_name(inst) == Some(name.as_bytes())).unwrap()
}

fn back_edges(scev: &mut Scev, func: &Function, cx: &Context) -> u64 {
    let mut analyses = Analyses::default();
    let flow = analyses.loops(func);
    let mut scev = scev.on(func, cx, flow);
    let count = scev.count(flow.loops.iter().next().unwrap()).exact.unwrap();
    scev.as_unsigned(count).unwrap()
}

fn set_trips(func: &mut Function, trips: u64) {
    let limit = func.int(Type::I32, trips);
    func.set_operand(named(func, "stays"), 1, limit);
}

#[test]
fn analyses_follow_every_edit_of_the_graph() {
    let module = counted_loop(10);
    let [entry, header, exit] = [0, 1, 2].map(Block::new);
    type Edit<'a> = &'a dyn Fn(&mut Function);
    let edits: [Edit<'_>; 7] = [
        &|func| func.successors_mut(header)[0] = exit,
        &|func| func.set_successors(entry, &[exit]),
        &|func| func.remove_block(header),
        &|func| func.move_tail(func.terminator(header), exit),
        &|func| func.place_block_after(exit, None),
        &|func| func.place_block_last(entry),
        &|func| _ = func.create_block(),
    ];
    let summary = |analyses: &mut Analyses, func: &Function| {
        let flow = analyses.loops(func);
        (flow.cfg.block_bound(), flow.dom.preorder().to_vec(), flow.loops.len())
    };
    for edit in edits {
        let mut func = body(&module);
        let mut reused = Analyses::default();
        let before = summary(&mut reused, &func);
        edit(&mut func);
        let after = summary(&mut reused, &func);
        assert_ne!(after, before);
        assert_eq!(after, summary(&mut Analyses::default(), &func));
    }
}

#[test]
fn analyses_tell_a_clone_from_its_original() {
    let mut original = body(&counted_loop(10));
    let mut clone = original.clone();
    // One edit each, so that only their identities differ.
    original.successors_mut(Block::new(1)).swap(0, 1);
    clone.successors_mut(Block::new(1))[0] = Block::new(2);
    let mut analyses = Analyses::default();
    assert_eq!(analyses.loops(&original).loops.len(), 1);
    assert_eq!(analyses.loops(&clone).loops.len(), 0);
}

#[test]
fn analyses_notice_renumbering() {
    let mut func = body(&counted_loop(10));
    func.create_block();
    let mut analyses = Analyses::default();
    assert_eq!(analyses.cfg(&func).block_bound(), 4);
    func.compact();
    assert_eq!(analyses.cfg(&func).block_bound(), 3);
}

#[test]
fn scev_forgets_another_function() {
    let mut scev = Scev::default();
    for trips in [10, 20] {
        let module = counted_loop(trips);
        assert_eq!(back_edges(&mut scev, &body(&module), &module.cx), u64::from(trips) - 1);
    }
}

#[test]
fn scev_follows_an_edited_instruction() {
    let module = counted_loop(10);
    let mut func = body(&module);
    let mut scev = Scev::default();
    assert_eq!(back_edges(&mut scev, &func, &module.cx), 9);
    set_trips(&mut func, 30);
    assert_eq!(back_edges(&mut scev, &func, &module.cx), 29);
}

#[test]
fn scev_trusts_the_edits_of_one_function_on_request() {
    let module = counted_loop(10);
    let mut func = body(&module);
    let mut scev = Scev::default();
    scev.begin_editing(&func);
    assert_eq!(back_edges(&mut scev, &func, &module.cx), 9);
    // This breaks the promise, which is the only way to see that nothing was recomputed.
    set_trips(&mut func, 30);
    assert_eq!(back_edges(&mut scev, &func, &module.cx), 9);
    assert_eq!(back_edges(&mut scev, &func.clone(), &module.cx), 29);
}

#[test]
fn aliases_notice_a_new_escape() {
    let text = "define void @f(ptr %out) { %slot = alloca i8  store ptr null, ptr %out  ret void }";
    let module = gepard_ir::parse(text).unwrap();
    let mut func = body(&module);
    let slot = named(&func, "slot");
    let mut aliases = Aliases::default();
    assert_eq!(
        aliases.captured_access(&func, &module.cx, UnderlyingObject::Stack(slot)),
        ModRef::empty()
    );
    func.set_operand(func.next_inst(slot).unwrap(), 0, slot);
    assert_eq!(
        aliases.captured_access(&func, &module.cx, UnderlyingObject::Stack(slot)),
        ModRef::all()
    );
}

#[test]
fn aliases_notice_a_changed_declaration() {
    let text = "declare void @g(ptr captures(none))
                declare void @h(ptr)
                define void @f() { %slot = alloca i8  call void @g(ptr %slot)  ret void }";
    let mut module = gepard_ir::parse(text).unwrap();
    let func = body(&module);
    let slot = UnderlyingObject::Stack(named(&func, "slot"));
    let cx = &mut module.cx;
    let mut aliases = Aliases::default();
    assert_eq!(aliases.captured_access(&func, cx, slot), ModRef::empty());
    let capturing = cx.function(cx.lookup("h").unwrap()).sig;
    cx.global_mut(cx.lookup("g").unwrap()).as_function_mut().unwrap().sig = capturing;
    assert_eq!(aliases.captured_access(&func, cx, slot), ModRef::all());
}
