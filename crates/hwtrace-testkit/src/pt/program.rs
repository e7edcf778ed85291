//! Programs of real x86-64 instructions, whose branches go by chance or repeat.

use std::ops::Range;

use fastrand::Rng;
use hwtrace_pt::BranchKind;
use hwtrace_pt::flow::Image;

use super::{Options, Tracer};
use crate::elf::{ElfBuilder, Machine};

const BASE: u64 = 0x40_1000;
const KERNEL_BASE: u64 = 0xffff_ffff_8100_0000;
const ALIGNMENT: usize = 16;
/// One function in this many lies outside the address filter, if there is one.
const LIBRARY_SHARE: usize = 8;
/// How many paths through `main`'s loop a thread has, if it repeats them.
const PATHS: f64 = 256.0;
const PLAIN: [&[u8]; 5] = [
    &[0x90],                         // nop
    &[0x31, 0xc0],                   // xor eax, eax
    &[0x48, 0x89, 0xd8],             // mov rax, rbx
    &[0x48, 0x8b, 0x45, 0xf8],       // mov rax, [rbp - 8]
    &[0x48, 0x05, 0x78, 0x56, 0, 0], // add rax, 0x5678
];

/// What an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// Nothing that trace shows.
    Plain,
    /// PTWRITE.
    PtWrite,
    /// A branch.
    Branch(BranchKind),
}

#[derive(Clone, Debug)]
struct Instruction {
    bytes: Range<usize>,
    op: Op,
    /// Where it may go: indices of instructions or, for a call, of functions.
    targets: Vec<usize>,
    /// In how many of 256 cases a conditional branch is taken.
    bias: u8,
}

/// Functions that lie one after another.
#[derive(Clone, Debug, Default)]
pub struct Program {
    bytes: Vec<u8>,
    instructions: Vec<Instruction>,
    /// Each one's name and first instruction.
    functions: Vec<(String, usize)>,
}

impl Program {
    /// A small program.
    pub fn random(seed: u64) -> Self {
        Self::with_functions(seed, 24)
    }

    /// `main` calls `f1` and its like for ever. Each calls only later ones, so all return.
    pub fn with_functions(seed: u64, count: usize) -> Self {
        let (mut program, rng) = (Self::default(), &mut Rng::with_seed(seed));
        program.begin("main");
        program.branch(BranchKind::IndirectCall, (1..count).collect());
        program.branch(BranchKind::Jump, vec![0]);
        for index in 1..count {
            program.begin(&format!("f{index}"));
            for _ in 0..rng.usize(2..7) {
                program.statement(rng, index + 1..count, 2);
            }
            program.branch(BranchKind::Return, Vec::new());
        }
        program.link()
    }

    /// A kernel, which is entered at `syscall` and at `interrupt`. The latter switches threads.
    pub fn kernel() -> Self {
        let (mut program, rng) = (Self::default(), &mut Rng::with_seed(0));
        let leave = [
            ("syscall", BranchKind::Sysret, 2..3),
            ("interrupt", BranchKind::InterruptReturn, 2..7),
        ];
        let work = ["work", "sched_out", "switch_mm", "__switch_to", "sched_in"];
        for (name, last, callees) in
            leave.into_iter().chain(work.map(|it| (it, BranchKind::Return, 0..0)))
        {
            program.begin(name);
            callees.for_each(|callee| _ = program.branch(BranchKind::Call, vec![callee]));
            let top = program.instructions.len();
            program.plain(rng);
            let again = program.branch(BranchKind::Conditional, vec![top]);
            program.instructions[again].bias = 220;
            program.branch(last, Vec::new());
        }
        program.link()
    }

    /// It as a file. A kernel is `/vmlinux`, and all others are at one address.
    pub fn binary(&self, path: &str) -> crate::Program {
        self.binary_of(self.functions.len(), path)
    }

    /// The same without the functions that an [address filter](Options::filters) leaves out.
    pub fn filtered_binary(&self, path: &str) -> crate::Program {
        self.binary_of(self.functions_in_filter(), path)
    }

    fn functions_in_filter(&self) -> usize {
        self.functions.len() - self.functions.len() / LIBRARY_SHARE
    }

    fn binary_of(&self, functions: usize, path: &str) -> crate::Program {
        let base = if path == "/vmlinux" { KERNEL_BASE } else { BASE } - 0x1000;
        let mut elf = ElfBuilder::new(Machine::X86_64).base(base).label("_text");
        let starts = self.functions.iter().map(|&(_, first)| self.instructions[first].bytes.start);
        let ends = starts.clone().skip(1).chain([self.bytes.len()]);
        for ((name, _), (start, end)) in self.functions[..functions].iter().zip(starts.zip(ends)) {
            elf = elf.code(name, &self.bytes[start..end]);
        }
        crate::Program::from_elf(path, 0, elf)
    }

    /// A thread at the start of a function, with the program's first byte at `base`.
    pub fn start(&self, function: &str, base: u64, seed: u64) -> Execution<'_> {
        let (_, next) = *self.functions.iter().find(|(name, _)| name == function).unwrap();
        let rng = Rng::with_seed(seed);
        Execution { program: self, base, next, stack: Vec::new(), rng, paths: None }
    }

    /// Traces this many instructions of `main` in user space, with the default options.
    pub fn run(&self, seed: u64, instructions: usize) -> Run<'_> {
        self.run_with(Options::default(), seed, instructions)
    }

    /// The same with any options. Interrupts come now and then.
    pub fn run_with(&self, options: Options, seed: u64, instructions: usize) -> Run<'_> {
        let (mut thread, mut tracer) = (self.start("main", BASE, seed), Tracer::new(options));
        let (mut executed, mut rng) = (Vec::new(), Rng::with_seed(seed));
        thread.repeat(options.repeats);
        // A function calls only later ones, so these never call back.
        let library = self.functions.get(self.functions_in_filter()).filter(|_| options.filters);
        let library = library.map_or(usize::MAX, |&(_, first)| first);
        tracer.power_on(1 << 40);
        tracer.enable(thread.ip());
        for _ in 0..instructions {
            if rng.u16(..700) == 0 {
                tracer.interrupt(thread.ip(), None);
                tracer.enable(thread.ip());
            }
            let step = thread.step();
            executed.push(step);
            if thread.next >= library {
                tracer.leave_filter(&step);
                while thread.next >= library {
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

    fn statement(&mut self, rng: &mut Rng, callees: Range<usize>, depth: u32) {
        self.plain(rng);
        let callee = |rng: &mut Rng| rng.usize(callees.clone());
        let here = self.instructions.len();
        match rng.u8(..100) {
            0..40 if depth > 0 => {
                self.branch(BranchKind::Conditional, Vec::new());
                self.statement(rng, callees, depth - 1);
                self.instructions[here].targets = vec![self.instructions.len()];
                self.instructions[here].bias = rng.choice([3, 30, 128, 225, 252]).unwrap();
            }
            40..55 if depth > 0 => {
                self.statement(rng, if depth > 1 { 0..0 } else { callees }, depth - 1);
                let again = self.branch(BranchKind::Conditional, vec![here]);
                self.instructions[again].bias = if depth > 1 { rng.u8(128..240) } else { 100 };
            }
            55..60 if depth > 0 => {
                self.branch(BranchKind::IndirectJump, Vec::new());
                let cases = (0..rng.usize(2..6)).map(|_| {
                    let case = self.instructions.len();
                    self.plain(rng);
                    (case, self.branch(BranchKind::Jump, Vec::new()))
                });
                for (case, exit) in cases.collect::<Vec<_>>() {
                    self.instructions[here].targets.push(case);
                    self.instructions[exit].targets = vec![self.instructions.len()];
                }
            }
            60..72 if !callees.is_empty() => _ = self.branch(BranchKind::Call, vec![callee(rng)]),
            72..75 if !callees.is_empty() => {
                self.branch(BranchKind::IndirectCall, vec![callee(rng), callee(rng)]);
            }
            75..78 if depth == 2 => {
                self.branch(BranchKind::Conditional, vec![here + 2]);
                self.instructions[here].bias = 248;
                match rng.bool() {
                    true => self.branch(BranchKind::Syscall, Vec::new()),
                    false => self.push(&[0xf3, 0x0f, 0xae, 0xe0], Op::PtWrite, Vec::new()),
                };
            }
            _ => {}
        }
    }

    fn begin(&mut self, name: &str) {
        self.bytes.resize(self.bytes.len().next_multiple_of(ALIGNMENT), 0xcc);
        self.functions.push((name.into(), self.instructions.len()));
    }

    fn plain(&mut self, rng: &mut Rng) {
        for _ in 0..rng.usize(1..4) {
            self.push(rng.choice(PLAIN).unwrap(), Op::Plain, Vec::new());
        }
    }

    fn branch(&mut self, kind: BranchKind, targets: Vec<usize>) -> usize {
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
        self.push(bytes, Op::Branch(kind), targets)
    }

    fn push(&mut self, bytes: &[u8], op: Op, targets: Vec<usize>) -> usize {
        let start = self.bytes.len();
        self.bytes.extend(bytes);
        self.instructions.push(Instruction {
            bytes: start..self.bytes.len(),
            op,
            targets,
            bias: 0,
        });
        self.instructions.len() - 1
    }

    /// Turns all targets into instructions, and writes the direct ones into the code.
    fn link(mut self) -> Self {
        for index in 0..self.instructions.len() {
            let Instruction { op: Op::Branch(kind), targets, .. } = &mut self.instructions[index]
            else {
                continue;
            };
            if kind.is_call() {
                targets.iter_mut().for_each(|target| *target = self.functions[*target].1);
            }
            if matches!(kind, BranchKind::Conditional | BranchKind::Jump | BranchKind::Call) {
                let (target, end) = (targets[0], self.instructions[index].bytes.end);
                let distance = self.instructions[target].bytes.start as i32 - end as i32;
                self.bytes[end - 4..end].copy_from_slice(&distance.to_le_bytes());
            }
        }
        self
    }
}

/// One instruction that ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Executed {
    /// Its address.
    pub ip: u64,
    /// The address after it.
    pub end: u64,
    /// What it is.
    pub op: Op,
    /// Where control went, unless that is out of the trace.
    pub target: Option<u64>,
    /// Whether it branched.
    pub is_taken: bool,
}

/// A thread of a [`Program`]. It goes on after a system call as if that were any instruction.
#[derive(Clone, Debug)]
pub struct Execution<'p> {
    program: &'p Program,
    base: u64,
    next: usize,
    stack: Vec<usize>,
    rng: Rng,
    /// Picks each round's path, if paths repeat.
    paths: Option<Rng>,
}

impl Execution<'_> {
    /// Sets whether each round of `main` takes one of a few paths, of which some are hot.
    pub fn repeat(&mut self, repeats: bool) {
        self.paths = repeats.then(|| self.rng.clone());
    }

    /// The next instruction.
    pub fn ip(&self) -> u64 {
        self.base + self.program.instructions[self.next].bytes.start as u64
    }

    /// Runs it.
    pub fn step(&mut self) -> Executed {
        let Instruction { ref bytes, op, ref targets, bias } = self.program.instructions[self.next];
        let (ip, after) = (self.ip(), self.next + 1);
        if let (0, Some(paths)) = (self.next, &mut self.paths) {
            self.rng.seed(PATHS.powf(paths.f64()) as u64);
        }
        let is_taken = match op {
            Op::Branch(BranchKind::Conditional) => self.rng.u8(..) < bias,
            _ => matches!(op, Op::Branch(_)),
        };
        self.next = match op {
            Op::Branch(BranchKind::Return) => self.stack.pop().unwrap(),
            // Squaring makes the first targets the hot ones.
            _ if is_taken && !targets.is_empty() => {
                targets[(self.rng.f64().powi(2) * targets.len() as f64) as usize]
            }
            _ => after,
        };
        if matches!(op, Op::Branch(kind) if kind.is_call()) {
            self.stack.push(after);
        }
        Executed { ip, end: self.base + bytes.end as u64, op, target: Some(self.ip()), is_taken }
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
        (BASE, &self.program.bytes)
    }

    /// The code, for a decoder.
    pub fn image(&self) -> Image<'_> {
        Image::new().add(BASE, &self.program.bytes).clone()
    }

    /// Every instruction that was traced, in order.
    pub fn executed(&self) -> &[Executed] {
        &self.executed
    }
}
