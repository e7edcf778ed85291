//! Masks as lists of names, and those that a kernel refuses.

use alloc::string::String;
use core::fmt;

use crate::{Arch, Mask, Register};

impl Mask {
    /// Parses names separated by commas, such as `pc,ra,sp`, and [validates](Self::validate) them.
    ///
    /// # Errors
    ///
    /// If `arch` has no register of some name, or the mask is not valid.
    pub fn parse(arch: Arch, list: &str) -> Result<Self, InvalidMask> {
        let mut mask = Self(0);
        for name in list.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            let Some(register) = arch.register_named(name) else {
                return Err(InvalidMask::UnknownName { arch, name: name.into() });
            };
            mask = mask | register.mask();
        }
        mask.validate(arch)
    }

    /// Refuses what the kernel would refuse for any event.
    ///
    /// # Errors
    ///
    /// If it is empty, or has a bit outside the [accepted mask](Arch::accepted_mask).
    pub fn validate(self, arch: Arch) -> Result<Self, InvalidMask> {
        let bits = Self(self.0 & !arch.accepted_mask().0);
        if self.0 == 0 {
            return Err(InvalidMask::Empty);
        }
        if bits.0 != 0 {
            return Err(InvalidMask::Reserved { arch, bits });
        }
        Ok(self)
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
