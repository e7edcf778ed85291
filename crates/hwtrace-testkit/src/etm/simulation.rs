//! A machine whose CPUs take turns at some processes, under CoreSight and Linux's perf.
//!
//! It runs in rounds, at the end of which all tracers are off. Only then does Linux empty a shared
//! sink, into the ring of the CPU that stopped last.

use fastrand::Rng;
use hwtrace_abi::{AuxFlags, Misc, SampleType, Tid};
use hwtrace_etm::flow::BranchKind;
use hwtrace_etm::{Address, FRAME_BYTES, Formatter};
use hwtrace_time::{Conversion, Counter, Time};

use super::assembler::Program;
use super::hardware::{BARRIER, Hardware, RAW, Sink};
use super::options::{Options, ThreadId};
use super::tracer::{Branch, Location, Tracer};
use crate::listing::{Executed, Execution, Op};
use crate::story::Scope;
use crate::{Recorded, Setup, Story, Task};

const FIRST_PID: u32 = 100;
const START: Time = Time(1_000_000_000);
const LATE_BASE: u64 = 0x55_0000_1000;
/// The size of a ring that overwrites itself, and the rounds from one snapshot to the next.
const SNAPSHOT_BYTES: usize = 1024;
const SNAPSHOT_ROUNDS: usize = 4;

/// The processes run `/usr/bin/even` and `/usr/bin/odd`, which differ and lie at the same address.
#[derive(Clone, Debug)]
pub struct Simulation {
    /// Decides the programs and all that happens.
    pub seed: u64,
    /// What is traced. Records of [`Scope::Threads`] have times only if the trace has.
    pub scope: Scope,
    /// How.
    pub hardware: Hardware,
    /// How many processes there are at first, which must be no fewer than the CPUs.
    pub processes: u32,
    /// Whether the first forks a child, which runs on for a while and then execs `/usr/bin/late`.
    pub forks: bool,
    /// Whether there are switch records.
    pub records_switches: bool,
    /// How many functions each program has.
    pub functions: usize,
    /// About how many instructions run in all.
    pub instructions: u64,
    /// The most that run in one turn.
    pub time_slice: u64,
    /// How many turns each CPU has in a round. With [`Scope::Threads`], one CPU has one.
    pub turns: usize,
    /// The size of a shared sink. Once it wraps, its oldest frames are lost.
    pub sink_bytes: usize,
}

impl Default for Simulation {
    fn default() -> Self {
        let (thread_id, sync_bytes) = (ThreadId::ContextId, 256);
        let options = Options { thread_id, timestamps: true, sync_bytes, ..Options::default() };
        Self {
            seed: 1,
            scope: Scope::Tasks,
            hardware: Hardware { cpus: 2, reports_ids: true, ..Hardware::new(options) },
            processes: 3,
            forks: false,
            records_switches: true,
            functions: 24,
            instructions: 30_000,
            time_slice: 2_000,
            turns: 2,
            sink_bytes: usize::MAX,
        }
    }
}

/// A [`Simulation`]'s recording, and the truth.
#[derive(Debug)]
pub struct Outcome {
    /// The recording.
    pub recorded: Recorded,
    /// Each CPU's branches in order, with their true times and threads, if they were asked for.
    pub branches: Vec<Vec<(Time, Tid, Branch)>>,
    /// How many instructions were traced.
    pub instructions: u64,
    /// `/usr/bin/even`, `/usr/bin/odd`, `/usr/bin/late` and the kernel. Even pids start in the first.
    pub binaries: [crate::Program; 4],
}

/// A small recording of ETMv4.
pub fn demo() -> Recorded {
    Simulation::default().run().recorded
}

#[derive(Clone)]
struct Thread<'p> {
    task: Task,
    execution: Execution<'p>,
    will_exec: bool,
}

struct Cpu {
    number: u32,
    tracer: Tracer,
    task: Task,
    has_reported: bool,
    /// What it has written into the shared sink in this round.
    trace: Vec<u8>,
}

struct Machine<'p> {
    simulation: &'p Simulation,
    programs: &'p [Program; 4],
    binaries: &'p [crate::Program; 4],
    story: Story,
    clock: Conversion,
    rng: Rng,
}

impl Simulation {
    /// Runs it.
    pub fn run(&self) -> Outcome {
        let [even, odd, late] =
            [0, 1, 2].map(|it| Program::with_functions(self.seed * 3 + it, self.functions));
        let kernel = Program::kernel();
        let binaries = [
            even.binary("/usr/bin/even"),
            odd.binary("/usr/bin/odd"),
            late.binary_at("/usr/bin/late", LATE_BASE),
            kernel.binary("/vmlinux"),
        ];
        let setup = self.setup();
        let mut machine = Machine {
            simulation: self,
            programs: &[even, odd, late, kernel],
            binaries: &binaries,
            clock: setup.conversion,
            story: Story::new(setup),
            rng: Rng::with_seed(self.seed),
        };
        let (mut threads, clock) = (machine.boot(), machine.clock);
        let mut cpus = Vec::from_iter((0..self.hardware.cpus).map(|number| {
            let tracer = Tracer::new(self.hardware.options, true, self.seed + u64::from(number));
            Cpu { number, tracer, task: Task::IDLE, has_reported: false, trace: Vec::new() }
        }));
        let (mut now, mut round, mut instructions) = (clock.counter(START).0, 0, 0);
        while instructions < self.instructions {
            if self.forks && round == 1 {
                threads.push(machine.fork(&threads, now));
            }
            round += 1;
            now = machine.round(&mut cpus, &mut threads, now + 500) + 500;
            instructions = cpus.iter().map(|cpu| cpu.tracer.instructions).sum();
            if !self.hardware.is_snapshot {
                machine.story.copy_newest(usize::MAX);
            } else if round % SNAPSHOT_ROUNDS == 0 || instructions >= self.instructions {
                machine.story.copy_newest(SNAPSHOT_BYTES);
            }
        }
        let timed = |(counter, tid, branch)| (clock.time(counter), tid, branch);
        let branches = cpus.into_iter().map(|cpu| cpu.tracer.branches.into_iter().map(timed));
        let branches = branches.map(Vec::from_iter).collect();
        Outcome { recorded: machine.story.finish(), branches, instructions, binaries }
    }

    fn setup(&self) -> Setup {
        let target = (self.scope == Scope::Tasks).then_some(Task::process(FIRST_PID));
        let setup = Setup { target, ..Setup::etm(self.hardware) };
        let is_timeless = self.scope == Scope::Threads && !self.hardware.options.timestamps;
        if is_timeless { setup.without_fields(SampleType::TIME) } else { setup }
    }
}

impl<'p> Machine<'p> {
    fn boot(&mut self) -> Vec<Thread<'p>> {
        if self.simulation.scope == Scope::CpusAndKernel {
            self.story.map_kernel(&self.binaries[3]);
        }
        let threads = (FIRST_PID..).take(self.simulation.processes as usize).map(|pid| {
            let (task, parity) = (Task::process(pid), pid as usize % 2);
            self.story.name(task, ["even", "odd"][parity]).map(task, &self.binaries[parity]);
            Thread { task, execution: self.start(parity), will_exec: false }
        });
        threads.collect()
    }

    fn start(&mut self, program: usize) -> Execution<'p> {
        let base = self.binaries[program].address("main");
        let mut execution = self.programs[program].start("main", base, self.rng.u64(..));
        execution.repeat(self.simulation.hardware.options.repeats);
        execution
    }

    fn fork(&mut self, threads: &[Thread<'p>], now: u64) -> Thread<'p> {
        let parent = threads.iter().find(|it| it.task == Task::process(FIRST_PID)).unwrap();
        let task = Task::process(FIRST_PID + self.simulation.processes);
        self.story.at(self.clock.time(Counter(now)).0).fork(parent.task, task);
        Thread { task, will_exec: true, ..parent.clone() }
    }

    /// Gives the time at which it ends. No thread runs on two CPUs in one round.
    fn round(&mut self, cpus: &mut [Cpu], threads: &mut [Thread<'p>], start: u64) -> u64 {
        let (mut cpus, mut turns) = (cpus, self.simulation.turns);
        if self.simulation.scope == Scope::Threads {
            let chosen = self.rng.usize(..cpus.len());
            (cpus, turns) = (&mut cpus[chosen..=chosen], 1);
        }
        threads.rotate_left(1);
        let count = cpus.len();
        for (index, cpu) in cpus.iter_mut().enumerate() {
            cpu.tracer.now = start + self.rng.u64(..300);
            let own = Vec::from_iter((index..threads.len()).step_by(count));
            for turn in 0..turns {
                self.turn(cpu, &mut threads[own[turn % own.len()]], turn == 0, turn + 1 == turns);
            }
        }
        let last = (0..count).max_by_key(|&index| cpus[index].tracer.now).unwrap();
        if self.simulation.hardware.sink == Sink::Shared {
            let frames = self.frames(cpus);
            self.drain(&cpus[last], &frames, AuxFlags::empty());
        }
        for cpu in cpus.iter_mut() {
            self.switch(cpu, Task::IDLE);
        }
        cpus[last].tracer.now
    }

    fn turn(&mut self, cpu: &mut Cpu, thread: &mut Thread<'p>, is_first: bool, is_last: bool) {
        let scope = self.simulation.scope;
        let (has_kernel, is_per_task) =
            (scope == Scope::CpusAndKernel, matches!(scope, Scope::Tasks | Scope::Threads));
        if is_first || !has_kernel {
            self.switch(cpu, thread.task);
            if is_first || is_per_task {
                self.power_on(cpu);
            }
            cpu.tracer.now += self.rng.u64(100..700);
            cpu.tracer.enter(user(thread));
        } else {
            self.run_kernel(cpu, "interrupt", None, thread);
        }
        self.run_user(cpu, thread);
        if std::mem::take(&mut thread.will_exec) {
            self.exec(cpu, thread);
            self.run_user(cpu, thread);
        }
        if is_last || !has_kernel {
            cpu.tracer.exception(None, None);
            cpu.tracer.now += self.rng.u64(300..900);
        }
        if is_last && !is_per_task {
            self.switch(cpu, Task::IDLE);
        }
        // Linux writes this record before it stops the thread's events.
        if scope == Scope::Tasks && self.simulation.records_switches {
            self.at(cpu).switch_out(cpu.task);
            cpu.tracer.now += 10;
        }
        if is_last || is_per_task {
            let trace = cpu.tracer.power_off();
            match self.simulation.hardware.sink {
                Sink::Shared => cpu.trace.extend(trace),
                Sink::Trbe => self.drain(cpu, &trace, RAW),
            }
        }
    }

    fn power_on(&mut self, cpu: &mut Cpu) {
        let hardware = &self.simulation.hardware;
        if hardware.reports_ids && !std::mem::replace(&mut cpu.has_reported, true) {
            self.at(cpu).record(cpu.task, Misc::empty(), hardware.hardware_id(cpu.number));
        }
        self.at(cpu).start_trace(cpu.task);
    }

    fn run_user(&mut self, cpu: &mut Cpu, thread: &mut Thread<'p>) {
        for _ in 0..self.rng.u64(1..self.simulation.time_slice) {
            let step = thread.execution.step();
            if step.op != Op::Branch(BranchKind::Syscall) {
                cpu.tracer.retire(&step, user(thread));
            } else if self.simulation.scope == Scope::CpusAndKernel {
                self.run_kernel(cpu, "syscall", Some(&step), thread);
            } else {
                cpu.tracer.exception(Some(&step), None);
                cpu.tracer.now += self.rng.u64(100..700);
                cpu.tracer.enter(user(thread));
            }
        }
    }

    /// The kernel's part in it is not traced.
    fn exec(&mut self, cpu: &mut Cpu, thread: &mut Thread<'p>) {
        let late = &self.binaries[2];
        cpu.tracer.exception(None, None);
        cpu.tracer.now += 500;
        self.at(cpu).exec(thread.task, "late").map(thread.task, late);
        cpu.tracer.now += 500;
        thread.execution = self.start(2);
        cpu.tracer.enter(user(thread));
    }

    /// Takes an exception, and returns to a thread. The ISB in `__switch_to` changes over to that.
    fn run_kernel(
        &mut self,
        cpu: &mut Cpu,
        entry: &str,
        call: Option<&Executed>,
        thread: &Thread<'p>,
    ) {
        let base = self.binaries[3].address("_text");
        let mut kernel = self.programs[3].start(entry, base, self.rng.u64(..));
        let location = |kernel: &Execution<'_>, Task { tid, .. }| {
            let address = Address::new(kernel.ip(), false);
            Location { address, is_kernel: true, tid }
        };
        cpu.tracer.exception(call, Some(location(&kernel, cpu.task)));
        loop {
            match kernel.step() {
                step if matches!(
                    step.op,
                    Op::Branch(BranchKind::Sysret | BranchKind::InterruptReturn)
                ) =>
                {
                    return cpu.tracer.retire(&step, user(thread));
                }
                step if step.op == Op::Barrier => {
                    cpu.tracer.retire(&step, location(&kernel, thread.task));
                    self.switch(cpu, thread.task);
                }
                step => cpu.tracer.retire(&step, location(&kernel, cpu.task)),
            }
        }
    }

    fn switch(&mut self, cpu: &mut Cpu, to: Task) {
        cpu.tracer.now += 10;
        let (from, simulation) = (std::mem::replace(&mut cpu.task, to), self.simulation);
        let story = self.at(cpu);
        match simulation.scope {
            _ if !simulation.records_switches => {}
            Scope::Tasks if to != Task::IDLE => _ = story.switch_in(to),
            Scope::Cpus | Scope::CpusAndKernel if from != to => _ = story.switch(from, to),
            _ => {}
        }
        cpu.tracer.now += 10;
    }

    /// What the shared sink holds: each CPU's bytes, a few at a time.
    fn frames(&mut self, cpus: &mut [Cpu]) -> Vec<u8> {
        let (mut formatter, mut frames) = (Formatter::new(), Vec::new());
        let mut sources = Vec::from_iter(cpus.iter().map(|cpu| (cpu.number, &cpu.trace[..])));
        while !sources.is_empty() {
            let index = self.rng.usize(..sources.len());
            let (cpu, rest) = &mut sources[index];
            let bytes = rest.split_off(..rest.len().min(self.rng.usize(1..64))).unwrap();
            formatter.write(self.simulation.hardware.trace_id(*cpu), bytes, &mut frames);
            sources.retain(|(_, rest)| !rest.is_empty());
        }
        formatter.flush(&mut frames);
        for cpu in cpus.iter_mut() {
            cpu.trace.clear();
        }
        if let lost @ 1.. = frames.len().saturating_sub(self.simulation.sink_bytes) {
            frames.splice(..lost + FRAME_BYTES, BARRIER);
        }
        frames
    }

    fn drain(&mut self, cpu: &Cpu, trace: &[u8], flags: AuxFlags) {
        let is_snapshot = self.simulation.hardware.is_snapshot;
        let flags = if is_snapshot { flags | AuxFlags::OVERWRITE } else { flags };
        self.at(cpu).trace(trace).report_in(cpu.task, flags);
    }

    fn at(&mut self, cpu: &Cpu) -> &mut Story {
        self.story.at(self.clock.time(Counter(cpu.tracer.now)).0);
        match self.simulation.scope {
            Scope::Threads => self.story.following_on(cpu.task, cpu.number),
            _ => self.story.on(cpu.number),
        }
    }
}

fn user(thread: &Thread<'_>) -> Location {
    let address = Address::new(thread.execution.ip(), false);
    Location { address, is_kernel: false, tid: thread.task.tid }
}
