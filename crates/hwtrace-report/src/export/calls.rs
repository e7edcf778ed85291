//! One thread's call stack, kept up from its branches.
//!
//! Trace starts in the middle of things, and programs do not always return to where they called
//! from. So a return goes to the frame that is waiting at its target, and not simply one frame down.

use hwtrace::pt::BranchKind;
use hwtrace::{Address, BranchRow, Thread};

use super::labels::{Label, Labels};

/// The longest x86 instruction. A frame goes on within this distance of where it stopped.
pub(super) const LONGEST_INSTRUCTION: u64 = 15;
/// How far down a frame is sought, which bounds the work for each branch.
const SEARCH_DEPTH: usize = 256;
/// A stack this deep has lost its returns, and is begun again.
const MAX_DEPTH: usize = 1 << 16;
const UNTRACED: &str = "[not traced]";

/// Follows a [`CallStack`].
pub(super) trait Observer {
    fn push(&mut self, function: Label);
    fn pop(&mut self);
    /// The innermost frame ran these instructions.
    fn ran(&mut self, instructions: u32);
}

#[derive(Clone, Copy)]
struct Frame {
    function: Label,
    /// The call, system call or interrupted instruction at which it waits.
    waits_at: Option<u64>,
    /// Whether it is the kernel's, or stands for what was not traced.
    is_system: bool,
}

#[derive(Default)]
pub(super) struct CallStack {
    frames: Vec<Frame>,
    /// The thread as it was named when it last ran in user space.
    thread: Option<Thread>,
}

impl CallStack {
    pub(super) fn clear(&mut self, observer: &mut impl Observer) {
        self.truncate(0, observer);
    }

    #[inline(always)]
    pub(super) fn follow(
        &mut self,
        row: &BranchRow,
        labels: &mut Labels<'_>,
        observer: &mut impl Observer,
    ) {
        use BranchKind::*;
        if row.ip().is_some() {
            self.move_to(Frame::at(row.ip(), labels), observer);
            observer.ran(row.instructions());
        }
        let target = Frame::at(row.target(), labels);
        match row.kind() {
            Conditional | Jump if row.target().is_some() => self.move_to(target, observer),
            IndirectJump | FarJump | Abort if row.target().is_some() => {
                self.leap(row, target, labels, observer)
            }
            Return | FarReturn | Sysret | InterruptReturn | TraceStart => {
                self.resume(row, target, labels, observer)
            }
            _ => {
                if let Some(top) = self.frames.last_mut() {
                    top.waits_at = row.ip().map(Address::value);
                }
                if row.ip().is_some_and(|ip| !ip.is_kernel()) {
                    self.thread = row.thread();
                }
                self.push(target, observer);
            }
        }
    }

    /// A jump into another function, such as a tail call, takes its frame over.
    #[inline(always)]
    fn move_to(&mut self, frame: Frame, observer: &mut impl Observer) {
        if self.frames.last().is_none_or(|top| top.function != frame.function) {
            self.truncate(self.frames.len().saturating_sub(1), observer);
            self.push(frame, observer);
        }
    }

    /// A jump into the middle of a caller is `longjmp` or an exception, which leave the frames above it.
    fn leap(
        &mut self,
        row: &BranchRow,
        target: Frame,
        labels: &Labels<'_>,
        observer: &mut impl Observer,
    ) {
        match self.find(|frame| frame.function == target.function) {
            Some(index) if index + 1 == self.frames.len() => {}
            Some(index) if labels.offset(row.target()).is_some_and(|it| it > 0) => {
                self.return_to(index, observer)
            }
            _ => self.move_to(target, observer),
        }
    }

    fn resume(
        &mut self,
        row: &BranchRow,
        target: Frame,
        labels: &Labels<'_>,
        observer: &mut impl Observer,
    ) {
        let Some(address) = row.target() else {
            self.truncate(self.frames.len().saturating_sub(1), observer);
            return self.push(target, observer);
        };
        let is_waiting = |frame: &Frame| {
            let distance = frame.waits_at.map(|ip| address.value().wrapping_sub(ip));
            frame.function == target.function
                && distance.is_some_and(|it| it <= LONGEST_INSTRUCTION)
        };
        if let Some(index) = self.find(is_waiting) {
            self.return_to(index, observer);
        } else if row.kind().is_return()
            || row.kind() != BranchKind::TraceStart && address.is_kernel()
        {
            self.leap(row, target, labels, observer);
        } else {
            // A signal handler or a callback runs above the frames that wait. After an exec, which
            // renames the thread, or anywhere but at a function's start, those are no longer known.
            let is_handler = self.thread == row.thread() && labels.offset(row.target()) == Some(0);
            let kept = self.find(|frame| !frame.is_system).filter(|_| is_handler);
            self.truncate(kept.map_or(0, |index| index + 1), observer);
            self.push(target, observer);
        }
    }

    #[inline]
    fn return_to(&mut self, index: usize, observer: &mut impl Observer) {
        self.truncate(index + 1, observer);
        self.frames[index].waits_at = None;
    }

    #[inline]
    fn find(&self, is_wanted: impl FnMut(&Frame) -> bool) -> Option<usize> {
        let from_top = self.frames.iter().rev().take(SEARCH_DEPTH).position(is_wanted)?;
        Some(self.frames.len() - 1 - from_top)
    }

    #[inline]
    fn push(&mut self, frame: Frame, observer: &mut impl Observer) {
        if self.frames.len() == MAX_DEPTH {
            self.clear(observer);
        }
        self.frames.push(frame);
        observer.push(frame.function);
    }

    #[inline]
    fn truncate(&mut self, depth: usize, observer: &mut impl Observer) {
        self.frames.drain(depth..).for_each(|_| observer.pop());
    }
}

impl Frame {
    #[inline(always)]
    fn at(address: Option<Address>, labels: &mut Labels<'_>) -> Self {
        let function =
            if address.is_some() { labels.function(address) } else { labels.named(UNTRACED) };
        Self { function, waits_at: None, is_system: address.is_none_or(Address::is_kernel) }
    }
}
