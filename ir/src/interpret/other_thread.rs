//! A second thread, just enough of one to show a lost or misplaced release or acquire.
//!
//! A call of [`OTHER_THREAD`] waits, by relaxed accesses to a flag, while another thread acquires a
//! variable, changes it and releases it. That thread sees the variable as of the caller's last
//! release, so a later write to it is a data race. The caller sees the change from its next acquire
//! on, and reads `undef` until then.

use super::{Byte, Interpreter, Object, Scalar, Snapshot, State, Stop};
use crate::{Op, Ordering, SyncScope};

/// The name of the external function `void (ptr flag, ptr data)`, during which another thread
/// inverts the first eight bytes of the variable `data`.
pub const OTHER_THREAD: &str = "run_other_thread";
const CHANGED_BYTES: usize = 8;

/// What is on its way between the threads.
#[derive(Default)]
pub(super) struct OtherThread {
    /// The variables that other modules can see, as of the last release.
    released: Vec<(Object, Snapshot)>,
    /// What the other thread has made of variables since the last acquire.
    changed: Vec<(Object, Vec<Byte>)>,
}

impl Interpreter<'_> {
    /// Releases and acquires as an instruction's ordering says. A `cmpxchg` counts as one that
    /// succeeds.
    pub(super) fn synchronize(&mut self, op: Op) {
        let ordering = match op {
            Op::Fence(ordering, SyncScope::SYSTEM) => Some(ordering),
            Op::Load(access)
            | Op::Store(access)
            | Op::AtomicRmw(_, access)
            | Op::CmpXchg { access, .. } => {
                access.ordering.filter(|_| access.scope == SyncScope::SYSTEM)
            }
            _ => None,
        };
        let Some(ordering) = ordering else { return };
        let acquires = matches!(ordering, Ordering::Acquire | Ordering::AcqRel | Ordering::SeqCst);
        let releases = matches!(ordering, Ordering::Release | Ordering::AcqRel | Ordering::SeqCst);
        if acquires && !matches!(op, Op::Store(_)) {
            for (object, content) in std::mem::take(&mut self.other_thread.changed) {
                self.memory.bytes_mut(object).copy_from_slice(&content);
            }
        }
        if releases && !matches!(op, Op::Load(_)) {
            let whole = |object| (object, self.memory.snapshot(object));
            self.other_thread.released = self.memory.visible().map(whole).collect();
        }
    }

    pub(super) fn run_other_thread(&mut self, data: &Scalar) -> Result<(), Stop> {
        const RACE: Stop = Stop::Undefined("a data race with the other thread");
        let is_data = |(object, _): &&(Object, Snapshot)| data.origin == Some(*object);
        let (object, released) =
            self.other_thread.released.iter().find(is_data).cloned().ok_or(RACE)?;
        // A snapshot shares the object's bytes until the next write.
        if !std::ptr::eq(released.bytes(), self.memory.snapshot(object).bytes()) {
            return Err(RACE);
        }
        let mut content = released.bytes().to_vec();
        for byte in content.iter_mut().take(CHANGED_BYTES) {
            byte.value = !byte.value;
        }
        self.other_thread.changed.push((object, content));
        self.memory.bytes_mut(object).fill(Byte::uncertain(0, State::Undef));
        Ok(())
    }
}
