use alloc::string::String;
use core::{fmt, str::FromStr};

use crate::{
    Mask, Register,
    tables::{self, Table},
};

/// The size of a machine word: a sample's register ABI, or a file's ELF class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    /// 32 bits.
    Bits32,
    /// 64 bits.
    Bits64,
}

impl Width {
    /// The size in bytes.
    #[inline]
    pub const fn bytes(self) -> u8 {
        match self {
            Self::Bits32 => 4,
            Self::Bits64 => 8,
        }
    }

    /// Clears the bits that a word of this size does not have.
    #[inline]
    pub const fn truncate(self, value: u64) -> u64 {
        match self {
            Self::Bits32 => value as u32 as u64,
            Self::Bits64 => value,
        }
    }
}

/// A processor architecture, in either byte order.
///
/// It parses from the names that uname, perf, Debian, Go and Rust use, in any case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arch {
    /// 32-bit x86.
    X86,
    /// 64-bit x86.
    X86_64,
    /// 32-bit Arm, with Thumb.
    Arm,
    /// 64-bit Arm.
    Aarch64,
    /// 32-bit RISC-V.
    Riscv32,
    /// 64-bit RISC-V.
    Riscv64,
    /// 32-bit PowerPC.
    PowerPc,
    /// 64-bit PowerPC.
    PowerPc64,
    /// IBM Z.
    S390x,
    /// 64-bit LoongArch.
    LoongArch64,
    /// 32-bit MIPS.
    Mips,
    /// 64-bit MIPS.
    Mips64,
}

/// A final `*` stands for any ending. The first match wins.
const SPELLINGS: &[(Arch, &[&str])] = &[
    (Arch::X86_64, &["x86_64*", "x86-64", "amd64", "x64", "x32"]),
    (Arch::X86, &["x86", "i386", "i486", "i586", "i686", "386", "ia32"]),
    (Arch::Aarch64, &["aarch64*", "arm64*"]),
    (Arch::Arm, &["arm", "armv*", "armeb*", "armel", "armhf", "thumb*", "aarch32"]),
    (Arch::Riscv32, &["riscv32*", "rv32*"]),
    (Arch::Riscv64, &["riscv64*", "rv64*", "riscv"]),
    (Arch::PowerPc64, &["powerpc64*", "ppc64*"]),
    (Arch::PowerPc, &["powerpc", "powerpcle", "ppc", "ppcle", "ppc32"]),
    (Arch::S390x, &["s390x", "s390"]),
    (Arch::LoongArch64, &["loongarch64", "loongarch", "loong64"]),
    (Arch::Mips64, &["mips64*", "mipsisa64*"]),
    (Arch::Mips, &["mips", "mipsel", "mipsle", "mips32*", "mipsisa32*"]),
];

impl Arch {
    /// Every architecture.
    pub const ALL: &[Self] = &[
        Self::X86,
        Self::X86_64,
        Self::Arm,
        Self::Aarch64,
        Self::Riscv32,
        Self::Riscv64,
        Self::PowerPc,
        Self::PowerPc64,
        Self::S390x,
        Self::LoongArch64,
        Self::Mips,
        Self::Mips64,
    ];

    /// The architecture of an ELF file with this `e_machine` and class.
    pub fn from_elf(machine: u16, class: Width) -> Option<Self> {
        Some(match (machine, class) {
            (3, Width::Bits32) => Self::X86,
            (8, Width::Bits32) => Self::Mips,
            (8, Width::Bits64) => Self::Mips64,
            (20, Width::Bits32) => Self::PowerPc,
            (21, Width::Bits64) => Self::PowerPc64,
            (22, Width::Bits64) => Self::S390x,
            (40, Width::Bits32) => Self::Arm,
            // x32 and ILP32 programs run with the 64-bit registers.
            (62, _) => Self::X86_64,
            (183, _) => Self::Aarch64,
            (243, Width::Bits32) => Self::Riscv32,
            (243, Width::Bits64) => Self::Riscv64,
            (258, Width::Bits64) => Self::LoongArch64,
            _ => return None,
        })
    }

    /// Rust's name for it, which is also how it prints.
    pub fn name(self) -> &'static str {
        self.describe().0
    }

    /// The size of its general registers.
    #[inline]
    pub fn width(self) -> Width {
        self.describe().1
    }

    /// The architecture of the 32-bit tasks that a 64-bit kernel runs. Registers keep their indices.
    #[inline]
    pub fn compat(self) -> Option<Self> {
        match self {
            Self::X86_64 => Some(Self::X86),
            Self::Aarch64 => Some(Self::Arm),
            Self::Riscv64 => Some(Self::Riscv32),
            Self::PowerPc64 => Some(Self::PowerPc),
            Self::Mips64 => Some(Self::Mips),
            _ => None,
        }
    }

    /// Every register with a name, by index. Some are not in the [accepted mask](Self::accepted_mask).
    pub fn registers(self) -> impl Iterator<Item = Register> + Clone {
        self.table().banks.iter().flat_map(|bank| bank.registers())
    }

    /// The register that has this bit of a mask.
    pub fn register_at(self, index: u8) -> Option<Register> {
        self.table().banks.iter().find_map(|bank| bank.at(index))
    }

    /// The register with this name, in any case, with or without a leading `%` or `$`.
    pub fn register_named(self, name: &str) -> Option<Register> {
        fn bare(name: &str) -> &str {
            name.strip_prefix(['%', '$']).unwrap_or(name)
        }
        self.registers().find(|it| bare(it.name()).eq_ignore_ascii_case(bare(name)))
    }

    /// The register with this DWARF number.
    #[inline]
    pub fn register_by_dwarf(self, number: u16) -> Option<Register> {
        self.table().banks.iter().find_map(|bank| bank.by_dwarf(number))
    }

    /// The program counter.
    pub fn pc(self) -> Register {
        self.register_at(self.table().pc).expect("every table names its pc")
    }

    /// The stack pointer.
    pub fn sp(self) -> Register {
        self.register_at(self.table().sp).expect("every table names its sp")
    }

    /// The frame pointer, if the ABI sets one aside. Thumb code uses `r7` instead.
    pub fn fp(self) -> Option<Register> {
        self.register_at(self.table().fp?)
    }

    /// The register in which a call leaves the return address. On x86 that goes on the stack.
    pub fn return_address(self) -> Option<Register> {
        self.register_at(self.table().link?)
    }

    /// The bits that the kernel accepts, with [extended](Register::is_extended) ones that an event
    /// may still refuse.
    pub fn accepted_mask(self) -> Mask {
        Mask(self.table().accepted)
    }

    /// The mask to record for unwinding. Every event accepts it.
    pub fn unwind_mask(self) -> Mask {
        self.registers().filter(|it| !it.is_extended()).collect::<Mask>() & self.accepted_mask()
    }

    #[inline]
    pub(crate) fn table(self) -> &'static Table {
        self.describe().2
    }

    #[inline]
    fn describe(self) -> (&'static str, Width, &'static Table) {
        use Width::{Bits32, Bits64};
        match self {
            Self::X86 => ("x86", Bits32, &tables::X86),
            Self::X86_64 => ("x86_64", Bits64, &tables::X86_64),
            Self::Arm => ("arm", Bits32, &tables::ARM),
            Self::Aarch64 => ("aarch64", Bits64, &tables::AARCH64),
            Self::Riscv32 => ("riscv32", Bits32, &tables::RISCV),
            Self::Riscv64 => ("riscv64", Bits64, &tables::RISCV),
            Self::PowerPc => ("powerpc", Bits32, &tables::POWERPC),
            Self::PowerPc64 => ("powerpc64", Bits64, &tables::POWERPC),
            Self::S390x => ("s390x", Bits64, &tables::S390X),
            Self::LoongArch64 => ("loongarch64", Bits64, &tables::LOONGARCH),
            Self::Mips => ("mips", Bits32, &tables::MIPS),
            Self::Mips64 => ("mips64", Bits64, &tables::MIPS),
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Arch {
    type Err = UnknownArch;

    fn from_str(name: &str) -> Result<Self, UnknownArch> {
        let lower = name.to_ascii_lowercase();
        let fits = |spelling: &&str| match spelling.strip_suffix('*') {
            Some(start) => lower.starts_with(start),
            None => lower == *spelling,
        };
        let found = SPELLINGS.iter().find(|(_, spellings)| spellings.iter().any(fits));
        found.map(|&(arch, _)| arch).ok_or_else(|| UnknownArch(name.into()))
    }
}

/// A name that is no spelling of any [`Arch`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown architecture `{0}`; the known ones are:{known}", known = known())]
pub struct UnknownArch(String);

fn known() -> String {
    Arch::ALL.iter().flat_map(|arch| [" ", arch.name()]).collect()
}
