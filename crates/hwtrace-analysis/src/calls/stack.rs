//! A call stack and its calls, as an observer sees them.

use std::fmt;
use std::time::Duration;

use hwtrace::{Address, Cpu, Thread, Time};

use super::steps::{Callee, FunctionId, UNTRACED};
use crate::Function;

/// The longest x86 instruction. A frame goes on within this distance of where it stopped.
const LONGEST_INSTRUCTION: u64 = 15;
/// An address that no frame goes on from.
pub(super) const NO_ADDRESS: u64 = 1 << 63;

/// How a call began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Entry {
    /// By a call instruction.
    Call,
    /// By a jump to its start from another function, whose frame it took over.
    TailCall,
    /// From outside: a signal, an interrupt, a system call, or a call by code that was not traced.
    External,
    /// By a jump to a thunk or a cold part, which runs above the function that it belongs to.
    Part,
    /// By any other way into its middle.
    Jump,
    /// Before the trace did, or in a gap.
    Unseen,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Exit {
    /// It returned.
    Return,
    /// It jumped to another function, which took its frame over.
    TailCall,
    /// An exception, a `longjmp` or the like passed over it.
    Unwind,
    /// The trace ended or had a gap first.
    Unseen,
}

/// Sums over the life of a stack. A call's are the difference between those at its ends.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counters {
    /// The latest time, or 0 before the first.
    pub(super) now: u64,
    pub(super) off_cpu: u64,
    pub(super) instructions: u64,
    /// The instructions that passed the filter.
    pub(super) selected: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Frame {
    pub(super) function: FunctionId,
    pub(super) entry: Entry,
    /// Whether it and its beginning passed the filter.
    pub(super) is_selected: bool,
    /// Whether an exception has been through it, and so cannot land there again.
    pub(super) is_unwound: bool,
    /// The call, system call or interrupted instruction at which it waits.
    pub(super) waits_at: u64,
    /// Its latest call of `setjmp`.
    pub(super) setjmp_at: u64,
    pub(super) start: Counters,
}

impl Frame {
    #[inline]
    pub(super) fn resumes_at(&self, function: FunctionId, address: u64) -> bool {
        self.function == function && is_next(self.waits_at, address)
    }
}

#[inline]
pub(super) fn is_next(ip: u64, address: u64) -> bool {
    address.wrapping_sub(ip) <= LONGEST_INSTRUCTION
}

/// Who runs a stack.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Context {
    pub(super) index: usize,
    pub(super) thread: Option<Thread>,
    pub(super) cpu: Option<Cpu>,
    pub(super) instructions: u64,
}

/// The calls that are open in a thread, at one moment.
#[derive(Clone, Copy)]
pub struct CallStack<'s, 'r> {
    pub(super) context: &'s Context,
    pub(super) counters: &'s Counters,
    pub(super) frames: &'s [Frame],
    pub(super) callees: &'s [Callee<'r>],
}

impl<'s, 'r> CallStack<'s, 'r> {
    /// Its thread.
    #[inline]
    pub fn thread(&self) -> Option<Thread> {
        self.context.thread
    }

    /// A number for its thread under all its names, counted from 0 in the order that they first ran.
    ///
    /// Each CPU has its own idle thread, and its own unknown one.
    #[inline]
    pub fn thread_index(&self) -> usize {
        self.context.index
    }

    /// How many traced instructions its thread has run. It serves as a clock where there is none.
    #[inline]
    pub fn thread_instructions(&self) -> u64 {
        self.context.instructions
    }

    /// The CPU that it runs on.
    #[inline]
    pub fn cpu(&self) -> Option<Cpu> {
        self.context.cpu
    }

    /// The time, which never steps back in a thread.
    #[inline]
    pub fn time(&self) -> Option<Time> {
        time(self.counters)
    }

    /// Its calls, from the outermost in.
    #[inline]
    pub fn calls(
        &self,
    ) -> impl ExactSizeIterator<Item = Call<'s, 'r>> + DoubleEndedIterator + use<'s, 'r> {
        let stack = *self;
        (0..self.frames.len()).map(move |depth| Call { stack, depth })
    }
}

#[inline]
fn time(counters: &Counters) -> Option<Time> {
    (counters.now != 0).then_some(Time(counters.now))
}

impl fmt::Debug for CallStack<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.calls()).finish()
    }
}

/// One call of a function, from its beginning until now.
#[derive(Clone, Copy)]
pub struct Call<'s, 'r> {
    pub(super) stack: CallStack<'s, 'r>,
    pub(super) depth: usize,
}

impl<'s, 'r> Call<'s, 'r> {
    #[inline]
    pub(super) fn frame(&self) -> &'s Frame {
        &self.stack.frames[self.depth]
    }

    #[inline]
    fn callee(&self) -> &'s Callee<'r> {
        &self.stack.callees[self.function_index()]
    }

    /// The stack that it is on, which also gives its thread.
    #[inline]
    pub fn stack(&self) -> CallStack<'s, 'r> {
        self.stack
    }

    /// Its function. There is none for a stay in code that was not traced, such as the kernel.
    ///
    /// All of a binary's code that has no symbol is one function.
    #[inline]
    pub fn function(&self) -> Option<Function<'r>> {
        (self.frame().function != UNTRACED).then(|| self.callee().function)
    }

    /// A small number for its function, to index a table with. It differs from run to run.
    #[inline]
    pub fn function_index(&self) -> usize {
        self.frame().function as usize
    }

    /// An address in its function, in some process that ran it.
    pub(super) fn address(&self) -> Option<Address> {
        self.callee().address
    }

    /// How many calls are known to be open around it.
    #[inline]
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// How it began.
    #[inline]
    pub fn entry(&self) -> Entry {
        self.frame().entry
    }

    /// When it began. For [`Entry::Unseen`], that is when the trace of its stack did.
    #[inline]
    pub fn start(&self) -> Option<Time> {
        time(&self.frame().start)
    }

    /// How long it has run, with its callees, and without [`off_cpu`](Self::off_cpu).
    #[inline]
    pub fn duration(&self) -> Option<Duration> {
        self.nanos().map(Duration::from_nanos)
    }

    #[inline]
    pub(super) fn nanos(&self) -> Option<u64> {
        let elapsed = self.stack.counters.now - self.start()?.0;
        Some(elapsed.saturating_sub(self.off_cpu_nanos()))
    }

    /// How long its thread was switched out, or ran on another stack.
    #[inline]
    pub fn off_cpu(&self) -> Duration {
        Duration::from_nanos(self.off_cpu_nanos())
    }

    #[inline]
    pub(super) fn off_cpu_nanos(&self) -> u64 {
        self.stack.counters.off_cpu - self.frame().start.off_cpu
    }

    /// How many instructions it has run, with its callees.
    #[inline]
    pub fn instructions(&self) -> u64 {
        self.stack.counters.instructions - self.frame().start.instructions
    }

    /// Whether its beginning, or any instruction in it or its callees, has passed the query's filter.
    #[inline]
    pub fn is_selected(&self) -> bool {
        self.frame().is_selected || self.stack.counters.selected != self.frame().start.selected
    }

    /// Whether the trace has all of a call that ends so, and it is a call of its function from the start.
    #[inline]
    pub fn is_whole(&self, exit: Exit) -> bool {
        matches!(self.entry(), Entry::Call | Entry::TailCall | Entry::External)
            && exit != Exit::Unseen
    }
}

impl fmt::Debug for Call<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("symbol", &self.function().and_then(|function| function.symbol()))
            .field("entry", &self.entry())
            .field("start", &self.start())
            .field("duration", &self.duration())
            .finish_non_exhaustive()
    }
}
