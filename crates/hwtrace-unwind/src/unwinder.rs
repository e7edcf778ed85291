use alloc::vec::Vec;
use core::fmt;

use hwtrace_regs::{Arch, Registers};

use crate::{
    AddressSpace, Backtrace, ByteOrder, Code, End, Frame, abi::Abi, cache::Cache, memory::Stack,
    shortcut, walk,
};

/// Unwinds the samples of one machine. Make one for each thread, and keep it: it learns as it goes.
///
/// Its caches take about 1 MiB, however many processes and addresses it meets.
pub struct Unwinder {
    order: ByteOrder,
    /// Those met so far.
    abis: Vec<Abi>,
    cache: Cache,
    frames: Vec<Frame>,
}

impl Unwinder {
    /// An unwinder for stacks in this byte order.
    pub fn new(order: ByteOrder) -> Self {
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
        let end = self.quickly(registers, stack, space);
        let end = end.unwrap_or_else(|| self.generally(registers, stack, space));
        Backtrace { frames: &self.frames, end }
    }

    fn quickly(
        &mut self,
        registers: &Registers,
        bytes: &[u8],
        space: &dyn AddressSpace,
    ) -> Option<End> {
        let (abi, stack) = self.start(registers.task_arch(), registers.sp()?, bytes);
        shortcut::walk(registers, stack, space, &self.abis[abi], &mut self.cache, &mut self.frames)
    }

    #[inline(never)]
    fn generally(&mut self, registers: &Registers, bytes: &[u8], space: &dyn AddressSpace) -> End {
        // A 64-bit RISC-V kernel does not say that a task is 32-bit. Its code does.
        let stated = registers.task_arch();
        let arch = match registers.pc().and_then(|pc| space.code(pc)) {
            Some(Code::Module { module, .. }) if stated.compat() == Some(module.arch) => {
                module.arch
            }
            _ => stated,
        };
        let (abi, stack) = self.start(arch, registers.sp().unwrap_or_default(), bytes);
        walk::walk(registers, stack, space, &self.abis[abi], &mut self.cache, &mut self.frames)
    }

    /// Forgets the last walk, and gives the position of the next one's ABI, and its stack.
    #[inline]
    fn start<'a>(&mut self, arch: Arch, sp: u64, bytes: &'a [u8]) -> (usize, Stack<'a>) {
        self.frames.clear();
        let known = self.abis.iter().position(|abi| abi.arch == arch);
        let abi = known.unwrap_or_else(|| self.learn(arch));
        let width = arch.width();
        (abi, Stack { start: width.truncate(sp), bytes, order: self.order, width })
    }

    #[cold]
    fn learn(&mut self, arch: Arch) -> usize {
        self.abis.push(Abi::new(arch));
        self.abis.len() - 1
    }
}

impl fmt::Debug for Unwinder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unwinder").field("order", &self.order).finish_non_exhaustive()
    }
}
