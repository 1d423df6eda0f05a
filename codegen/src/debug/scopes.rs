//! The tree of a function's lexical blocks and inlined calls, and the code that belongs to each.
//! This is the job of LLVM's `LexicalScopes`.
//!
//! The walk over the code keeps the scope of the current instruction *open*, with all those around
//! it. Cost: the number of changes of scope times their depth, which is capped.

use cranelift_entity::PrimaryMap;
use gepard_ir::{Context, Md};
use rustc_hash::FxHashMap;

use super::Subject;
use super::node::{DebugNode, MAX_DEPTH, location};
use super::output::{FunctionDebugInfo, Scope, ScopeData, ScopeKey, ScopeRange};
use crate::mir::Label;

#[derive(Clone, Copy)]
struct ScopeState {
    data: ScopeData,
    depth: usize,
    /// Where its current range starts, while it is open.
    open_since: Option<Label>,
    has_code: bool,
}

/// What a `!DILocation`'s scope comes to.
#[derive(Clone, Copy)]
pub(super) struct Resolved {
    pub scope: Scope,
    pub file: Option<Md>,
}

#[derive(Default)]
pub(super) struct ScopeTree {
    scopes: PrimaryMap<Scope, ScopeState>,
    /// A key that is no scope of its own maps to the one around it.
    by_key: FxHashMap<ScopeKey, Resolved>,
    ranges: Vec<ScopeRange>,
    /// The open scopes, outermost first.
    open: Vec<Scope>,
    /// A buffer for the keys on the way outwards.
    missing: Vec<ScopeKey>,
}

impl ScopeTree {
    /// Starts on a function, whose own scope is open from `start` on.
    pub fn reset(&mut self, subject: Subject<'_>, start: Label) {
        self.scopes.clear();
        // A table that a large function has left would be slow to clear for each small one.
        self.by_key = FxHashMap::default();
        self.ranges.clear();
        self.open.clear();
        let key = ScopeKey { scope: subject.subprogram.md, inlined_at: None };
        let data = ScopeData { key, parent: Scope::FUNCTION, is_subprogram: true };
        self.scopes.push(ScopeState { data, depth: 0, open_since: Some(start), has_code: true });
        let file = subject.subprogram.md("file");
        self.by_key.insert(key, Resolved { scope: Scope::FUNCTION, file });
        self.open.push(Scope::FUNCTION);
    }

    /// The scope for `key`, which is created with those around it if it is new.
    pub fn resolve(&mut self, cx: &Context, key: ScopeKey) -> Resolved {
        let mut resolved = Resolved { scope: Scope::FUNCTION, file: None };
        let mut next = Some(key);
        while let Some(key) = next
            && self.missing.len() < MAX_DEPTH
        {
            if let Some(&known) = self.by_key.get(&key) {
                resolved = known;
                break;
            }
            let Some(node) = DebugNode::new(cx, key.scope) else { break };
            self.missing.push(key);
            next = match node.kind() {
                b"DISubprogram" => key.inlined_at.and_then(|it| location(cx, it)).map(ScopeKey::of),
                _ => node.md("scope").map(|scope| ScopeKey { scope, ..key }),
            };
        }

        while let Some(key) = self.missing.pop() {
            let node = DebugNode::new(cx, key.scope).expect("it was read on the way outwards");
            let is_subprogram = node.kind() == b"DISubprogram";
            let is_scope = if is_subprogram {
                key.inlined_at.is_some()
            } else {
                node.kind() == b"DILexicalBlock"
            };
            let depth = self.scopes[resolved.scope].depth + 1;
            if is_scope && depth < MAX_DEPTH {
                let data = ScopeData { key, parent: resolved.scope, is_subprogram };
                resolved.scope =
                    self.scopes.push(ScopeState { data, depth, open_since: None, has_code: false });
            }
            resolved.file = node.md("file");
            self.by_key.insert(key, resolved);
        }
        resolved
    }

    /// The scope that declares one copy of a variable, unless the metadata makes no sense.
    pub fn scope_of_variable(
        &mut self,
        cx: &Context,
        variable: DebugNode<'_>,
        inlined_at: Option<Md>,
    ) -> Option<Scope> {
        let key = ScopeKey { scope: variable.declaring_scope()?.md, inlined_at };
        let scope = self.resolve(cx, key).scope;
        (self.scopes[scope].data.key == key).then_some(scope)
    }

    #[inline]
    pub fn innermost(&self) -> Scope {
        self.open[self.open.len() - 1]
    }

    #[inline]
    pub fn is_open(&self, scope: Scope) -> bool {
        self.scopes[scope].open_since.is_some()
    }

    pub fn has_code(&self, scope: Scope) -> bool {
        self.scopes[scope].has_code
    }

    /// Makes `scope` the innermost one from `here` on. Returns the scopes that this opens.
    pub fn enter(&mut self, scope: Scope, here: Label) -> &[Scope] {
        let mut common = scope;
        while !self.is_open(common) {
            common = self.scopes[common].data.parent;
        }
        let kept = self.scopes[common].depth + 1;
        self.close_all_but(kept, here);
        self.open.resize(self.scopes[scope].depth + 1, scope);
        let mut next = scope;
        while next != common {
            let state = &mut self.scopes[next];
            state.open_since = Some(here);
            state.has_code = true;
            self.open[state.depth] = next;
            next = state.data.parent;
        }
        &self.open[kept..]
    }

    /// Leaves only this many scopes open.
    fn close_all_but(&mut self, kept: usize, end: Label) {
        for scope in self.open.drain(kept..) {
            let start = self.scopes[scope].open_since.take().expect("the scope is open");
            self.ranges.push(ScopeRange { scope, start, end });
        }
    }

    /// Closes all scopes at `end`, and writes them to `info`.
    pub fn finish(&mut self, end: Label, info: &mut FunctionDebugInfo) {
        self.close_all_but(0, end);
        self.ranges.sort_by_key(|range| range.scope);
        info.scope_ranges = self.ranges.clone();
        info.scopes = self.scopes.values().map(|state| state.data).collect();
    }
}
