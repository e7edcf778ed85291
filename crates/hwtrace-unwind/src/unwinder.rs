use alloc::vec::Vec;
use core::fmt;

use hwtrace_regs::{Arch, Endian, Registers};

use crate::{
    AddressSpace, Backtrace, ChainFix, Code, Frame,
    abi::Abi,
    cache::Cache,
    fast,
    memory::Stack,
    walk::{self, Walk},
};

/// Unwinds the samples of one machine. Make one for each thread, and keep it: it learns as it goes.
///
/// Its caches take about 1 MiB, however many processes and addresses it meets.
pub struct Unwinder {
    order: Endian,
    /// Those met so far.
    abis: Vec<Abi>,
    cache: Cache,
    frames: Vec<Frame>,
}

impl Unwinder {
    /// An unwinder for stacks in this byte order.
    pub fn new(order: Endian) -> Self {
        Self { order, abis: Vec::new(), cache: Cache::new(), frames: Vec::new() }
    }

    /// Finds the calls that were in progress, given a copy of the stack from its pointer upward.
    ///
    /// The result does not depend on what was unwound before.
    pub fn unwind(
        &mut self,
        registers: &Registers,
        stack: &[u8],
        space: &dyn AddressSpace,
    ) -> Backtrace<'_> {
        let stated = registers.task_arch();
        let end = fast::walk(self.start(stated, registers, stack, space));
        let end = end.unwrap_or_else(|| {
            let arch = arch_of_code(registers, space).filter(|&arch| stated.compat() == Some(arch));
            walk::walk(self.start(arch.unwrap_or(stated), registers, stack, space))
        });
        Backtrace { frames: &self.frames, end }
    }

    /// Checks the start of a chain that Linux found by following a user task's frame pointers.
    ///
    /// `pc` and `second` are the chain's first two addresses. On Arm it passes over the caller of a
    /// function that has no frame record, such as a leaf, and the sampled `link` register makes up
    /// for that. On RISC-V it has that register second, even if it is stale. The function's tables
    /// or instructions decide, so there is no fix without its binary.
    pub fn check_chain(
        &mut self,
        arch: Arch,
        pc: u64,
        second: Option<u64>,
        link: Option<u64>,
        space: &dyn AddressSpace,
    ) -> Option<ChainFix> {
        if !matches!(arch, Arch::Aarch64 | Arch::Arm | Arch::Riscv32 | Arch::Riscv64) {
            return None;
        }
        let abi = self.abi(arch);
        let (abi, cache) = (&self.abis[abi], &mut self.cache);
        let known = cache.link(abi.sampled_address(pc), space, abi).clone();
        let masks = abi.address_masks(pc);
        let link = link.filter(|_| known.is_unrecorded);
        let caller = link.and_then(|link| cache.return_site(link, masks, space, abi));
        known.fix(arch, second.map(|it| abi.sampled_address(it)), caller.map(|site| site.address))
    }

    #[inline]
    fn abi(&mut self, arch: Arch) -> usize {
        let known = self.abis.iter().position(|abi| abi.arch == arch);
        known.unwrap_or_else(|| self.add_abi(arch))
    }

    #[inline]
    fn start<'a>(
        &'a mut self,
        arch: Arch,
        registers: &'a Registers,
        bytes: &'a [u8],
        space: &'a dyn AddressSpace,
    ) -> Walk<'a> {
        self.frames.clear();
        let abi = self.abi(arch);
        // Without a stack pointer no step is taken, so the start does not matter.
        let (width, sp) = (arch.width(), registers.sp().unwrap_or_default());
        let stack = Stack { start: width.truncate(sp), bytes, order: self.order, width };
        Walk {
            registers,
            stack,
            space,
            abi: &self.abis[abi],
            cache: &mut self.cache,
            frames: &mut self.frames,
        }
    }

    #[cold]
    fn add_abi(&mut self, arch: Arch) -> usize {
        self.abis.push(Abi::new(arch));
        self.abis.len() - 1
    }
}

/// A 64-bit RISC-V kernel does not say that a task is 32-bit. Its code does.
fn arch_of_code(registers: &Registers, space: &dyn AddressSpace) -> Option<Arch> {
    match space.code(registers.pc()?)? {
        Code::Module { module, .. } => Some(module.arch),
        _ => None,
    }
}

impl fmt::Debug for Unwinder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unwinder").field("order", &self.order).finish_non_exhaustive()
    }
}
