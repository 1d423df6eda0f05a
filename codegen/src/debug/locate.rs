//! The walk over the finished code, in the order of its addresses. It follows the [`State`] through
//! each block, and starts a new range for a variable whenever that gives it another location.
//!
//! A variable is looked at again only once it is *stale*: one of its bindings has changed, or a
//! value that it reads has left its place. While its scope is closed it is not looked at at all, so
//! its range simply runs on over code where no debugger asks for it.

use cranelift_entity::{EntityRef, SecondaryMap};
use gepard_ir::{Context, Md};

use super::call_sites::Call;
use super::encode::ExpressionWriter;
use super::flow::EntryStates;
use super::node::location;
use super::output::{CallSite, CodePoint, FunctionDebugInfo, LineChange, ScopeKey};
use super::ranges::Ranges;
use super::scopes::{Resolved, ScopeTree};
use super::state::State;
use super::{Subject, Version};
use crate::FinishOptions;
use crate::mir::{CallMarks, DebugNote, Label, MachineFunction, Span};
use crate::x86::target::{self, Inst};

#[derive(Default)]
pub(super) struct Scratch {
    state: State,
    scopes: ScopeTree,
    ranges: Ranges,
    /// The new instructions of the function, and each block's part of them.
    insts: Vec<Inst>,
    spans: Vec<Span>,
}

pub(super) fn run(
    func: &mut MachineFunction,
    subject: Subject<'_>,
    options: FinishOptions,
    entry_states: &EntryStates,
    scratch: &mut Scratch,
) -> FunctionDebugInfo {
    let Scratch { state, scopes, ranges, insts, spans } = scratch;
    let start = func.layout[0];
    state.reset(&func.debug, &entry_states.places);
    scopes.reset(subject, start);
    ranges.reset(func, subject.cx, scopes);
    insts.clear();
    spans.clear();

    let mut info = FunctionDebugInfo::default();
    let unit = subject.subprogram.node("unit");
    if options.optimize && unit.is_some_and(|it| it.has_word("emissionKind", "FullDebug")) {
        info.calls = Some(Vec::new());
    }
    let mut walk = Walk {
        func,
        cx: subject.cx,
        version: Version::of_module(subject.cx),
        entry_states,
        state,
        scopes,
        ranges,
        insts,
        block_start: 0,
        info,
        label_count: 0,
        here: None,
        next_location: None,
        current: None,
    };
    let arrivals = locations_on_arrival(func);
    for (position, &block) in func.layout.iter().enumerate() {
        walk.next_location = arrivals[block];
        walk.block(block, func.layout.get(position + 1).copied());
        spans.push(Span::new(walk.block_start, walk.insts.len()));
    }
    let end = walk.label();
    let Walk { mut info, label_count, .. } = walk;
    ranges.finish(end, scopes, &mut info);
    scopes.finish(end, &mut info);

    // The label at the end belongs to the last block.
    spans[func.layout.len() - 1].end = insts.len() as u32;
    for block in func.blocks.values_mut() {
        block.insts = Span::default();
    }
    for (&block, &span) in func.layout.iter().zip(&*spans) {
        func.blocks[block].insts = span;
    }
    std::mem::swap(&mut func.insts, insts);
    func.debug.label_count = label_count;
    info
}

/// For each block, the last source location of a predecessor. Code that has no location takes that
/// one, since the block before it in the layout may have nothing to do with it.
fn locations_on_arrival(func: &MachineFunction) -> SecondaryMap<Label, Option<Md>> {
    let mut arrivals = SecondaryMap::with_capacity(func.blocks.len());
    for &block in &func.layout {
        let own = func.block_insts(block).iter().rev().find_map(target::as_source_location);
        let last = own.or(arrivals[block]);
        for edge in func.block_edges(block) {
            arrivals[edge.to] = arrivals[edge.to].or(last);
        }
    }
    arrivals
}

/// The source location of the latest instruction.
#[derive(Clone, Copy)]
struct Current {
    location: Md,
    key: ScopeKey,
    resolved: Resolved,
}

struct Walk<'a> {
    func: &'a MachineFunction,
    cx: &'a Context,
    version: Version,
    entry_states: &'a EntryStates,
    state: &'a mut State,
    scopes: &'a mut ScopeTree,
    ranges: &'a mut Ranges,
    insts: &'a mut Vec<Inst>,
    /// Where the current block starts in `insts`.
    block_start: usize,
    info: FunctionDebugInfo,
    label_count: usize,
    /// A label at the end of the code so far.
    here: Option<Label>,
    /// The source location for the next instruction, if a note has given one since the last.
    next_location: Option<Md>,
    current: Option<Current>,
}

fn is_assignment(note: DebugNote) -> bool {
    matches!(note, DebugNote::Assign(_) | DebugNote::Forget(_))
}

impl Walk<'_> {
    /// Copies a block, which `next` follows.
    fn block(&mut self, block: Label, next: Option<Label>) {
        let func = self.func;
        let places = &self.entry_states.places;
        self.block_start = self.insts.len();
        self.here = Some(block);
        if let Some(entry) = self.entry_states.get(block) {
            self.state.change_to(entry, self.ranges);
        }
        let mut insts = func.block_insts(block);
        // Emission drops a jump to the next block, but any padding runs in its place.
        let mut dropped_jump = None;
        if let (Some(next), [rest @ .., last]) = (next, insts)
            && *last == target::jump(next)
        {
            insts = rest;
            dropped_jump = Some(next);
        }

        // What precedes the function's first line is its prologue, which debuggers step over.
        let applied = if self.current.is_none() { 0 } else { self.enter_first_location(insts) };
        for (index, inst) in insts.iter().enumerate() {
            if !target::is_empty(inst) {
                self.instruction(inst);
            } else if let Some(note) = target::as_debug_note(inst) {
                if index >= applied || !is_assignment(note) {
                    self.state.apply_note(&func.debug, places, note, self.ranges);
                }
            } else if let Some(location) = target::as_source_location(inst) {
                self.next_location = Some(location);
            } else {
                self.insts.push(*inst);
            }
        }
        if let Some(next) = dropped_jump {
            if func.blocks[next].align_log2 != 0 {
                self.update_variables(0);
            }
            self.insts.push(target::jump(next));
        }
    }

    /// Makes the reloads and copies that start a block part of its first line. The assignments before
    /// that line then come first. Returns the index up to which those have been applied.
    fn enter_first_location(&mut self, insts: &[Inst]) -> usize {
        let Some(first) = insts.iter().position(target::is_source_location) else { return 0 };
        self.next_location = target::as_source_location(&insts[first]);
        for note in insts[..first].iter().filter_map(target::as_debug_note) {
            if is_assignment(note) {
                let places = &self.entry_states.places;
                self.state.apply_note(&self.func.debug, places, note, self.ranges);
            }
        }
        first
    }

    #[inline]
    fn instruction(&mut self, inst: &Inst) {
        if let Some(location) = self.next_location.take() {
            self.enter_location(location);
        }
        if !target::is_constrained(inst) {
            self.push(inst);
            self.execute(inst);
        } else if self.is_bare_call(inst) {
            self.call(inst);
        } else {
            // It may be several instructions, of which the first already overwrites something.
            self.execute(inst);
            self.push(inst);
        }
    }

    /// Whether `inst` is a call or tail call that emission adds nothing after.
    fn is_bare_call(&self, inst: &Inst) -> bool {
        let list = self.func.operand_list_or_empty(inst);
        let has_sequel = list.stack_shift != 0 || list.marks.contains(CallMarks::RETURNS_TWICE);
        target::is_tail_call(inst) || (target::is_call(inst) && !has_sequel)
    }

    fn call(&mut self, inst: &Inst) {
        let callee = target::callee(inst);
        let is_tail_call = target::is_tail_call(inst);
        // Debuggers have no use for a call whose target they cannot tell. But they must know of
        // every tail call, since one may have replaced the arguments that they find in the caller.
        let mut arguments = None;
        if self.info.calls.is_some() && (callee.is_some() || is_tail_call) {
            let call = Call {
                func: self.func,
                version: self.version,
                places: &self.entry_states.places,
                state: self.state,
                before: &self.insts[self.block_start..],
                inst,
            };
            arguments = Some(call.describe_arguments(&mut self.info));
        }
        self.push(inst);
        if let Some(arguments) = arguments {
            let site = CallSite { return_address: self.label(), callee, is_tail_call, arguments };
            self.info.calls.get_or_insert_default().push(site);
        }
        if !is_tail_call {
            self.execute(inst);
            self.update_variables(-1);
        }
    }

    #[inline]
    fn push(&mut self, inst: &Inst) {
        self.update_variables(0);
        self.insts.push(*inst);
        self.here = None;
    }

    #[inline]
    fn execute(&mut self, inst: &Inst) {
        if !self.func.debug.values.is_empty() {
            self.state.execute(self.func, &self.entry_states.places, inst, self.ranges);
        }
    }

    /// A label at the end of the code so far.
    #[inline]
    fn label(&mut self) -> Label {
        if let Some(label) = self.here {
            return label;
        }
        let label = Label::new(self.func.blocks.len() + self.label_count);
        self.label_count += 1;
        self.insts.push(target::debug_note(DebugNote::Label(label)));
        self.here = Some(label);
        label
    }

    fn enter_location(&mut self, md: Md) {
        if self.current.is_some_and(|current| current.location == md) {
            return;
        }
        let Some(location) = location(self.cx, md) else { return };
        let key = ScopeKey::of(location);
        let resolved = match self.current {
            Some(current) if current.key == key => current.resolved,
            _ => self.scopes.resolve(self.cx, key),
        };
        self.current = Some(Current { location: md, key, resolved });
        if resolved.scope != self.scopes.innermost() {
            let here = self.label();
            for &scope in self.scopes.enter(resolved.scope, here) {
                self.ranges.open_scope(scope);
            }
        }
        // Code without a line stays with the line before it, as GNU as would leave it.
        if location.line != 0 {
            let label = self.label();
            let (line, column) = (location.line, location.column);
            self.info.lines.push(LineChange { label, file: resolved.file, line, column });
        }
    }

    /// Gives the stale variables their new locations, from `offset` bytes after the code so far.
    #[inline]
    fn update_variables(&mut self, offset: i8) {
        if self.ranges.has_news() {
            self.update_stale_variables(offset);
        }
    }

    fn update_stale_variables(&mut self, offset: i8) {
        self.ranges.find_stale(&self.func.debug, self.state);
        while let Some(variable) = self.ranges.next_stale(self.scopes) {
            let bytes = &mut self.info.expression_bytes;
            let writer = ExpressionWriter::new(self.func, self.version, bytes);
            let places = &self.entry_states.places;
            let new = self.ranges.describe(variable, &self.func.debug, self.state, places, writer);
            if self.ranges.is_new_location(variable, new, bytes) {
                let point = CodePoint { label: self.label(), offset };
                self.ranges.start_range(variable, point, new);
            }
        }
    }
}
