//! The calling conventions of an architecture, in the terms that rules use.

use hwtrace_regs::{Arch, Register};

/// A register by its DWARF number, if that is below 32, or else one of the two below.
pub(crate) type Column = u8;

/// The one register with a higher number that tables need: PowerPC's link register, or the length
/// of arm64's scalable vectors, by which some frames are sized.
const HIGH: Column = 32;
/// The canonical frame address, which is no register but is counted from as one.
pub(crate) const CFA: Column = 33;
pub(crate) const COLUMNS: usize = 34;

/// The frame pointer of A32 code, and that of Thumb code.
pub(crate) const A32_FP: Column = 11;
pub(crate) const THUMB_FP: Column = 7;

/// The masks of the sizes of address space that arm64 kernels are built for. Signatures lie above.
static AARCH64_ADDRESSES: [u64; 6] = [ones(36), ones(39), ones(42), ones(47), ones(48), ones(52)];

const fn ones(bits: u32) -> u64 {
    (1 << bits) - 1
}

#[derive(Clone, Debug)]
pub(crate) struct Abi {
    pub(crate) arch: Arch,
    pub(crate) sp: Column,
    /// The register besides sp from which compilers count a frame.
    pub(crate) fp: Column,
    pub(crate) link: Option<Column>,
    /// The program counter, where tables can name it.
    pub(crate) pc: Option<Column>,
    /// What each column is sampled as.
    pub(crate) sampled: [Option<Register>; CFA as usize],
}

impl Abi {
    pub(crate) fn new(arch: Arch) -> Self {
        let low =
            |register: Register| Column::try_from(register.dwarf()?).ok().filter(|&it| it < 32);
        let link = arch.return_address().map(|link| low(link).unwrap_or(HIGH));
        let sampled = core::array::from_fn(|column| match column as Column {
            HIGH if link == Some(HIGH) => arch.return_address(),
            HIGH => arch.register_named("vg"),
            column => arch.register_by_dwarf(column.into()),
        });
        let fp = match arch {
            Arch::Arm => THUMB_FP,
            Arch::S390x => 11,
            _ => arch.fp().and_then(low).unwrap_or(31),
        };
        let sp = low(arch.sp()).expect("every stack pointer has a low DWARF number");
        Self { arch, sp, fp, link, pc: low(arch.pc()), sampled }
    }

    pub(crate) fn column(&self, gimli::Register(number): gimli::Register) -> Option<Column> {
        let is_high = || self.sampled[usize::from(HIGH)].and_then(Register::dwarf) == Some(number);
        if number < 32 { Some(number as Column) } else { is_high().then_some(HIGH) }
    }

    /// The size of a word on the stack.
    pub(crate) fn word(&self) -> i32 {
        self.arch.width().bytes().into()
    }

    /// The address in a program counter, which is never signed.
    #[inline]
    pub(crate) fn sampled_address(&self, pc: u64) -> u64 {
        if self.arch == Arch::Aarch64 { pc } else { pc & self.address_masks(pc)[0] }
    }

    /// Masks that may leave the address in a pointer to code, the likeliest first.
    ///
    /// No recording says how large an arm64 address is, but it is at least as large as any `seen`.
    #[inline]
    pub(crate) fn address_masks(&self, seen: u64) -> &'static [u64] {
        match self.arch {
            Arch::Aarch64 => {
                // Small programs lie wholly below 36 bits, on kernels that are seldom so small.
                let too_small =
                    AARCH64_ADDRESSES[..5].iter().filter(|&&mask| seen & ones(56) > mask);
                match too_small.count() {
                    0 => &const { [ones(48), ones(52), ones(47), ones(42), ones(39), ones(36)] },
                    count => &AARCH64_ADDRESSES[count..],
                }
            }
            // The lowest bit selects a compact instruction set.
            Arch::Arm | Arch::Mips | Arch::Mips64 => &[!1],
            _ => &[!0],
        }
    }
}
