use hwtrace_abi::{Cpu, Tid};

/// What an event watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// The thread that opens the event, wherever it runs.
    ThisThread,
    /// A thread, wherever it runs.
    Thread(Tid),
    /// A thread, while it runs on this CPU.
    ThreadOnCpu(Tid, Cpu),
    /// All that runs on a CPU.
    Cpu(Cpu),
}

impl Target {
    /// The thread, if the target names one.
    pub fn thread(self) -> Option<Tid> {
        match self {
            Self::Thread(thread) | Self::ThreadOnCpu(thread, _) => Some(thread),
            Self::ThisThread | Self::Cpu(_) => None,
        }
    }

    /// The CPU, if the target names one.
    pub fn cpu(self) -> Option<Cpu> {
        match self {
            Self::Cpu(cpu) | Self::ThreadOnCpu(_, cpu) => Some(cpu),
            Self::ThisThread | Self::Thread(_) => None,
        }
    }

    /// The `pid` and `cpu` of perf_event_open(2).
    pub(crate) fn arguments(self) -> (i32, i32) {
        // To the kernel a negative number means "any", which a number that is too large must not.
        let signed = |number: u32| i32::try_from(number).unwrap_or(i32::MAX);
        let unnamed = if self == Self::ThisThread { 0 } else { -1 };
        let thread = self.thread().map_or(unnamed, |thread| signed(thread.0));
        (thread, self.cpu().map_or(-1, |cpu| signed(cpu.0)))
    }
}
