//! Cuts code into instructions.

use hwtrace::data::AuxKind;
use hwtrace::regs::Arch;
use hwtrace::{Address, BranchRow, EdgeCount, Recording};
use iced_x86::{Decoder, DecoderOptions};

const MAX_LENGTH: usize = 15;

/// A way to read code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum InstructionSet {
    /// x86, in a mode of this many bits.
    X86(u32),
    /// arm64.
    A64,
    /// A32 or T32. Rows do not tell them apart, so a run's last instruction may have 2 bytes too many.
    Aarch32,
    /// RISC-V, with registers of this many bits.
    RiscV(u32),
}

impl InstructionSet {
    /// The one in which all of an architecture's programs are written.
    pub(crate) fn of(arch: Arch) -> Option<Self> {
        match arch {
            Arch::X86_64 => Some(Self::X86(64)),
            Arch::X86 => Some(Self::X86(32)),
            Arch::Aarch64 => Some(Self::A64),
            Arch::Riscv64 => Some(Self::RiscV(64)),
            Arch::Riscv32 => Some(Self::RiscV(32)),
            _ => None,
        }
    }

    fn length(self, code: &[u8]) -> Option<usize> {
        let half = code.first_chunk().map(|&bytes| u16::from_le_bytes(bytes));
        let length = match self {
            Self::X86(bits) => {
                let decoded = Decoder::new(bits, code, DecoderOptions::NONE).decode();
                if decoded.is_invalid() { 1 } else { decoded.len() }
            }
            Self::Aarch32 if half? < 0xe800 => 2,
            Self::RiscV(_) if half? & 3 != 3 => 2,
            _ => 4,
        };
        (length <= code.len()).then_some(length)
    }
}

/// A machine instruction, as it was when it ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    address: Address,
    set: InstructionSet,
    bytes: [u8; MAX_LENGTH],
    length: u8,
}

impl Instruction {
    /// The instructions that ran between the last branch and this one, which is the last of them
    /// unless it is an interrupt. It is `None` if the code does not fit the trace.
    ///
    /// ```
    /// # let on_disk = hwtrace_testkit::pt::demo().write();
    /// # let finder = hwtrace::Finder::new().symfs(on_disk.symfs());
    /// use hwtrace_analysis::Instruction;
    ///
    /// let recording = hwtrace::Recording::open(&on_disk)?.with_finder(finder);
    /// let branch = recording.rows().filter_map(|row| row.as_branch().copied()).nth(5).unwrap();
    /// let instructions = Instruction::up_to(&recording, &branch).unwrap();
    /// assert_eq!(instructions.first().map(|it| it.address()), branch.start());
    /// assert_eq!(instructions.last().map(|it| it.address()), branch.ip());
    /// # Ok::<(), hwtrace::Error>(())
    /// ```
    pub fn up_to(recording: &Recording<'_>, branch: &BranchRow) -> Option<Vec<Self>> {
        let Some((start, ip)) = branch.start().zip(branch.ip()) else { return Some(Vec::new()) };
        let (count, ends_before) = (branch.instructions().into(), branch.kind().is_asynchronous());
        Run { start, ip, count, ends_before }.decode(recording)
    }

    /// The same for an edge.
    pub(crate) fn of_edge(recording: &Recording<'_>, edge: &EdgeCount) -> Option<Vec<Self>> {
        let count = edge.instructions().checked_div(edge.count())?;
        let ends_before = edge.kind().is_some_and(|kind| kind.is_asynchronous());
        Run { start: edge.start()?, ip: edge.ip()?, count, ends_before }.decode(recording)
    }

    /// The instructions from an address on, for as long as there is code.
    pub(crate) fn starting_at<'r>(
        recording: &'r Recording<'_>,
        start: Address,
        set: InstructionSet,
    ) -> impl Iterator<Item = Self> + 'r {
        let at = move |address| Self::read(recording, address, set, |code| set.length(code));
        std::iter::successors(at(start), move |last| at(last.end()))
    }

    fn read(
        recording: &Recording<'_>,
        address: Address,
        set: InstructionSet,
        length: impl Fn(&[u8]) -> Option<usize>,
    ) -> Option<Self> {
        // It may reach into a page that was patched, whose bytes lie elsewhere.
        let (mut bytes, mut known) = ([0; MAX_LENGTH], 0);
        while known < MAX_LENGTH
            && let Some(code @ [_, ..]) = recording.code(after(address, known))
        {
            let more = code.len().min(MAX_LENGTH - known);
            bytes[known..known + more].copy_from_slice(&code[..more]);
            known += more;
        }
        let length = length(&bytes[..known])?;
        bytes[length..].fill(0);
        Some(Self { address, set, bytes, length: length as u8 })
    }

    /// Where it ran.
    pub fn address(&self) -> Address {
        self.address
    }

    /// How to read its bytes.
    pub fn set(&self) -> InstructionSet {
        self.set
    }

    /// Its encoding. A byte of x86 code that starts no instruction stands alone.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }

    fn end(&self) -> Address {
        after(self.address, self.length.into())
    }
}

fn after(address: Address, bytes: usize) -> Address {
    address.with_value(address.value().wrapping_add(bytes as u64))
}

/// Instructions that trace saw run one after another. Rows do not say in which mode.
struct Run {
    start: Address,
    /// The last of them, or if it `ends_before` the one after.
    ip: Address,
    count: u64,
    ends_before: bool,
}

impl Run {
    fn decode(&self, recording: &Recording<'_>) -> Option<Vec<Instruction>> {
        let own = recording.locate(self.start).and_then(|place| place.binary()?.arch());
        let fitting = |set| self.fitting(Instruction::starting_at(recording, self.start, set));
        if recording.trace_kind() == Some(AuxKind::INTEL_PT) {
            let modes = if own == Some(Arch::X86) { [32, 64, 16] } else { [64, 32, 16] };
            return modes.into_iter().find_map(|bits| fitting(InstructionSet::X86(bits)));
        }
        let words = |set| {
            let addresses = (0..).map(|index| after(self.start, 4 * index));
            let word = |at| Instruction::read(recording, at, set, |code| code.get(3).map(|_| 4));
            self.fitting(addresses.map_while(word))
        };
        let is_a64 = match own {
            Some(arch) => arch == Arch::Aarch64,
            None => self.ip.value() > u32::MAX.into() || self.ends_in_a64_branch(recording),
        };
        if is_a64 && let Some(instructions) = words(InstructionSet::A64) {
            return Some(instructions);
        }
        words(InstructionSet::Aarch32).or_else(|| fitting(InstructionSet::Aarch32))
    }

    fn ends_in_a64_branch(&self, recording: &Recording<'_>) -> bool {
        let word = recording.code(self.ip).and_then(<[u8]>::first_chunk);
        !self.ends_before && word.is_some_and(|&word| u32::from_le_bytes(word) >> 26 & 7 == 0b101)
    }

    fn fitting(&self, instructions: impl Iterator<Item = Instruction>) -> Option<Vec<Instruction>> {
        let all = Vec::from_iter(instructions.take(self.count.try_into().ok()?));
        let end =
            all.last().map(|last| if self.ends_before { last.end() } else { last.address })?;
        (all.len() as u64 == self.count && end.value() == self.ip.value()).then_some(all)
    }
}
