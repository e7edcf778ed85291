use alloc::string::String;
use core::{
    fmt,
    ops::{BitAnd, BitOr},
};

use crate::{Arch, Register};

/// A set of registers, as in an attr's `sample_regs_user` and `sample_regs_intr`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mask(pub u64);

impl Mask {
    /// Parses names separated by commas, such as `pc,ra,sp`, and [validates](Self::validate) them.
    ///
    /// # Errors
    ///
    /// If `arch` has no register of some name, or the mask is not valid.
    pub fn parse(arch: Arch, list: &str) -> Result<Self, InvalidMask> {
        let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
        let registers = names.map(|name| {
            arch.register_named(name)
                .ok_or_else(|| InvalidMask::UnknownName { arch, name: name.into() })
        });
        registers.collect::<Result<Self, _>>()?.validate(arch)
    }

    /// Refuses what the kernel would refuse for any event.
    ///
    /// # Errors
    ///
    /// If it is empty, or has a bit outside the [accepted mask](Arch::accepted_mask).
    pub fn validate(self, arch: Arch) -> Result<Self, InvalidMask> {
        match self.0 & !arch.accepted_mask().0 {
            0 if self.0 == 0 => Err(InvalidMask::Empty),
            0 => Ok(self),
            bits => Err(InvalidMask::Reserved { arch, bits: Self(bits) }),
        }
    }

    /// Whether it has every bit of this register.
    #[inline]
    pub fn contains(self, register: Register) -> bool {
        self & register.mask() == register.mask()
    }

    /// The registers that it holds in full, by index.
    pub fn registers(self, arch: Arch) -> impl Iterator<Item = Register> + Clone {
        arch.registers().filter(move |&register| self.contains(register))
    }

    /// Prints a list such as `pc,ra,sp`. A bit that makes up no register prints as `bit40`.
    pub fn display(self, arch: Arch) -> impl fmt::Display {
        List(self, arch)
    }
}

impl fmt::LowerHex for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl BitOr for Mask {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Mask {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl FromIterator<Register> for Mask {
    fn from_iter<I: IntoIterator<Item = Register>>(registers: I) -> Self {
        registers.into_iter().fold(Self(0), |mask, register| mask | register.mask())
    }
}

struct List(Mask, Arch);

impl fmt::Display for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let &Self(mask, arch) = self;
        let mut separator = "";
        for bit in (0..64).filter(|bit| mask.0 >> bit & 1 != 0) {
            match arch.register_at(bit).filter(|&register| mask.contains(register)) {
                Some(register) if register.index() == bit => write!(f, "{separator}{register}")?,
                Some(_) => {}
                None => write!(f, "{separator}bit{bit}")?,
            }
            separator = ",";
        }
        Ok(())
    }
}

/// Why a list or a mask of registers cannot be sampled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidMask {
    /// It selects nothing.
    #[error("no register is selected")]
    Empty,
    /// The kernel refuses some of its bits.
    #[non_exhaustive]
    #[error("{arch} kernels do not sample {} (mask {bits:#x})", .bits.display(*.arch))]
    Reserved {
        /// The kernel's architecture.
        arch: Arch,
        /// The bits that are refused.
        bits: Mask,
    },
    /// A list has a name that no register has.
    #[non_exhaustive]
    #[error("{arch} has no register `{name}`; the known ones are:{}", known(*.arch))]
    UnknownName {
        /// The kernel's architecture.
        arch: Arch,
        /// The name as it was given.
        name: String,
    },
}

fn known(arch: Arch) -> String {
    arch.accepted_mask().registers(arch).flat_map(|register| [" ", register.name()]).collect()
}
