//! What tells one call from another: something that is the same as it begins and as it returns.

use hwtrace_abi::{Attr, Sample, SampleType};
use hwtrace_regs::{Arch, Mask, Register};
use hwtrace_symbols::{Binary, Symbol};

use super::jumps::Obstacle;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Frame {
    /// The stack pointer. Go moves its stacks, so there it is the goroutine.
    pub(super) base: u64,
    /// The low half of the return address. The function that a tail call leads to has other
    /// callers too, whose calls must not end one that an exception left open.
    pub(super) caller: u32,
}

/// Where a function's samples have their [`Frame`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Convention {
    arch: Arch,
    base: Register,
    pub(super) is_go: bool,
}

impl Convention {
    pub(super) fn of(binary: &Binary, function: Symbol<'_>) -> Result<Self, Obstacle> {
        let arch = binary.arch().ok_or(Obstacle::Architecture)?;
        // The suffix came with Go's register ABI, which on x86-64 gave the goroutine a register.
        let has_register_abi = binary.symbol_named("runtime.goexit.abi0").is_some();
        let is_go = function.raw_name().contains('.')
            && (has_register_abi || binary.symbol_named("runtime.goexit").is_some());
        let base = match arch {
            _ if !is_go => Some(arch.sp()),
            Arch::X86_64 if has_register_abi => arch.register_by_dwarf(14),
            Arch::Aarch64 => arch.register_by_dwarf(28),
            Arch::Riscv64 => arch.register_by_dwarf(27),
            _ => None,
        };
        Ok(Self { arch, base: base.ok_or(Obstacle::Goroutine)?, is_go })
    }

    /// The registers to sample.
    fn mask(self) -> Mask {
        Mask(self.base.mask().0 | self.arch.return_address().map_or(0, |link| link.mask().0))
    }

    /// Asks for what [`frame`](Self::frame) needs in each sample.
    pub(super) fn apply(self, attr: &mut Attr) {
        attr.sample_type |= SampleType::REGS_USER;
        attr.sample_regs_user = self.mask().0;
        if self.arch.return_address().is_none() {
            attr.sample_type |= SampleType::STACK_USER;
            attr.sample_stack_user = 8;
        }
    }

    pub(super) fn frame(self, sample: &Sample<'_>) -> Option<Frame> {
        let value = |wanted| {
            let index = self.mask().registers(self.arch).position(|it| it == wanted)?;
            sample.user_registers.as_ref()?.values.get(index)
        };
        let caller = match self.arch.return_address() {
            Some(link) => value(link)? as u32,
            None => u32::from_le_bytes(*sample.user_stack.as_ref()?.valid_bytes().first_chunk()?),
        };
        Some(Frame { base: value(self.base)?, caller })
    }
}
