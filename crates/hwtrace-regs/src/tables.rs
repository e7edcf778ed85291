//! The registers of each architecture, as data.
//!
//! Indices are those of the kernel's `arch/*/include/uapi/asm/perf_regs.h`. DWARF numbers are each psABI's.

use crate::{
    Class::{self, Control, Float, General, Monitor, Segment, Vector},
    Register,
};

/// One architecture. The numbers are perf indices.
pub(crate) struct Table {
    pub(crate) banks: &'static [Bank],
    pub(crate) accepted: u64,
    pub(crate) pc: u8,
    pub(crate) sp: u8,
    pub(crate) fp: Option<u8>,
    pub(crate) link: Option<u8>,
}

/// Registers of one class with consecutive indices.
pub(crate) struct Bank {
    class: Class,
    first: u8,
    names: &'static [&'static str],
    dwarf: Dwarf,
    mask_bits: u8,
    is_extended: bool,
}

enum Dwarf {
    None,
    From(u16),
    /// Registers beyond the end of the list have no number.
    Each(&'static [u16]),
}

const fn bank(class: Class, first: u8, dwarf: Dwarf, names: &'static [&'static str]) -> Bank {
    Bank { class, first, names, dwarf, mask_bits: 1, is_extended: false }
}

impl Bank {
    const fn extended(self, mask_bits: u8) -> Self {
        Self { mask_bits, is_extended: true, ..self }
    }

    pub(crate) fn registers(&self) -> impl Iterator<Item = Register> + Clone {
        (0..self.names.len()).filter_map(|position| self.nth(position))
    }

    pub(crate) fn at(&self, index: u8) -> Option<Register> {
        self.nth((index.checked_sub(self.first)? / self.mask_bits).into())
    }

    #[inline]
    pub(crate) fn by_dwarf(&self, number: u16) -> Option<Register> {
        self.nth(match self.dwarf {
            Dwarf::None => return None,
            Dwarf::From(first) => number.checked_sub(first)?.into(),
            Dwarf::Each(numbers) => numbers.iter().position(|&it| it == number)?,
        })
    }

    #[inline]
    fn nth(&self, position: usize) -> Option<Register> {
        Some(Register {
            name: self.names.get(position)?,
            index: self.first + position as u8 * self.mask_bits,
            mask_bits: self.mask_bits,
            dwarf: match self.dwarf {
                Dwarf::None => None,
                Dwarf::From(first) => Some(first + position as u16),
                Dwarf::Each(numbers) => numbers.get(position).copied(),
            },
            class: self.class,
            is_extended: self.is_extended,
        })
    }
}

const X86_GENERAL: &[&str] = &["ax", "bx", "cx", "dx", "si", "di", "bp", "sp", "ip"];
const X86_SEGMENTS: &[&str] = &["cs", "ss", "ds", "es", "fs", "gs"];
const XMM: &[&str] = &[
    "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10",
    "xmm11", "xmm12", "xmm13", "xmm14", "xmm15",
];
const R0_TO_R31: &[&str] = &[
    "r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
    "r15", "r16", "r17", "r18", "r19", "r20", "r21", "r22", "r23", "r24", "r25", "r26", "r27",
    "r28", "r29", "r30", "r31",
];

pub(crate) static X86: Table = Table {
    banks: &[
        bank(General, 0, Dwarf::Each(&[0, 3, 1, 2, 6, 7, 5, 4, 8]), X86_GENERAL),
        bank(Control, 9, Dwarf::From(9), &["flags"]),
        bank(Segment, 10, Dwarf::Each(&[41, 42, 43, 40, 44, 45]), X86_SEGMENTS),
        bank(Vector, 32, Dwarf::Each(&[21, 22, 23, 24, 25, 26, 27, 28]), XMM).extended(2),
    ],
    accepted: 0xffff_ffff_0000_ffff,
    pc: 8,
    sp: 7,
    fp: Some(6),
    link: None,
};

pub(crate) static X86_64: Table = Table {
    banks: &[
        bank(General, 0, Dwarf::Each(&[0, 3, 2, 1, 4, 5, 6, 7, 16]), X86_GENERAL),
        bank(Control, 9, Dwarf::From(49), &["flags"]),
        bank(Segment, 10, Dwarf::Each(&[51, 52, 53, 50, 54, 55]), X86_SEGMENTS),
        bank(General, 16, Dwarf::From(8), &["r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"]),
        bank(Vector, 32, Dwarf::From(17), XMM).extended(2),
    ],
    // The kernel does not save ds, es, fs and gs.
    accepted: 0xffff_ffff_00ff_0fff,
    pc: 8,
    sp: 7,
    fp: Some(6),
    link: None,
};

pub(crate) static ARM: Table = Table {
    banks: &[
        bank(General, 0, Dwarf::From(0), R0_TO_R31.split_at(11).0),
        bank(General, 11, Dwarf::From(11), &["fp", "ip", "sp", "lr", "pc"]),
    ],
    accepted: 0xffff,
    pc: 15,
    sp: 13,
    fp: Some(11),
    link: Some(14),
};

pub(crate) static AARCH64: Table = Table {
    banks: &[
        bank(
            General,
            0,
            Dwarf::From(0),
            &[
                "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12",
                "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24",
                "x25", "x26", "x27", "x28", "x29", "lr", "sp", "pc",
            ],
        ),
        bank(Control, 46, Dwarf::From(46), &["vg"]).extended(1),
    ],
    accepted: 0x4001_ffff_ffff,
    pc: 32,
    sp: 31,
    fp: Some(29),
    link: Some(30),
};

pub(crate) static RISCV: Table = Table {
    banks: &[
        // DWARF's 0 is the zero register, whose index the pc has taken.
        bank(General, 0, Dwarf::None, &["pc"]),
        bank(
            General,
            1,
            Dwarf::From(1),
            &[
                "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1", "a0", "a1", "a2", "a3", "a4",
                "a5", "a6", "a7", "s2", "s3", "s4", "s5", "s6", "s7", "s8", "s9", "s10", "s11",
                "t3", "t4", "t5", "t6",
            ],
        ),
    ],
    accepted: 0xffff_ffff,
    pc: 0,
    sp: 2,
    fp: Some(8),
    link: Some(1),
};

pub(crate) static POWERPC: Table = Table {
    banks: &[
        bank(General, 0, Dwarf::From(0), R0_TO_R31),
        bank(General, 32, Dwarf::None, &["nip"]),
        bank(Control, 33, Dwarf::Each(&[66]), &["msr", "orig_r3"]),
        // Compilers give the link register 65 in call frame information, and 108 elsewhere.
        bank(General, 35, Dwarf::Each(&[109, 65]), &["ctr", "link"]),
        bank(Control, 37, Dwarf::Each(&[101]), &["xer", "ccr", "softe", "trap", "dar", "dsisr"]),
        bank(Monitor, 43, Dwarf::None, &["sier", "mmcra"]),
        bank(
            Monitor,
            45,
            Dwarf::None,
            &[
                "mmcr0", "mmcr1", "mmcr2", "mmcr3", "sier2", "sier3", "pmc1", "pmc2", "pmc3",
                "pmc4", "pmc5", "pmc6", "sdar", "siar",
            ],
        )
        .extended(1),
    ],
    accepted: 0x07ff_ffff_ffff_ffff,
    pc: 32,
    sp: 1,
    fp: None,
    link: Some(36),
};

pub(crate) static S390X: Table = Table {
    banks: &[
        bank(General, 0, Dwarf::From(0), R0_TO_R31.split_at(16).0),
        bank(
            Float,
            16,
            Dwarf::Each(&[16, 20, 17, 21, 18, 22, 19, 23, 24, 28, 25, 29, 26, 30, 27, 31]),
            &[
                "fp0", "fp1", "fp2", "fp3", "fp4", "fp5", "fp6", "fp7", "fp8", "fp9", "fp10",
                "fp11", "fp12", "fp13", "fp14", "fp15",
            ],
        ),
        bank(Control, 32, Dwarf::From(64), &["mask"]),
        bank(General, 33, Dwarf::From(65), &["pc"]),
    ],
    accepted: 0x3_ffff_ffff,
    pc: 33,
    sp: 15,
    fp: None,
    link: Some(14),
};

pub(crate) static LOONGARCH: Table = Table {
    banks: &[
        bank(General, 0, Dwarf::None, &["pc"]),
        bank(General, 1, Dwarf::From(1), R0_TO_R31.split_at(1).1),
    ],
    accepted: 0xffff_ffff,
    pc: 0,
    sp: 3,
    fp: Some(22),
    link: Some(1),
};

pub(crate) static MIPS: Table = Table {
    banks: &[
        bank(General, 0, Dwarf::None, &["pc"]),
        bank(
            General,
            1,
            Dwarf::From(1),
            &[
                "$1", "$2", "$3", "$4", "$5", "$6", "$7", "$8", "$9", "$10", "$11", "$12", "$13",
                "$14", "$15", "$16", "$17", "$18", "$19", "$20", "$21", "$22", "$23", "$24", "$25",
            ],
        ),
        // 26 and 27 are the kernel's own. It accepts them, and warns when it samples them.
        bank(General, 28, Dwarf::From(28), &["$28", "$29", "$30", "$31"]),
    ],
    accepted: 0xffff_ffff,
    pc: 0,
    sp: 29,
    fp: Some(30),
    link: Some(31),
};
