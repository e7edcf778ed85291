//! Made-up programs for any instruction set, whose branches go by chance or repeat.

use std::ops::Range;

use fastrand::Rng;
use hwtrace_pt::BranchKind;

use crate::elf::{ElfBuilder, Machine};

pub(crate) const BASE: u64 = 0x40_1000;
const ALIGNMENT: usize = 16;
/// One function in this many lies outside the address filter, if there is one.
const LIBRARY_SHARE: usize = 8;
/// How many paths through `main`'s loop a thread has, if it repeats them.
const PATHS: f64 = 256.0;
/// What an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// Nothing that trace shows.
    Plain,
    /// PTWRITE.
    PtWrite,
    /// ISB.
    Barrier,
    /// WFI.
    Wait,
    /// TSTART.
    TransactionStart,
    /// TCOMMIT.
    TransactionCommit,
    /// A branch.
    Branch(BranchKind),
}

/// Where an instruction lies.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub(crate) function: usize,
    pub(crate) offset: usize,
}

/// An architecture's encodings, which may depend on the number of the function.
pub trait Assembler: Copy + Default {
    const KERNEL_BASE: u64;
    /// What lies between functions.
    const FILLER: u8;

    fn machine(self) -> Machine;
    fn plain(self, function: usize, rng: &mut Rng) -> Vec<u8>;
    /// A branch with no target yet.
    fn branch(self, function: usize, kind: BranchKind) -> Vec<u8>;
    /// Gives a direct branch its target.
    fn aim(self, branch: &mut [u8], from: Place, to: Place);
    /// Appends one instruction that writes a value into the trace.
    fn instrument(program: &mut Listing<Self>);
    /// May append a statement of a kind that only this architecture has.
    fn special_case(_: &mut Listing<Self>, _: &mut Rng, _callees: Range<usize>) {}
    /// May append what makes a change of thread known to the tracer.
    fn change_context(_: &mut Listing<Self>) {}
}

#[derive(Clone, Debug)]
struct Instruction {
    bytes: Range<usize>,
    function: usize,
    op: Op,
    /// Where it may go: indices of instructions or, for a call, of functions.
    targets: Vec<usize>,
    /// In how many of 256 cases it is taken, if it is conditional.
    bias: Option<u8>,
}

/// Functions that lie one after another.
#[derive(Clone, Debug, Default)]
pub struct Listing<A> {
    pub(crate) assembler: A,
    bytes: Vec<u8>,
    instructions: Vec<Instruction>,
    /// Each one's name and first instruction.
    functions: Vec<(String, usize)>,
}

impl<A: Assembler> Listing<A> {
    /// A small program.
    pub fn random(seed: u64) -> Self {
        Self::with_functions(seed, 24)
    }

    /// `main` calls `f1` and its like for ever. Each calls only later ones, so all return.
    pub fn with_functions(seed: u64, count: usize) -> Self {
        Self::assemble(A::default(), seed, count)
    }

    /// The same in any of the architecture's instruction sets.
    pub fn assemble(assembler: A, seed: u64, count: usize) -> Self {
        let (mut program, rng) = (Self { assembler, ..Self::default() }, &mut Rng::with_seed(seed));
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
            if name == "__switch_to" {
                A::change_context(&mut program);
            }
            for callee in callees {
                program.branch(BranchKind::Call, vec![callee]);
            }
            let top = program.instructions.len();
            program.plain(rng);
            let again = program.branch(BranchKind::Conditional, vec![top]);
            program.set_bias(again, 220);
            program.branch(last, Vec::new());
        }
        program.link()
    }

    /// It as a file. A kernel is `/vmlinux`, and all others are at one address.
    pub fn binary(&self, path: &str) -> crate::Program {
        self.binary_at(path, if path == "/vmlinux" { A::KERNEL_BASE } else { BASE })
    }

    /// The same with its code at any page.
    pub fn binary_at(&self, path: &str, base: u64) -> crate::Program {
        self.binary_of(self.functions.len(), path, base)
    }

    /// The same without the functions that an address filter leaves out.
    pub fn filtered_binary(&self, path: &str) -> crate::Program {
        self.binary_of(self.functions_in_filter(), path, BASE)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Whether an address filter leaves out a thread's next instruction. Such code never calls back.
    pub(crate) fn is_library(&self, thread: &Execution<'_>) -> bool {
        thread.function() >= self.functions_in_filter()
    }

    fn functions_in_filter(&self) -> usize {
        self.functions.len() - self.functions.len() / LIBRARY_SHARE
    }

    fn binary_of(&self, functions: usize, path: &str, base: u64) -> crate::Program {
        let mut elf = ElfBuilder::new(self.assembler.machine()).base(base - 0x1000).label("_text");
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
        Execution {
            instructions: &self.instructions,
            base,
            next,
            stack: Vec::new(),
            rng,
            paths: None,
        }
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
                self.set_bias(here, rng.choice([3, 30, 128, 225, 252]).unwrap());
            }
            40..55 if depth > 0 => {
                self.statement(rng, if depth > 1 { 0..0 } else { callees }, depth - 1);
                let again = self.branch(BranchKind::Conditional, vec![here]);
                self.set_bias(again, if depth > 1 { rng.u8(128..240) } else { 100 });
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
                self.set_bias(here, 248);
                if rng.bool() {
                    self.branch(BranchKind::Syscall, Vec::new());
                } else {
                    A::instrument(self);
                }
            }
            78.. => A::special_case(self, rng, callees),
            _ => {}
        }
    }

    pub(crate) fn set_bias(&mut self, branch: usize, bias: u8) {
        self.instructions[branch].bias = Some(bias);
    }

    /// The number of the function that is being written.
    pub(crate) fn function(&self) -> usize {
        self.functions.len() - 1
    }

    fn begin(&mut self, name: &str) {
        self.bytes.resize(self.bytes.len().next_multiple_of(ALIGNMENT), A::FILLER);
        self.functions.push((name.into(), self.instructions.len()));
    }

    pub(crate) fn plain(&mut self, rng: &mut Rng) {
        for _ in 0..rng.usize(1..4) {
            self.push(&self.assembler.plain(self.function(), rng), Op::Plain, Vec::new());
        }
    }

    pub(crate) fn branch(&mut self, kind: BranchKind, targets: Vec<usize>) -> usize {
        self.push(&self.assembler.branch(self.function(), kind), Op::Branch(kind), targets)
    }

    pub(crate) fn push(&mut self, bytes: &[u8], op: Op, targets: Vec<usize>) -> usize {
        let start = self.bytes.len();
        self.bytes.extend(bytes);
        self.instructions.push(Instruction {
            bytes: start..self.bytes.len(),
            op,
            targets,
            function: self.function(),
            bias: None,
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
                for target in targets.iter_mut() {
                    *target = self.functions[*target].1;
                }
            }
            if matches!(kind, BranchKind::Conditional | BranchKind::Jump | BranchKind::Call) {
                let [from, to] = [index, targets[0]].map(|index| {
                    let Instruction { function, ref bytes, .. } = self.instructions[index];
                    Place { function, offset: bytes.start }
                });
                let branch = &mut self.bytes[self.instructions[index].bytes.clone()];
                self.assembler.aim(branch, from, to);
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

/// A thread of a program. It goes on after a system call as if that were any instruction.
#[derive(Clone, Debug)]
pub struct Execution<'p> {
    instructions: &'p [Instruction],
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
        self.base + self.instructions[self.next].bytes.start as u64
    }

    /// The number of its function.
    pub(crate) fn function(&self) -> usize {
        self.instructions[self.next].function
    }

    /// Runs it.
    pub fn step(&mut self) -> Executed {
        let Instruction { ref bytes, op, ref targets, bias, .. } = self.instructions[self.next];
        let (ip, after) = (self.ip(), self.next + 1);
        if let (0, Some(paths)) = (self.next, &mut self.paths) {
            self.rng.seed(PATHS.powf(paths.f64()) as u64);
        }
        let is_taken = bias.map_or(matches!(op, Op::Branch(_)), |bias| self.rng.u8(..) < bias);
        self.next = match op {
            Op::Branch(BranchKind::Return) if is_taken => self.stack.pop().unwrap(),
            // Squaring makes the first targets the hot ones.
            _ if is_taken && !targets.is_empty() => {
                targets[(self.rng.f64().powi(2) * targets.len() as f64) as usize]
            }
            _ => after,
        };
        if is_taken && matches!(op, Op::Branch(kind) if kind.is_call()) {
            self.stack.push(after);
        }
        Executed { ip, end: self.base + bytes.end as u64, op, target: Some(self.ip()), is_taken }
    }
}
