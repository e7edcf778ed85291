//! A thread of x86-64 code under Intel PT, whose indirect branches go wherever they are told.

use std::num::NonZeroUsize;

use hwtrace::data::PtSwitches;
use hwtrace::pt::BranchKind;
use hwtrace::{Counter, Finder, Query, Recording, Time};
use hwtrace_analysis::calls::CallTree;
use hwtrace_testkit::elf::{ElfBuilder, Machine};
use hwtrace_testkit::pt::{Executed, Op, Options, Tracer};
use hwtrace_testkit::{OnDisk, Program, Recorded, Setup, Story, Task};

const TASK: Task = Task::process(10);

/// A function, and the index of one of its instructions.
type Place = (&'static str, usize);
pub(crate) type Code = &'static [(&'static str, &'static [Instruction])];

#[derive(Clone, Copy)]
pub(crate) enum Instruction {
    Call(&'static str),
    CallTo(&'static str, usize),
    JumpTo(&'static str, usize),
    IndirectJump,
    Return,
    Syscall,
    Plain(&'static [u8]),
}

impl Instruction {
    fn parts(self) -> (&'static [u8], Op, Option<Place>) {
        let branch = Op::Branch;
        match self {
            Self::Call(function) => Self::CallTo(function, 0).parts(),
            Self::CallTo(to, at) => (&[0xe8, 0, 0, 0, 0], branch(BranchKind::Call), Some((to, at))),
            Self::JumpTo(to, at) => (&[0xe9, 0, 0, 0, 0], branch(BranchKind::Jump), Some((to, at))),
            Self::IndirectJump => (&[0xff, 0xe0], branch(BranchKind::IndirectJump), None),
            Self::Return => (&[0xc3], branch(BranchKind::Return), None),
            Self::Syscall => (&[0x0f, 0x05], branch(BranchKind::Syscall), None),
            Self::Plain(bytes) => (bytes, Op::Plain, None),
        }
    }
}

fn instructions(code: Code, function: &str) -> &'static [Instruction] {
    code.iter().find(|it| it.0 == function).unwrap().1
}

fn address(code: Code, app: &Program, (function, index): Place) -> u64 {
    let before = instructions(code, function)[..index].iter();
    app.address(function) + before.map(|it| it.parts().0.len() as u64).sum::<u64>()
}

/// Direct branches are aimed by the addresses of an earlier build.
fn assemble(code: Code, earlier: Option<&Program>) -> Program {
    let elf = code.iter().fold(ElfBuilder::new(Machine::X86_64), |elf, &(name, instructions)| {
        let mut bytes = Vec::new();
        for (index, instruction) in instructions.iter().enumerate() {
            let (own, _, target) = instruction.parts();
            bytes.extend(own);
            if let Some((app, target)) = earlier.zip(target) {
                let [to, end] = [target, (name, index + 1)].map(|it| address(code, app, it));
                *bytes.last_chunk_mut().unwrap() = (to.wrapping_sub(end) as u32).to_le_bytes();
            }
        }
        elf.code(name, &bytes)
    });
    Program::from_elf("/bin/app", 0, elf)
}

pub(crate) struct Walk {
    code: Code,
    app: Program,
    setup: Setup,
    tracer: Tracer,
    story: Story,
    place: Place,
}

impl Walk {
    pub(crate) fn from(code: Code, function: &'static str, index: usize) -> Self {
        let options = Options { compresses_returns: false, cyc: true, ..Options::default() };
        let setup = Setup::pt(options, PtSwitches::PER_TASK);
        let (app, mut tracer) = (assemble(code, Some(&assemble(code, None))), Tracer::new(options));
        tracer.power_on(setup.conversion.counter(Time(2000)).0);
        let mut story = Story::new(setup.clone());
        story.name(TASK, "app").map(TASK, &app).at(1000).start_trace(TASK);
        Self { code, app, setup, tracer, story, place: (function, index) }.resume(function, index)
    }

    pub(crate) fn now(&self) -> Time {
        self.setup.conversion.time(Counter(self.tracer.now()))
    }

    /// Runs up to and with the next branch whose target the code does not give.
    fn run(mut self, to: Option<Place>) -> Self {
        loop {
            let ((function, index), address) = (self.place, |it| address(self.code, &self.app, it));
            let (_, op, direct) = instructions(self.code, function)[index].parts();
            let next = (function, index + 1);
            let (target, is_taken) =
                if op == Op::Plain { (Some(next), false) } else { (direct.or(to), true) };
            let (ip, end) = (address(self.place), address(next));
            self.tracer.retire(&Executed { ip, end, op, target: target.map(address), is_taken });
            self.place = target.unwrap_or(next);
            if is_taken && direct.is_none() {
                return self;
            }
        }
    }

    pub(crate) fn to(self, function: &'static str, index: usize) -> Self {
        self.run(Some((function, index)))
    }

    /// Runs to a system call, which keeps the CPU busy for `busy` ns and then sleeps for `asleep`.
    pub(crate) fn trap(self, busy: u64, asleep: u64) -> Self {
        let mut walk = self.run(None);
        walk.tracer.pass(busy);
        if asleep > 0 {
            let now = walk.now().0;
            walk.story.at(now).switch_out(TASK).at(now + asleep).switch_in(TASK);
            walk.tracer.pass(asleep + 100);
        }
        walk
    }

    pub(crate) fn resume(mut self, function: &'static str, index: usize) -> Self {
        self.place = (function, index);
        self.tracer.enable(address(self.code, &self.app, self.place));
        self
    }

    /// Ends at a system call.
    pub(crate) fn finish(self) -> Opened {
        let Self { mut tracer, mut story, .. } = self.run(None);
        story.at(1_000_000_000).trace(&tracer.take());
        open(story.finish())
    }
}

pub(crate) struct Opened(pub(crate) Recording<'static>, #[allow(dead_code)] pub(crate) OnDisk);

pub(crate) fn open(recorded: Recorded) -> Opened {
    let on_disk = recorded.write();
    let finder = Finder::new().symfs(on_disk.symfs());
    Opened(Recording::open(&on_disk).unwrap().with_finder(finder), on_disk)
}

/// The query on one thread, and in the smallest pieces on several.
pub(crate) fn both_ways<'r>(query: &Query<'r>) -> [Query<'r>; 2] {
    [(1, usize::MAX), (4, 1)].map(|(threads, rows)| {
        query.clone().threads(NonZeroUsize::new(threads).unwrap()).piece_rows(rows)
    })
}

/// Each stack with its weight, as `main;leaf 2`.
pub(crate) fn stacks(query: &Query<'_>) -> Vec<String> {
    let [one, many] = both_ways(query).map(|query| {
        let (tree, mut lines) = (CallTree::builder().build(&query), Vec::new());
        for root in tree.roots() {
            root.for_each_stack(|stack| {
                let names = Vec::from_iter(stack.iter().map(|it| it.label().name().unwrap_or("?")));
                lines.push(format!("{} {}", names.join(";"), stack[stack.len() - 1].weight()));
            });
        }
        lines
    });
    assert_eq!(one, many);
    one
}
