use hwtrace_etm::Config;

/// Where contexts name the thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadId {
    /// Nowhere.
    None,
    /// In the context id.
    ContextId,
    /// In the VMID, as the kernel runs at EL2.
    Vmid,
}

/// What is traced, and the liberties that a tracer may take. The default is a plain Cortex-A53.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether it is an ETE. There WFI takes an atom.
    pub is_ete: bool,
    /// How threads are named.
    pub thread_id: ThreadId,
    /// Whether returns that the return stack foresees have no address.
    pub return_stack: bool,
    /// Whether direct branches have addresses too. It overrides the return stack.
    pub branch_broadcast: bool,
    /// Whether there are timestamps.
    pub timestamps: bool,
    /// Whether there are cycle counts. They may commit, if the tracer speculates.
    pub cycle_counts: bool,
    /// How many P0 elements may be in doubt. From 4 on, some are cancelled or mispredicted.
    pub speculation: u32,
    /// Whether source addresses stand for some atoms. It must be an ETE.
    pub source_addresses: bool,
    /// Whether Q elements stand for some atoms.
    pub q_elements: bool,
    /// Whether an exception at a branch's target gives that address only once.
    pub merges_addresses: bool,
    /// The bytes from one A-sync to the next.
    pub sync_bytes: usize,
    /// One instruction of a [`Run`](super::Run) in this many is interrupted.
    pub interrupt_period: u32,
    /// Whether an address filter leaves out the last functions. Only a [`Run`](super::Run) heeds this.
    pub filters: bool,
    /// Whether the program takes the same paths again and again. If not, branches go by chance.
    pub repeats: bool,
    /// Whether to list the branches.
    pub lists_branches: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            is_ete: false,
            thread_id: ThreadId::None,
            return_stack: false,
            branch_broadcast: false,
            timestamps: false,
            cycle_counts: false,
            speculation: 0,
            source_addresses: false,
            q_elements: false,
            merges_addresses: false,
            sync_bytes: 4096,
            interrupt_period: 700,
            filters: false,
            repeats: false,
            lists_branches: true,
        }
    }
}

impl Options {
    /// What a decoder must be told.
    pub fn config(&self) -> Config {
        self.registers(0).into_iter().fold(Config::new(), |all, it| all.register(it.0, it.1))
    }

    /// The tracer's registers, in the order in which perf lists them.
    pub fn registers(&self, trace_id: u8) -> Vec<(&'static str, u64)> {
        let is_vmid = self.thread_id == ThreadId::Vmid;
        let settings = bits([
            (true, 0),
            (self.branch_broadcast, 3),
            (self.cycle_counts, 4),
            (self.thread_id == ThreadId::ContextId, 6),
            (is_vmid, 7),
            (self.timestamps, 11),
            (self.has_return_stack(), 12),
            (self.q_elements, 13),
            (self.q_elements, 14),
            (is_vmid, 15),
        ]);
        let features =
            bits([(self.q_elements, 15), (self.q_elements, 16), (!self.cycles_commit(), 29)]);
        let sizes = if is_vmid { 0x2000_1088 } else { 0x488 } | bits([(self.is_ete, 31)]);
        let version = if is_vmid { 0x4100_f423 } else { 0x4100_f403 };
        let mut registers = vec![
            ("TRCCONFIGR", settings),
            ("TRCTRACEIDR", trace_id.into()),
            ("TRCIDR0", 0x0800_0ea1 | features),
            ("TRCIDR1", if self.is_ete { 0x4100_fff0 } else { version }),
            ("TRCIDR2", sizes),
            ("TRCIDR8", self.speculation.into()),
            ("TRCAUTHSTATUS", 0xcc),
        ];
        if self.is_ete {
            registers.push(("TRCDEVARCH", 0x4770_5a13));
        }
        registers
    }

    pub(super) fn has_return_stack(&self) -> bool {
        self.return_stack && !self.branch_broadcast
    }

    pub(super) fn cycles_commit(&self) -> bool {
        self.cycle_counts && self.speculation > 0
    }
}

pub(super) fn bits(flags: impl IntoIterator<Item = (bool, u32)>) -> u64 {
    flags.into_iter().map(|(is_set, bit)| u64::from(is_set) << bit).sum()
}
