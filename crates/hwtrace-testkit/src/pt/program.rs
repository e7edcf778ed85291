//! Programs of real x86-64 instructions.

use fastrand::Rng;
use hwtrace_pt::BranchKind;
use hwtrace_pt::flow::Image;

use super::{Options, Tracer};
use crate::elf::Machine;
use crate::listing::{Assembler, BASE, Executed, Execution, Listing, Op, Place};

const PLAIN: [&[u8]; 5] = [
    &[0x90],                         // nop
    &[0x31, 0xc0],                   // xor eax, eax
    &[0x48, 0x89, 0xd8],             // mov rax, rbx
    &[0x48, 0x8b, 0x45, 0xf8],       // mov rax, [rbp - 8]
    &[0x48, 0x05, 0x78, 0x56, 0, 0], // add rax, 0x5678
];

/// Functions of x86-64 code.
pub type Program = Listing<X86>;

#[derive(Clone, Copy, Debug, Default)]
pub struct X86;

impl Assembler for X86 {
    const KERNEL_BASE: u64 = 0xffff_ffff_8100_0000;
    const FILLER: u8 = 0xcc;

    fn machine(self) -> Machine {
        Machine::X86_64
    }

    fn plain(self, _: usize, rng: &mut Rng) -> Vec<u8> {
        rng.choice(PLAIN).unwrap().into()
    }

    fn branch(self, _: usize, kind: BranchKind) -> Vec<u8> {
        let bytes: &[u8] = match kind {
            BranchKind::Conditional => &[0x0f, 0x85, 0, 0, 0, 0],
            BranchKind::Jump => &[0xe9, 0, 0, 0, 0],
            BranchKind::Call => &[0xe8, 0, 0, 0, 0],
            BranchKind::IndirectJump => &[0xff, 0xe0],
            BranchKind::IndirectCall => &[0xff, 0xd0],
            BranchKind::Return => &[0xc3],
            BranchKind::Syscall => &[0x0f, 0x05],
            BranchKind::Sysret => &[0x48, 0x0f, 0x07],
            BranchKind::InterruptReturn => &[0x48, 0xcf],
            _ => panic!("no program has a {kind}"),
        };
        bytes.into()
    }

    fn aim(self, branch: &mut [u8], from: Place, to: Place) {
        let distance = to.offset as i32 - (from.offset + branch.len()) as i32;
        *branch.last_chunk_mut().unwrap() = distance.to_le_bytes();
    }

    fn instrument(program: &mut Program) {
        program.push(&[0xf3, 0x0f, 0xae, 0xe0], Op::PtWrite, Vec::new());
    }
}

impl Program {
    /// Traces this many instructions of `main` in user space, with the default options.
    pub fn run(&self, seed: u64, instructions: usize) -> Run<'_> {
        self.run_with(Options::default(), seed, instructions)
    }

    /// The same with any options. Interrupts come now and then.
    pub fn run_with(&self, options: Options, seed: u64, instructions: usize) -> Run<'_> {
        let (mut thread, mut tracer) = (self.start("main", BASE, seed), Tracer::new(options));
        let (mut executed, mut rng) = (Vec::new(), Rng::with_seed(seed));
        thread.repeat(options.repeats);
        let is_left_out = |thread: &Execution<'_>| options.filters && self.is_library(thread);
        tracer.power_on(1 << 40);
        tracer.enable(thread.ip());
        for _ in 0..instructions {
            if rng.u16(..700) == 0 {
                tracer.interrupt(thread.ip(), None);
                tracer.enable(thread.ip());
            }
            let step = thread.step();
            executed.push(step);
            if is_left_out(&thread) {
                tracer.leave_filter(&step);
                while is_left_out(&thread) {
                    thread.step();
                }
                tracer.pass(50);
                tracer.enter_filter(thread.ip());
            } else if step.op == Op::Branch(BranchKind::Syscall) {
                tracer.retire(&Executed { target: None, ..step });
                tracer.pass(500);
                tracer.enable(thread.ip());
            } else {
                tracer.retire(&step);
            }
        }
        tracer.interrupt(thread.ip(), None);
        Run { program: self, trace: tracer.take(), executed }
    }
}

/// The bare trace of a [`Program`], and what it ran.
#[derive(Clone, Debug)]
pub struct Run<'p> {
    program: &'p Program,
    trace: Vec<u8>,
    executed: Vec<Executed>,
}

impl Run<'_> {
    /// The packets.
    pub fn trace(&self) -> &[u8] {
        &self.trace
    }

    /// The code, and its address.
    pub fn code(&self) -> (u64, &[u8]) {
        (BASE, self.program.bytes())
    }

    /// The code, for a decoder.
    pub fn image(&self) -> Image<'_> {
        Image::new().add(BASE, self.program.bytes()).clone()
    }

    /// Every instruction that was traced, in order.
    pub fn executed(&self) -> &[Executed] {
        &self.executed
    }
}
