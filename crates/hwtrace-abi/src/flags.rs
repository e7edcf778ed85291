use bitflags::bitflags;

use crate::CpuMode;

bitflags! {
    /// The fields that an event's samples hold.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct SampleType: u64 {
        /// The instruction pointer.
        const IP = 1 << 0;
        /// The process and thread.
        const TID = 1 << 1;
        /// The time.
        const TIME = 1 << 2;
        /// The data address.
        const ADDR = 1 << 3;
        /// Counter values.
        const READ = 1 << 4;
        /// The call chain that the kernel walked.
        const CALLCHAIN = 1 << 5;
        /// The event's id.
        const ID = 1 << 6;
        /// The CPU.
        const CPU = 1 << 7;
        /// The events since the last sample.
        const PERIOD = 1 << 8;
        /// The id of the event itself, even if it was inherited.
        const STREAM_ID = 1 << 9;
        /// A tracepoint's or a PMU's own bytes.
        const RAW = 1 << 10;
        /// The last branches taken.
        const BRANCH_STACK = 1 << 11;
        /// The registers of user space.
        const REGS_USER = 1 << 12;
        /// A copy of the user stack.
        const STACK_USER = 1 << 13;
        /// A cost, such as a latency.
        const WEIGHT = 1 << 14;
        /// Where in the memory hierarchy the data was found.
        const DATA_SRC = 1 << 15;
        /// The event's id, in a fixed place.
        const IDENTIFIER = 1 << 16;
        /// Why a transaction aborted.
        const TRANSACTION = 1 << 17;
        /// The registers at the interrupt.
        const REGS_INTR = 1 << 18;
        /// The physical data address.
        const PHYS_ADDR = 1 << 19;
        /// A snapshot of hardware trace.
        const AUX = 1 << 20;
        /// The control group's id.
        const CGROUP = 1 << 21;
        /// The size of the data's page.
        const DATA_PAGE_SIZE = 1 << 22;
        /// The size of the instruction's page.
        const CODE_PAGE_SIZE = 1 << 23;
        /// Three costs, in the place of `WEIGHT`.
        const WEIGHT_STRUCT = 1 << 24;
        const _ = !0;
    }

    /// What comes with a counter's value.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct ReadFormat: u64 {
        /// How long the event was enabled.
        const TOTAL_TIME_ENABLED = 1 << 0;
        /// How long it was on the PMU.
        const TOTAL_TIME_RUNNING = 1 << 1;
        /// The event's id.
        const ID = 1 << 2;
        /// The values of all events in the group.
        const GROUP = 1 << 3;
        /// The number of lost samples.
        const LOST = 1 << 4;
        const _ = !0;
    }

    /// The switches of an [`Attr`](crate::Attr).
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct AttrFlags: u64 {
        /// Start switched off.
        const DISABLED = 1 << 0;
        /// Follow child tasks.
        const INHERIT = 1 << 1;
        /// Always be on the PMU.
        const PINNED = 1 << 2;
        /// Be the only group on the PMU.
        const EXCLUSIVE = 1 << 3;
        /// Leave out user space.
        const EXCLUDE_USER = 1 << 4;
        /// Leave out the kernel.
        const EXCLUDE_KERNEL = 1 << 5;
        /// Leave out the hypervisor.
        const EXCLUDE_HV = 1 << 6;
        /// Leave out the idle task.
        const EXCLUDE_IDLE = 1 << 7;
        /// Record executable mappings.
        const MMAP = 1 << 8;
        /// Record thread names.
        const COMM = 1 << 9;
        /// The period is a frequency.
        const FREQ = 1 << 10;
        /// Keep counts for each task.
        const INHERIT_STAT = 1 << 11;
        /// Switch on at the next exec.
        const ENABLE_ON_EXEC = 1 << 12;
        /// Record forks and exits.
        const TASK = 1 << 13;
        /// The wake-up threshold is in bytes.
        const WATERMARK = 1 << 14;
        /// Record other mappings too.
        const MMAP_DATA = 1 << 17;
        /// End every record with its [`Origin`](crate::Origin).
        const SAMPLE_ID_ALL = 1 << 18;
        /// Leave out the host.
        const EXCLUDE_HOST = 1 << 19;
        /// Leave out guests.
        const EXCLUDE_GUEST = 1 << 20;
        /// Leave the kernel out of call chains.
        const EXCLUDE_CALLCHAIN_KERNEL = 1 << 21;
        /// Leave user space out of call chains.
        const EXCLUDE_CALLCHAIN_USER = 1 << 22;
        /// Record mappings with their file's identity.
        const MMAP2 = 1 << 23;
        /// Mark the names that an exec set.
        const COMM_EXEC = 1 << 24;
        /// Take times from the attr's clock, not the scheduler's.
        const USE_CLOCKID = 1 << 25;
        /// Record context switches.
        const CONTEXT_SWITCH = 1 << 26;
        /// Fill the ring from its end.
        const WRITE_BACKWARD = 1 << 27;
        /// Record namespaces.
        const NAMESPACES = 1 << 28;
        /// Record kernel symbols that come and go.
        const KSYMBOL = 1 << 29;
        /// Record BPF programs.
        const BPF_EVENT = 1 << 30;
        /// Write to the group leader's AUX area.
        const AUX_OUTPUT = 1 << 31;
        /// Record control groups.
        const CGROUP = 1 << 32;
        /// Record changes to kernel code.
        const TEXT_POKE = 1 << 33;
        /// Identify mapped files by build id.
        const BUILD_ID = 1 << 34;
        /// Follow child threads only.
        const INHERIT_THREAD = 1 << 35;
        /// Leave the task at its next exec.
        const REMOVE_ON_EXEC = 1 << 36;
        /// Send SIGTRAP at each event.
        const SIGTRAP = 1 << 37;
        /// Walk user call chains on the return to user space.
        const DEFER_CALLCHAIN = 1 << 38;
        /// Record those deferred call chains.
        const DEFER_OUTPUT = 1 << 39;
        const _ = !0;
    }

    /// Which branches a branch stack holds, and what is kept of each.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct BranchSampleType: u64 {
        /// Branches to user space.
        const USER = 1 << 0;
        /// Branches to the kernel.
        const KERNEL = 1 << 1;
        /// Branches to the hypervisor.
        const HV = 1 << 2;
        /// Branches of any type.
        const ANY = 1 << 3;
        /// Calls.
        const ANY_CALL = 1 << 4;
        /// Returns.
        const ANY_RETURN = 1 << 5;
        /// Indirect calls.
        const IND_CALL = 1 << 6;
        /// Transaction aborts.
        const ABORT_TX = 1 << 7;
        /// Branches inside transactions.
        const IN_TX = 1 << 8;
        /// Branches outside transactions.
        const NO_TX = 1 << 9;
        /// Conditional branches.
        const COND = 1 << 10;
        /// The calls that have not returned.
        const CALL_STACK = 1 << 11;
        /// Indirect jumps.
        const IND_JUMP = 1 << 12;
        /// Direct calls.
        const CALL = 1 << 13;
        /// Keep no prediction flags.
        const NO_FLAGS = 1 << 14;
        /// Keep no cycle counts.
        const NO_CYCLES = 1 << 15;
        /// Keep each branch's type.
        const TYPE_SAVE = 1 << 16;
        /// Keep the hardware's index of the newest entry.
        const HW_INDEX = 1 << 17;
        /// Keep each branch's privilege level.
        const PRIV_SAVE = 1 << 18;
        /// Keep event counts for each branch.
        const COUNTERS = 1 << 19;
        const _ = !0;
    }

    /// The `misc` field of a record's header. What a bit means depends on the record's type.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Misc: u16 {
        /// MMAP: the tool gave up reading the process's mappings.
        const PROC_MAP_PARSE_TIMEOUT = 1 << 12;
        /// MMAP: the mapping is not executable.
        const MMAP_DATA = 1 << 13;
        /// COMM: an exec set the name.
        const COMM_EXEC = 1 << 13;
        /// FORK: the tool made the record up, for a task that already ran.
        const FORK_EXEC = 1 << 13;
        /// SWITCH: the task leaves the CPU.
        const SWITCH_OUT = 1 << 13;
        /// SAMPLE: the instruction pointer has no skid.
        const EXACT_IP = 1 << 14;
        /// SWITCH: the task could have run on.
        const SWITCH_OUT_PREEMPT = 1 << 14;
        /// MMAP2: the file is identified by its build id.
        const MMAP_BUILD_ID = 1 << 14;
        /// BUILD_ID: the id's length is given.
        const BUILD_ID_SIZE = 1 << 15;
        /// LOST_SAMPLES: the tool's BPF filter dropped the samples on purpose.
        const LOST_SAMPLES_BPF = 1 << 15;
        const _ = !0;
    }

    /// What befell a stretch of hardware trace. Bits 8 to 15 belong to the PMU.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct AuxFlags: u64 {
        /// Trace was lost after this stretch.
        const TRUNCATED = 1 << 0;
        /// The ring overwrites itself, as in snapshot mode.
        const OVERWRITE = 1 << 1;
        /// The stretch has holes, or its last record is damaged.
        const PARTIAL = 1 << 2;
        /// Samples were dropped as others were in flight. The bytes are sound.
        const COLLISION = 1 << 3;
        const _ = !0;
    }
}

impl Misc {
    /// The privilege level, which lies in the low three bits.
    #[inline]
    pub fn cpu_mode(self) -> CpuMode {
        CpuMode(self.bits() as u8 & 7)
    }
}

impl From<CpuMode> for Misc {
    fn from(mode: CpuMode) -> Self {
        Self::from_bits_retain(u16::from(mode.0 & 7))
    }
}
