//! The trace unit of one core: instructions in, packets out.

use hwtrace_abi::{Attr, PmuType};
use hwtrace_data::{AuxInfo, PtInfo};
use hwtrace_pt::{BranchKind, Config, CoreRatio, ExecMode, Ip, Packet, Payload, Transaction};

use super::{Executed, Op};

const PMU: PmuType = PmuType(8);
/// A 1 GHz TSC, a 2 GHz core that runs an instruction in each cycle, and a 25 MHz crystal.
const NOMINAL_RATIO: u8 = 10;
const CYCLES_PER_TICK: u64 = 2;
const TICKS_PER_CRYSTAL: u64 = 40;
const MTC_PERIOD: u8 = 3;
const CYCLES_PER_MTC: u64 = (CYCLES_PER_TICK * TICKS_PER_CRYSTAL) << MTC_PERIOD;
const REMEMBERED_CALLS: usize = 64;
const CR3: u64 = 0x123_4000;
const VMCS: u64 = 0x5678_9000;

/// What is traced, and the liberties that a core may take. The default is much as perf's.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether there are TSC packets.
    pub tsc: bool,
    /// Whether there are MTC packets.
    pub mtc: bool,
    /// Whether there are CYC packets.
    pub cyc: bool,
    /// Whether returns are compressed.
    pub compresses_returns: bool,
    /// Whether TIPs wait for a TNT packet to fill up.
    pub defers_tips: bool,
    /// How many outcomes a TNT packet holds, up to 47.
    pub tnt_size: usize,
    /// The bytes from one PSB to the next.
    pub psb_bytes: usize,
    /// Whether a FUP follows each PTWRITE.
    pub locates_ptwrite: bool,
    /// Whether padding aligns packets, as on Intel's cores.
    pub pads: bool,
    /// Whether each PSB has a PIP and a VMCS, as on a machine that hosts guests.
    pub states_paging: bool,
    /// Whether that PIP says that the program runs in a guest.
    pub is_in_guest: bool,
    /// Whether an address filter leaves out the last functions, as it would the C library. Only
    /// `Program::run_with` heeds this.
    pub filters: bool,
    /// Whether the program takes the same paths again and again. If not, branches go by chance.
    pub repeats: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            tsc: true,
            mtc: true,
            cyc: false,
            compresses_returns: true,
            defers_tips: false,
            tnt_size: 6,
            psb_bytes: 2048,
            locates_ptwrite: true,
            pads: false,
            states_paging: false,
            is_in_guest: false,
            filters: false,
            repeats: false,
        }
    }
}

impl Options {
    /// As a fuzzer traces a real program in a virtual machine.
    pub fn fuzzer() -> Self {
        let bare = Self { tsc: false, mtc: false, compresses_returns: false, ..Self::default() };
        Self {
            pads: true,
            states_paging: true,
            is_in_guest: true,
            filters: true,
            repeats: true,
            ..bare
        }
    }

    /// What a decoder must be told.
    pub fn config(&self) -> Config {
        Config::new()
            .return_compression(self.compresses_returns)
            .mtc(MTC_PERIOD, TICKS_PER_CRYSTAL as u32, 1)
            .nominal_ratio(NOMINAL_RATIO)
    }

    pub(crate) fn attr(&self) -> Attr {
        let flags = [(self.cyc, 1), (self.mtc, 9), (self.tsc, 10), (!self.compresses_returns, 11)];
        let config = flags.iter().map(|&(is_set, bit)| u64::from(is_set) << bit).sum::<u64>();
        let mut attr = Attr::new(PMU, config | 1 | 1 << 12 | 1 << 13 | u64::from(MTC_PERIOD) << 14);
        attr.sample_period = 1;
        attr
    }

    /// `describe` adds what is not the trace unit's business.
    pub(crate) fn aux_info(describe: impl FnOnce(&mut PtInfo)) -> AuxInfo {
        let mut info = PtInfo::new(PMU);
        (info.cyc_mask, info.mtc_mask, info.tsc_mask) = (1 << 1, 1 << 9, 1 << 10);
        (info.noretcomp_mask, info.mtc_period_mask) = (1 << 11, 0xf << 14);
        info.tsc_per_crystal = Some((TICKS_PER_CRYSTAL as u32, 1));
        info.nominal_ratio = Some(NOMINAL_RATIO);
        describe(&mut info);
        info.to_aux_info()
    }
}

/// Writes the packets of what it is told a core does. It also keeps that core's time.
#[derive(Clone, Debug, Default)]
pub struct Tracer {
    options: Options,
    out: Vec<u8>,
    /// The bytes before those of `out`.
    taken: usize,
    /// The bytes since the last PSB, if there was one.
    since_psb: Option<usize>,
    cycles: u64,
    reported_cycles: u64,
    last_ip: u64,
    outcomes: Vec<bool>,
    deferred: Vec<u64>,
    returns: Vec<u64>,
}

impl Tracer {
    /// A trace unit that is switched off.
    pub fn new(options: Options) -> Self {
        Self { options, ..Self::default() }
    }

    /// The TSC.
    pub fn now(&self) -> u64 {
        self.cycles / CYCLES_PER_TICK
    }

    /// The packets since the last call.
    pub fn take(&mut self) -> Vec<u8> {
        self.flush();
        self.taken += self.out.len();
        std::mem::take(&mut self.out)
    }

    /// The driver switches tracing on, when the TSC has this value.
    pub fn power_on(&mut self, tsc: u64) {
        self.cycles = tsc * CYCLES_PER_TICK;
        self.reported_cycles = self.cycles;
        self.returns.clear();
        if self.since_psb.is_none() { self.psb(None) } else { self.clocks() }
    }

    /// Time passes with no branch that is traced.
    pub fn pass(&mut self, ticks: u64) {
        self.spend(ticks * CYCLES_PER_TICK);
    }

    /// Control arrives in traced code.
    pub fn enable(&mut self, ip: u64) {
        self.put(Packet::ModeExec { mode: ExecMode::Bits64, interrupts: false });
        self.put_ip(Packet::TipPge, Some(ip));
    }

    /// A call or a jump has run, whose target the address filter leaves out.
    pub fn leave_filter(&mut self, step: &Executed) {
        self.spend(1);
        self.put_ip(Packet::TipPgd, step.target);
        // No return is compressed across untraced code.
        self.returns.clear();
    }

    /// Control comes back within the address filter, in the same mode.
    pub fn enter_filter(&mut self, ip: u64) {
        self.put_ip(Packet::TipPge, Some(ip));
    }

    /// An interrupt comes before an instruction. Its handler may be out of the trace.
    pub fn interrupt(&mut self, at: u64, handler: Option<u64>) {
        self.put_ip(Packet::Fup, Some(at));
        self.transfer(handler);
    }

    /// An instruction has run.
    pub fn retire(&mut self, step: &Executed) {
        if self.since_psb >= Some(self.options.psb_bytes) {
            self.psb(Some(step.ip));
        }
        self.spend(1);
        let kind = match step.op {
            Op::PtWrite => return self.ptwrite(step.ip),
            Op::Branch(kind) => kind,
            _ => return,
        };
        if kind.is_call() {
            self.returns.push(step.end);
            self.returns.drain(..self.returns.len().saturating_sub(REMEMBERED_CALLS));
        }
        let is_expected = kind == BranchKind::Return && self.returns.pop() == step.target;
        match (kind, step.target) {
            (BranchKind::Jump | BranchKind::Call, _) => {}
            (BranchKind::Conditional, _) => self.outcome(step.is_taken),
            _ if is_expected && self.options.compresses_returns => self.outcome(true),
            (BranchKind::IndirectJump | BranchKind::IndirectCall, Some(target))
                if self.options.defers_tips && !self.outcomes.is_empty() =>
            {
                self.deferred.push(target)
            }
            (_, target) => self.transfer(target),
        }
    }

    /// Writes a PSB and the core's state, before this instruction or outside traced code.
    pub fn psb(&mut self, ip: Option<u64>) {
        self.flush();
        (self.since_psb, self.last_ip) = (Some(0), 0);
        self.returns.clear();
        self.put(Packet::Psb);
        self.clocks();
        if ip.is_some() || self.options.states_paging {
            self.put(Packet::ModeTsx(Transaction::Outside));
        }
        if ip.is_some() {
            self.put(Packet::ModeExec { mode: ExecMode::Bits64, interrupts: false });
            self.put_ip(Packet::Fup, ip);
        }
        if self.options.states_paging {
            self.put(Packet::Pip { cr3: CR3, is_guest: self.options.is_in_guest });
            self.put(Packet::Vmcs(VMCS));
        }
        self.put(Packet::PsbEnd);
    }

    /// Its payload is the instruction's own address.
    fn ptwrite(&mut self, ip: u64) {
        let has_ip = self.options.locates_ptwrite;
        self.flush();
        self.put(Packet::PtWrite { payload: Payload::U32(ip as u32), has_ip });
        if has_ip {
            self.put_ip(Packet::Fup, Some(ip));
        }
    }

    fn transfer(&mut self, target: Option<u64>) {
        self.put_ip(if target.is_some() { Packet::Tip } else { Packet::TipPgd }, target);
    }

    fn outcome(&mut self, is_taken: bool) {
        // A TNT packet has the time of its first branch.
        if self.outcomes.is_empty() {
            self.cyc();
        }
        self.outcomes.push(is_taken);
        if self.outcomes.len() == self.options.tnt_size {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if !self.outcomes.is_empty() {
            let outcomes = self.outcomes.drain(..).collect();
            self.put(Packet::Tnt(outcomes));
            for target in std::mem::take(&mut self.deferred) {
                self.transfer(Some(target));
            }
        }
    }

    fn spend(&mut self, cycles: u64) {
        let end = self.cycles + cycles;
        while self.options.mtc && self.cycles / CYCLES_PER_MTC < end / CYCLES_PER_MTC {
            self.flush();
            self.cycles = (self.cycles + 1).next_multiple_of(CYCLES_PER_MTC);
            self.cyc();
            self.put(Packet::Mtc((self.cycles / CYCLES_PER_MTC) as u8));
        }
        self.cycles = end;
    }

    fn clocks(&mut self) {
        let tsc = self.now();
        if self.options.tsc {
            self.cyc();
            self.put(Packet::Tsc(tsc));
        }
        if self.options.tsc && self.options.mtc {
            let (crystal, fast) =
                ((tsc / TICKS_PER_CRYSTAL) as u16, (tsc % TICKS_PER_CRYSTAL) as u16);
            self.put(Packet::Tma { crystal, fast });
        }
        self.put(Packet::Cbr(CoreRatio(u16::from(NOMINAL_RATIO) * CYCLES_PER_TICK as u16)));
    }

    fn cyc(&mut self) {
        let cycles = self.cycles - std::mem::replace(&mut self.reported_cycles, self.cycles);
        if self.options.cyc && cycles > 0 {
            self.put(Packet::Cyc(cycles));
        }
    }

    fn put_ip(&mut self, packet: fn(Ip) -> Packet, ip: Option<u64>) {
        self.flush();
        self.cyc();
        self.put(packet(ip.map_or(Ip::Suppressed, |ip| Ip::compress(ip, self.last_ip))));
        self.last_ip = ip.unwrap_or(self.last_ip);
    }

    fn put(&mut self, packet: Packet) {
        let start = self.out.len();
        packet.encode(&mut self.out);
        if self.options.pads {
            let count = padding(packet, self.taken + start, self.out.len() - start);
            self.out.splice(start..start, std::iter::repeat_n(0, count));
        }
        self.since_psb = self.since_psb.map(|bytes| bytes + self.out.len() - start);
    }
}

/// The padding before a packet, as real traces have it: long payloads start a word, and short
/// packets do not straddle one.
fn padding(packet: Packet, offset: usize, length: usize) -> usize {
    let (header, alignment) = match packet {
        Packet::Psb => (0, 16),
        Packet::TipPge(_) | Packet::TipPgd(_) => (1, 16),
        Packet::Pip { .. } | Packet::Vmcs(_) => (2, 8),
        _ if length > 6 => (1, 8),
        _ if offset % 8 + length > 8 => (0, 8),
        _ => (0, 1),
    };
    (offset + header).next_multiple_of(alignment) - header - offset
}
