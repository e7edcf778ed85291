//! Real A64, A32 and T32 instructions.

use std::ops::Range;

use fastrand::Rng;
use hwtrace_etm::Address;
use hwtrace_etm::flow::BranchKind;

use crate::elf::Machine;
use crate::listing::{Assembler, Execution, Listing, Op, Place};

/// Each instruction in A64, A32 and T32. A wide one of T32 has its first halfword on top.
type Forms = [u32; 3];

const PLAIN: [Forms; 4] = [
    [0xd503_201f, 0xe320_f000, 0xbf00],      // nop
    [0x9100_0400, 0xe280_0001, 0xf100_0001], // add x0, x0, #1
    [0xf940_0420, 0xe591_0008, 0x6888],      // ldr x0, [x1, #8]
    [0xd503_3bbf, 0xf57f_f05b, 0xf3bf_8f5b], // dmb ish
];
const ISB: Forms = [0xd503_3fdf, 0xf57f_f06f, 0xf3bf_8f6f];
const WFI: Forms = [0xd503_207f, 0xe320_f003, 0xbf30];
const TSTART: Forms = [0xd523_3060, 0, 0];
const TCOMMIT: Forms = [0xd503_307f, 0, 0];
const TRCIT: Forms = [0xd50b_72e0, 0, 0];
const ITT_EQ: Forms = [0, 0, 0xbf04];

/// Functions of Arm code.
pub type Program = Listing<Isa>;

/// What a [`Program`] is made of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Isa {
    /// A64, as of Armv8.0.
    #[default]
    A64,
    /// The same with transactions and TRCIT, which only an ETE traces.
    Armv9,
    /// Functions in A32 and in T32 by turns, with conditional calls and returns.
    Aarch32,
}

impl Isa {
    /// A thread's next instruction.
    pub(super) fn address(self, thread: &Execution<'_>) -> Address {
        Address::new(thread.ip(), self.is_t32(thread.function()))
    }

    fn is_t32(self, function: usize) -> bool {
        self == Self::Aarch32 && function % 2 == 1
    }

    fn encode(self, function: usize, [a64, a32, t32]: Forms) -> Vec<u8> {
        match self {
            Self::Aarch32 if !self.is_t32(function) => a32.to_le_bytes().into(),
            Self::Aarch32 if t32 >> 16 == 0 => (t32 as u16).to_le_bytes().into(),
            Self::Aarch32 => t32.rotate_left(16).to_le_bytes().into(),
            _ => a64.to_le_bytes().into(),
        }
    }
}

impl Assembler for Isa {
    const KERNEL_BASE: u64 = 0xffff_8000_8001_0000;
    const FILLER: u8 = 0;

    fn machine(self) -> Machine {
        if self == Self::Aarch32 { Machine::Arm } else { Machine::Aarch64 }
    }

    fn plain(self, function: usize, rng: &mut Rng) -> Vec<u8> {
        self.encode(function, rng.choice(PLAIN).unwrap())
    }

    fn branch(self, function: usize, kind: BranchKind) -> Vec<u8> {
        let forms = match kind {
            BranchKind::Conditional => [0x5400_0001, 0x1a00_0000, 0xf040_8000],
            BranchKind::Jump => [0x1400_0000, 0xea00_0000, 0xf000_9000],
            BranchKind::Call => [0x9400_0000, 0xeb00_0000, 0xf000_d000],
            BranchKind::IndirectJump => [0xd61f_0060, 0xe12f_ff13, 0x4718],
            BranchKind::IndirectCall => [0xd63f_0060, 0xe12f_ff33, 0x4798],
            BranchKind::Return => [0xd65f_03c0, 0xe8bd_8010, 0x4770],
            BranchKind::Syscall => [0xd400_0001, 0xef00_0000, 0xdf00],
            BranchKind::Sysret | BranchKind::InterruptReturn => {
                [0xd69f_03e0, 0xe160_006e, 0xf3de_8f00]
            }
            _ => panic!("no program has a {kind}"),
        };
        self.encode(function, forms)
    }

    fn aim(self, branch: &mut [u8], from: Place, to: Place) {
        let word = u32::from_le_bytes(branch.try_into().unwrap());
        let exchanges = self.is_t32(from.function) != self.is_t32(to.function);
        let beyond = |pc: usize| to.offset.wrapping_sub(pc) as u32;
        let word = if self != Self::Aarch32 {
            let words = beyond(from.offset) >> 2;
            word | if word >> 24 == 0x54 { (words & 0x7_ffff) << 5 } else { words & 0x3ff_ffff }
        } else if self.is_t32(from.function) {
            let pc = (from.offset + 4) & if exchanges { !3 } else { !0 };
            let aimed = aim_t32(word.rotate_left(16), beyond(pc));
            (aimed & !(u32::from(exchanges) << 12)).rotate_left(16)
        } else {
            beyond(from.offset + 8) >> 2 & 0xff_ffff | if exchanges { 0xfa00_0000 } else { word }
        };
        branch.copy_from_slice(&word.to_le_bytes());
    }

    fn instrument(program: &mut Program) {
        match program.assembler {
            Self::Armv9 => program.append(TRCIT, Op::PtWrite),
            _ => program.append(WFI, Op::Wait),
        }
    }

    fn special_case(program: &mut Program, rng: &mut Rng, callees: Range<usize>) {
        match (rng.u8(..32), program.assembler) {
            (0, _) => program.append(ISB, Op::Barrier),
            // More than fits one block.
            (1, _) => (0..24).for_each(|_| program.plain(rng)),
            (2..6, Self::Armv9) => {
                program.append(TSTART, Op::TransactionStart);
                program.plain(rng);
                program.append(TCOMMIT, Op::TransactionCommit);
            }
            (2..6, Self::Aarch32) => program.conditionally(BranchKind::Return, Vec::new()),
            (6..10, Self::Aarch32) if !callees.is_empty() => {
                program.conditionally(BranchKind::IndirectCall, vec![rng.usize(callees)]);
            }
            _ => {}
        }
    }

    fn change_context(program: &mut Program) {
        program.append(ISB, Op::Barrier);
    }
}

impl Program {
    fn append(&mut self, forms: Forms, op: Op) {
        self.push(&self.assembler.encode(self.function(), forms), op, Vec::new());
    }

    /// Appends an AArch32 branch that is taken only on EQ.
    fn conditionally(&mut self, kind: BranchKind, targets: Vec<usize>) {
        let mut bytes = self.assembler.branch(self.function(), kind);
        if self.assembler.is_t32(self.function()) {
            self.append(ITT_EQ, Op::Plain);
            self.append(PLAIN[1], Op::Plain);
        } else {
            bytes[3] &= 0x0f;
        }
        let branch = self.push(&bytes, Op::Branch(kind), targets);
        self.set_bias(branch, 80);
    }
}

fn aim_t32(word: u32, distance: u32) -> u32 {
    let bit = |at: u32| distance >> at & 1;
    let (sign, is_conditional) = (bit(31), word & 0x5000 == 0);
    let (high, j1, j2) = if is_conditional {
        (distance >> 12 & 0x3f, bit(18), bit(19))
    } else {
        (distance >> 12 & 0x3ff, bit(23) ^ sign ^ 1, bit(22) ^ sign ^ 1)
    };
    word | sign << 26 | high << 16 | j1 << 13 | j2 << 11 | distance >> 1 & 0x7ff
}
