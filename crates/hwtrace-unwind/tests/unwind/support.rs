use hwtrace_regs::{Arch, Mask, Registers};
use hwtrace_testkit::elf::{Cfi, CfiOp, Machine};
use hwtrace_unwind::{ByteOrder, Code, End, Frame, Mappings, Module, ModuleBuilder, Unwinder};

/// The sampled stack pointer.
pub(crate) const SP: u64 = 0x7fff_0000;
/// Where each test puts the function that it is about. It has 256 bytes.
pub(crate) const SUBJECT: u64 = 0x1000;
/// A return address in a function whose 32-byte frame ends with its own return address.
pub(crate) const CALLER: u64 = 0x2010;
/// A return address in the outermost function.
pub(crate) const ROOT: u64 = 0x3010;
/// A return address in a function whose frame ends at its frame pointer, as `CALLER`'s ends.
pub(crate) const FP_CALLER: u64 = 0x4010;
/// An address in code that was made at run time.
pub(crate) const GENERATED: u64 = 0x10_0010;
pub(crate) const MISSING: u64 = 0x20_0010;
pub(crate) const MISSING_VDSO: u64 = 0x30_0010;

/// An architecture, with the DWARF numbers that its ABI gives.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub(crate) machine: Machine,
    pub(crate) arch: Arch,
    pub(crate) order: ByteOrder,
    pub(crate) sp: u16,
    pub(crate) fp: u16,
    pub(crate) ra: u16,
}

const fn target(machine: Machine, arch: Arch, order: ByteOrder, [sp, fp, ra]: [u16; 3]) -> Target {
    Target { machine, arch, order, sp, fp, ra }
}

pub(crate) const X86_64: Target =
    target(Machine::X86_64, Arch::X86_64, ByteOrder::Little, [7, 6, 16]);
pub(crate) const X86: Target = target(Machine::I386, Arch::X86, ByteOrder::Little, [4, 5, 8]);
pub(crate) const AARCH64: Target =
    target(Machine::Aarch64, Arch::Aarch64, ByteOrder::Little, [31, 29, 30]);
pub(crate) const ARM: Target = target(Machine::Arm, Arch::Arm, ByteOrder::Little, [13, 7, 14]);
pub(crate) const RISCV64: Target =
    target(Machine::Riscv64, Arch::Riscv64, ByteOrder::Little, [2, 8, 1]);
pub(crate) const S390X: Target = target(Machine::S390x, Arch::S390x, ByteOrder::Big, [15, 11, 14]);
pub(crate) const PPC: Target = target(Machine::Ppc, Arch::PowerPc, ByteOrder::Big, [1, 31, 65]);
pub(crate) const ALL: [Target; 7] = [X86_64, X86, AARCH64, ARM, RISCV64, S390X, PPC];

impl Target {
    pub(crate) fn word(self) -> i32 {
        self.arch.width().bytes().into()
    }

    /// How far the CFA lies above the caller's stack pointer.
    pub(crate) fn gap(self) -> i32 {
        if self.arch == Arch::S390x { 160 } else { 0 }
    }

    /// A frame that ends `size` bytes above a register, with the return address.
    pub(crate) fn frame(self, base: u16, size: i32) -> Vec<(u32, CfiOp)> {
        let saved = CfiOp::Offset(self.ra, -self.gap() - self.word());
        vec![(4, CfiOp::Cfa(base, size + self.gap())), (4, saved)]
    }

    /// Describes the functions of `CALLER`, `ROOT` and `FP_CALLER`.
    pub(crate) fn callers(self) -> Cfi {
        Cfi::new(self.machine)
            .function(0x2000..CALLER, self.frame(self.sp, 32))
            .function(0x3000..0x3100, [(0, CfiOp::Undefined(self.ra))])
            .function(0x4000..0x4100, self.frame(self.fp, 0))
    }

    pub(crate) fn builder(self) -> ModuleBuilder<'static> {
        Module::builder(self.arch, self.order)
    }

    pub(crate) fn described(self, ops: impl IntoIterator<Item = (u32, CfiOp)>) -> Module<'static> {
        let cfi = self.callers().function(SUBJECT..SUBJECT + 0x100, ops);
        self.builder().eh_frame(0x8000, cfi.eh_frame(0x8000)).build()
    }

    /// The callers, and a subject that has code but no table.
    pub(crate) fn with_code(self, code: &[u8]) -> ModuleBuilder<'static> {
        self.builder().debug_frame(self.callers().debug_frame()).segment(SUBJECT, code.to_vec())
    }

    pub(crate) fn sample(self, pc: u64) -> Sample {
        Sample {
            target: self,
            pc,
            registers: vec![(self.sp, SP), (self.fp, 0)],
            stack: vec![0; 1024],
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Sample {
    target: Target,
    pc: u64,
    /// By DWARF number. The last one counts.
    registers: Vec<(u16, u64)>,
    pub(crate) stack: Vec<u8>,
}

impl Sample {
    pub(crate) fn register(mut self, number: u16, value: u64) -> Self {
        self.registers.push((number, value));
        self
    }

    /// Stores a word this far above the sampled stack pointer.
    pub(crate) fn word(mut self, offset: i32, value: u64) -> Self {
        let slot = &mut self.stack[offset as usize..][..self.target.word() as usize];
        match slot.len() {
            4 => slot.copy_from_slice(&self.target.order.u32_bytes(value as u32)),
            _ => slot.copy_from_slice(&self.target.order.u64_bytes(value)),
        }
        self
    }

    /// Stores the return address of a frame that ends at this offset.
    pub(crate) fn returning(self, end: i32, address: u64) -> Self {
        let offset = end - self.target.word();
        self.word(offset, address)
    }

    /// Fills in `CALLER`'s frame, which starts at this offset.
    pub(crate) fn caller_at(self, offset: i32) -> Self {
        self.returning(offset + 32, ROOT)
    }

    pub(crate) fn registers(&self) -> Registers {
        let arch = self.target.arch;
        let value = |register: hwtrace_regs::Register| {
            let given = self.registers.iter().rfind(|it| Some(it.0) == register.dwarf());
            if register == arch.pc() { Some(self.pc) } else { given.map(|it| it.1) }
        };
        let mask: Mask = arch.registers().filter(|&it| value(it).is_some()).collect();
        Registers::new(arch, mask, arch.width(), arch.registers().filter_map(value))
    }

    pub(crate) fn frames(&self, module: &Module<'_>) -> (Vec<Frame>, End) {
        let mut unwinder = Unwinder::new(self.target.order);
        let backtrace = unwinder.unwind(&self.registers(), &self.stack, &process(module));
        (backtrace.frames().to_vec(), backtrace.end())
    }

    /// The addresses after the sampled one.
    pub(crate) fn callers(&self, module: &Module<'_>) -> (Vec<u64>, End) {
        let (frames, end) = self.frames(module);
        assert_eq!(frames[0].address(), self.pc);
        (frames[1..].iter().map(|frame| frame.address()).collect(), end)
    }
}

pub(crate) fn process<'m>(module: &'m Module<'m>) -> Mappings<'m> {
    Mappings::new(1)
        .with(0x1000..0x8000, Code::Module { module, bias: 0 })
        .with(0x10_0000..0x10_1000, Code::Generated)
        .with(0x20_0000..0x20_1000, Code::Missing)
        .with(0x30_0000..0x30_1000, Code::MissingVdso)
}

/// What most tests expect.
pub(crate) fn whole() -> (Vec<u64>, End) {
    (vec![CALLER, ROOT], End::Root)
}
