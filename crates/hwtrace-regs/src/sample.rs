use core::fmt;

use crate::{Arch, Class, Mask, Register, Width};

/// The register values of one sample.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Registers {
    arch: Arch,
    width: Width,
    mask: Mask,
    /// By index.
    words: [u64; 64],
}

impl Registers {
    /// Unpacks a sample's words, given the kernel's architecture, the attr's mask and the width
    /// that the sample's `abi` field states. If the words run out, the other registers are absent.
    pub fn new(arch: Arch, mask: Mask, width: Width, words: impl IntoIterator<Item = u64>) -> Self {
        let width = if arch.width() == Width::Bits32 { Width::Bits32 } else { width };
        let mut registers = Self { arch, width, mask, words: [0; 64] };
        let mut missing = mask.0;
        for word in words.into_iter().take(mask.0.count_ones() as usize) {
            registers.words[missing.trailing_zeros() as usize] = word;
            missing &= missing - 1;
        }
        registers.mask.0 &= !missing;
        registers
    }

    /// The kernel's architecture, which gives the registers their names.
    #[inline]
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// The task's architecture, as far as the width tells.
    ///
    /// RISC-V kernels state their own width, so there only the ELF class shows a 32-bit task.
    #[inline]
    pub fn task_arch(&self) -> Arch {
        self.arch.compat().filter(|_| self.width == Width::Bits32).unwrap_or(self.arch)
    }

    /// The width of the values.
    pub fn width(&self) -> Width {
        self.width
    }

    /// The registers that are present.
    pub fn mask(&self) -> Mask {
        self.mask
    }

    /// The value of a register, or the low 64 bits of a [wider](Self::get_wide) one.
    ///
    /// Kernels leave signs or stale bits above a 32-bit value. They are cleared. The register is
    /// taken by its index, so it must be one of the [kernel's](Self::arch) or the
    /// [task's](Self::task_arch).
    #[inline]
    pub fn get(&self, register: Register) -> Option<u64> {
        let word = self.word(register.index())?;
        Some(match register.class() {
            Class::Float | Class::Vector | Class::Monitor => word,
            Class::General | Class::Control | Class::Segment => self.width.truncate(word),
        })
    }

    /// The whole value of a register, such as `xmm0`, that may take two words.
    pub fn get_wide(&self, register: Register) -> Option<u128> {
        let high = if register.mask_bits() > 1 { self.word(register.index() + 1)? } else { 0 };
        Some(u128::from(high) << 64 | u128::from(self.get(register)?))
    }

    /// The program counter.
    #[inline]
    pub fn pc(&self) -> Option<u64> {
        Some(self.width.truncate(self.word(self.arch.table().pc)?))
    }

    /// The stack pointer, which is where a sample's copy of the stack starts.
    #[inline]
    pub fn sp(&self) -> Option<u64> {
        Some(self.width.truncate(self.word(self.arch.table().sp)?))
    }

    /// Each register that is present, by index, with what [`get`](Self::get) gives for it.
    pub fn iter(&self) -> impl Iterator<Item = (Register, u64)> + Clone {
        self.arch.registers().filter_map(|register| Some((register, self.get(register)?)))
    }

    #[inline]
    fn word(&self, index: u8) -> Option<u64> {
        (self.mask.0 >> index & 1 != 0).then(|| self.words[usize::from(index)])
    }
}

impl fmt::Debug for Registers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter().map(|(it, value)| (it.name(), value))).finish()
    }
}
