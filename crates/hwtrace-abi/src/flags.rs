use crate::CpuMode;
use crate::flag_set::flag_sets;

flag_sets! {
    /// The fields that an event's samples hold.
    SampleType(u64) {
        /// The instruction pointer.
        IP = 0,
        /// The process and thread.
        TID = 1,
        /// The time.
        TIME = 2,
        /// The data address.
        ADDR = 3,
        /// Counter values.
        READ = 4,
        /// The call chain that the kernel walked.
        CALLCHAIN = 5,
        /// The event's id.
        ID = 6,
        /// The CPU.
        CPU = 7,
        /// The events since the last sample.
        PERIOD = 8,
        /// The id of the event itself, even if it was inherited.
        STREAM_ID = 9,
        /// A tracepoint's or a PMU's own bytes.
        RAW = 10,
        /// The last branches taken.
        BRANCH_STACK = 11,
        /// The registers of user space.
        REGS_USER = 12,
        /// A copy of the user stack.
        STACK_USER = 13,
        /// A cost, such as a latency.
        WEIGHT = 14,
        /// Where in the memory hierarchy the data was found.
        DATA_SRC = 15,
        /// The event's id, in a fixed place.
        IDENTIFIER = 16,
        /// Why a transaction aborted.
        TRANSACTION = 17,
        /// The registers at the interrupt.
        REGS_INTR = 18,
        /// The physical data address.
        PHYS_ADDR = 19,
        /// A snapshot of hardware trace.
        AUX = 20,
        /// The control group's id.
        CGROUP = 21,
        /// The size of the data's page.
        DATA_PAGE_SIZE = 22,
        /// The size of the instruction's page.
        CODE_PAGE_SIZE = 23,
        /// Three costs, in the place of `WEIGHT`.
        WEIGHT_STRUCT = 24,
    }

    /// What comes with a counter's value.
    ReadFormat(u64) {
        /// How long the event was enabled.
        TOTAL_TIME_ENABLED = 0,
        /// How long it was on the PMU.
        TOTAL_TIME_RUNNING = 1,
        /// The event's id.
        ID = 2,
        /// The values of all events in the group.
        GROUP = 3,
        /// The number of lost samples.
        LOST = 4,
    }

    /// The switches of an [`Attr`](crate::Attr).
    AttrFlags(u64) {
        /// Start switched off.
        DISABLED = 0,
        /// Follow child tasks.
        INHERIT = 1,
        /// Always be on the PMU.
        PINNED = 2,
        /// Be the only group on the PMU.
        EXCLUSIVE = 3,
        /// Leave out user space.
        EXCLUDE_USER = 4,
        /// Leave out the kernel.
        EXCLUDE_KERNEL = 5,
        /// Leave out the hypervisor.
        EXCLUDE_HV = 6,
        /// Leave out the idle task.
        EXCLUDE_IDLE = 7,
        /// Record executable mappings.
        MMAP = 8,
        /// Record thread names.
        COMM = 9,
        /// The period is a frequency.
        FREQ = 10,
        /// Keep counts for each task.
        INHERIT_STAT = 11,
        /// Switch on at the next exec.
        ENABLE_ON_EXEC = 12,
        /// Record forks and exits.
        TASK = 13,
        /// The wake-up threshold is in bytes.
        WATERMARK = 14,
        /// Record other mappings too.
        MMAP_DATA = 17,
        /// End every record with its [`Origin`](crate::Origin).
        SAMPLE_ID_ALL = 18,
        /// Leave out the host.
        EXCLUDE_HOST = 19,
        /// Leave out guests.
        EXCLUDE_GUEST = 20,
        /// Leave the kernel out of call chains.
        EXCLUDE_CALLCHAIN_KERNEL = 21,
        /// Leave user space out of call chains.
        EXCLUDE_CALLCHAIN_USER = 22,
        /// Record mappings with their file's identity.
        MMAP2 = 23,
        /// Mark the names that an exec set.
        COMM_EXEC = 24,
        /// Take times from the attr's clock, not the scheduler's.
        USE_CLOCKID = 25,
        /// Record context switches.
        CONTEXT_SWITCH = 26,
        /// Fill the ring from its end.
        WRITE_BACKWARD = 27,
        /// Record namespaces.
        NAMESPACES = 28,
        /// Record kernel symbols that come and go.
        KSYMBOL = 29,
        /// Record BPF programs.
        BPF_EVENT = 30,
        /// Write to the group leader's AUX area.
        AUX_OUTPUT = 31,
        /// Record control groups.
        CGROUP = 32,
        /// Record changes to kernel code.
        TEXT_POKE = 33,
        /// Identify mapped files by build id.
        BUILD_ID = 34,
        /// Follow child threads only.
        INHERIT_THREAD = 35,
        /// Leave the task at its next exec.
        REMOVE_ON_EXEC = 36,
        /// Send SIGTRAP at each event.
        SIGTRAP = 37,
        /// Walk user call chains on the return to user space.
        DEFER_CALLCHAIN = 38,
        /// Record those deferred call chains.
        DEFER_OUTPUT = 39,
    }

    /// Which branches a branch stack holds, and what is kept of each.
    BranchSampleType(u64) {
        /// Branches to user space.
        USER = 0,
        /// Branches to the kernel.
        KERNEL = 1,
        /// Branches to the hypervisor.
        HV = 2,
        /// Branches of any type.
        ANY = 3,
        /// Calls.
        ANY_CALL = 4,
        /// Returns.
        ANY_RETURN = 5,
        /// Indirect calls.
        IND_CALL = 6,
        /// Transaction aborts.
        ABORT_TX = 7,
        /// Branches inside transactions.
        IN_TX = 8,
        /// Branches outside transactions.
        NO_TX = 9,
        /// Conditional branches.
        COND = 10,
        /// The calls that have not returned.
        CALL_STACK = 11,
        /// Indirect jumps.
        IND_JUMP = 12,
        /// Direct calls.
        CALL = 13,
        /// Keep no prediction flags.
        NO_FLAGS = 14,
        /// Keep no cycle counts.
        NO_CYCLES = 15,
        /// Keep each branch's type.
        TYPE_SAVE = 16,
        /// Keep the hardware's index of the newest entry.
        HW_INDEX = 17,
        /// Keep each branch's privilege level.
        PRIV_SAVE = 18,
        /// Keep event counts for each branch.
        COUNTERS = 19,
    }

    /// The `misc` field of a record's header. What a bit means depends on the record's type.
    Misc(u16) {
        /// MMAP: the tool gave up reading the process's mappings.
        PROC_MAP_PARSE_TIMEOUT = 12,
        /// MMAP: the mapping is not executable.
        MMAP_DATA = 13,
        /// COMM: an exec set the name.
        COMM_EXEC = 13,
        /// FORK: the tool made the record up, for a task that already ran.
        FORK_EXEC = 13,
        /// SWITCH: the task leaves the CPU.
        SWITCH_OUT = 13,
        /// SAMPLE: the instruction pointer has no skid.
        EXACT_IP = 14,
        /// SWITCH: the task could have run on.
        SWITCH_OUT_PREEMPT = 14,
        /// MMAP2: the file is identified by its build id.
        MMAP_BUILD_ID = 14,
        /// BUILD_ID: the id's length is given.
        BUILD_ID_SIZE = 15,
        /// LOST_SAMPLES: the tool's BPF filter dropped the samples on purpose.
        LOST_SAMPLES_BPF = 15,
    }

    /// What befell a stretch of hardware trace. Bits 8 to 15 belong to the PMU.
    AuxFlags(u64) {
        /// Trace was lost after this stretch.
        TRUNCATED = 0,
        /// The ring overwrites itself, as in snapshot mode.
        OVERWRITE = 1,
        /// The stretch has holes, or its last record is damaged.
        PARTIAL = 2,
        /// Samples were dropped as others were in flight. The bytes are sound.
        COLLISION = 3,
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
