//! The registers that a sample holds.

use hwtrace_abi::RegisterAbi;
use hwtrace_regs::{Arch, Mask, Registers, Width};

use crate::{Recording, SampleRow, Stacks, side_band};

impl Recording<'_> {
    /// The registers of user space at a sample.
    pub fn registers(&self, row: &SampleRow) -> Option<Registers> {
        let (sample, attr) = self.parse_sample(row)?;
        self.unpack(sample.user_registers?, attr.sample_regs_user)
    }

    /// The registers at the interrupt that took a sample, which may be the kernel's.
    pub fn interrupt_registers(&self, row: &SampleRow) -> Option<Registers> {
        let (sample, attr) = self.parse_sample(row)?;
        self.unpack(sample.interrupt_registers?, attr.sample_regs_intr)
    }

    pub(crate) fn unpack(
        &self,
        packed: hwtrace_abi::Registers<'_>,
        mask: u64,
    ) -> Option<Registers> {
        let width = if packed.abi == RegisterAbi::BITS_32 { Width::Bits32 } else { Width::Bits64 };
        Some(Registers::new(self.arch()?, Mask(mask), width, packed.values.iter()))
    }

    /// Whether a sample's event recorded call stacks.
    pub fn has_stack(&self, row: &SampleRow) -> bool {
        self.parse_sample(row).is_some_and(|(_, attr)| crate::stack::records_stacks(attr))
    }

    /// A finder of samples' call stacks. Make one for each thread, and keep it: it learns as it goes.
    pub fn stacks(&self) -> Stacks<'_> {
        Stacks::new(self)
    }

    /// The recorded kernel's architecture.
    pub fn arch(&self) -> Option<Arch> {
        *self.arch.get_or_init(|| side_band::declared_arch(self.data()))
    }
}
