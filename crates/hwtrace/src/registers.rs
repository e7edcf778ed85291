//! The registers that a sample holds, and the architecture that names them.

use hwtrace_abi::RegisterAbi;
use hwtrace_data::Event;
use hwtrace_regs::{Arch, Mask, Registers, Width};

use crate::{FileKind, Recording, SampleRow, provenance};

/// Each that is missing costs a search and a warning.
const BINARIES_ASKED: usize = 64;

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

    /// The recorded kernel's architecture. If the recording names none, its binaries are asked.
    pub fn arch(&self) -> Option<Arch> {
        *self.arch.get_or_init(|| {
            provenance::declared_arch(self.data()).or_else(|| self.arch_of_binaries())
        })
    }

    fn arch_of_binaries(&self) -> Option<Arch> {
        let files = self.timeline().files().iter();
        let programs = files.filter(|file| file.kind() == FileKind::User && file.is_executable());
        let arch = programs.take(BINARIES_ASKED).find_map(|file| self.binary(file).ok()?.arch())?;
        // A 32-bit program may have run on a 64-bit kernel, whose further registers then show.
        let is_wider = |event: &Event| {
            (event.attr.sample_regs_user | event.attr.sample_regs_intr) & !arch.accepted_mask().0
                != 0
        };
        let wider = Arch::ALL.iter().copied().find(|wider| wider.compat() == Some(arch));
        Some(wider.filter(|_| self.data().events().iter().any(is_wider)).unwrap_or(arch))
    }
}
