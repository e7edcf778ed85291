//! A machine whose CPUs take turns at some processes, under Intel PT.

use std::collections::VecDeque;

use fastrand::Rng;
use hwtrace_abi::{AuxFlags, Body, Misc, SampleType, SwitchCpuWide, Tid};
use hwtrace_data::PtSwitches;
use hwtrace_pt::BranchKind;
use hwtrace_time::{Conversion, Counter, Time};

use super::{Executed, Execution, Op, Options, Program, Scope, Tracer};
use crate::{Recorded, Setup, Story, Task};

const FIRST_PID: u32 = 100;
const START: Time = Time(1_000_000_000);
const CHUNK_BYTES: usize = 256 << 10;

/// The processes run `/bin/even` and `/bin/odd`, which differ and lie at the same address.
#[derive(Clone, Debug)]
pub struct Simulation {
    /// Decides the programs and all that happens.
    pub seed: u64,
    /// What is traced.
    pub scope: Scope,
    /// How.
    pub options: Options,
    /// How many CPUs there are.
    pub cpus: u32,
    /// How many processes there are, which must be more.
    pub processes: u32,
    /// How many of the two programs they run.
    pub programs: usize,
    /// How many functions each program has.
    pub functions: usize,
    /// About how many instructions run in all.
    pub instructions: u64,
    /// The most that run in one turn.
    pub time_slice: u64,
    /// Whether to list the branches.
    pub lists_branches: bool,
}

impl Default for Simulation {
    fn default() -> Self {
        Self {
            seed: 1,
            scope: Scope::Tasks,
            options: Options { psb_bytes: 256, ..Options::default() },
            cpus: 2,
            processes: 3,
            programs: 2,
            functions: 24,
            instructions: 30_000,
            time_slice: 3_000,
            lists_branches: true,
        }
    }
}

/// What a row should say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    /// The thread.
    pub tid: Tid,
    /// The kind.
    pub kind: BranchKind,
    /// Its address.
    pub ip: Option<u64>,
    /// Its target.
    pub target: Option<u64>,
}

/// A [`Simulation`]'s recording, and the truth.
#[derive(Debug)]
pub struct Outcome {
    /// The recording.
    pub recorded: Recorded,
    /// Each CPU's branches in order, with their true times, if they were asked for.
    pub branches: Vec<Vec<(Time, Branch)>>,
    /// How many instructions were traced.
    pub instructions: u64,
}

/// A small recording of Intel PT.
pub fn demo() -> Recorded {
    Simulation::default().run().recorded
}

struct Thread<'p> {
    task: Task,
    execution: Execution<'p>,
    /// When it last left a CPU, and its own trace unit where it has one.
    ready: u64,
    tracer: Option<Tracer>,
}

struct Cpu<'p> {
    number: u32,
    thread: Thread<'p>,
    tracer: Tracer,
    uncopied: usize,
    branches: Vec<(Time, Branch)>,
}

struct Machine<'p> {
    simulation: &'p Simulation,
    story: Story,
    clock: Conversion,
    kernel: (&'p Program, crate::Program),
    waiting: VecDeque<Thread<'p>>,
    rng: Rng,
    instructions: u64,
}

impl Simulation {
    /// Runs it.
    pub fn run(&self) -> Outcome {
        let programs = [0, 1].map(|it| Program::with_functions(self.seed * 2 + it, self.functions));
        let binaries = [programs[0].binary("/bin/even"), programs[1].binary("/bin/odd")];
        let (kernel, setup) = (Program::kernel(), self.setup());
        let (clock, mut story) = (setup.conversion, Story::new(setup));
        let vmlinux = kernel.binary("/vmlinux");
        if self.scope == Scope::CpusAndKernel {
            story.map_kernel(&vmlinux);
        }
        let waiting = (0..self.processes).map(|index| {
            let (task, parity) = (Task::process(FIRST_PID + index), index as usize % self.programs);
            story.name(task, ["even", "odd"][parity]).map(task, &binaries[parity]);
            let (base, seed) = (binaries[parity].address("main"), self.seed + u64::from(index));
            let mut execution = programs[parity].start("main", base, seed);
            execution.repeat(self.options.repeats);
            let tracer = (self.scope == Scope::Threads).then(|| Tracer::new(self.options));
            Thread { task, execution, ready: clock.counter(START).0, tracer }
        });
        let (waiting, kernel, rng) =
            (waiting.collect(), (&kernel, vmlinux), Rng::with_seed(self.seed));
        let mut machine =
            Machine { simulation: self, story, clock, kernel, waiting, rng, instructions: 0 };

        let mut cpus: Vec<_> = (0..self.cpus).map(|number| machine.boot(number)).collect();
        while machine.instructions < self.instructions {
            let cpu = cpus.iter_mut().min_by_key(|cpu| cpu.tracer.now()).unwrap();
            machine.run_user(cpu);
            machine.switch(cpu);
        }
        for cpu in &mut cpus {
            machine.interrupt(cpu, None);
            machine.write_trace(cpu, true);
        }
        let branches = cpus.into_iter().map(|cpu| cpu.branches).collect();
        Outcome { recorded: machine.story.finish(), branches, instructions: machine.instructions }
    }

    fn setup(&self) -> Setup {
        let switches = match self.scope {
            Scope::Tasks => PtSwitches::PER_TASK,
            Scope::Threads => PtSwitches::NONE,
            Scope::Cpus | Scope::CpusAndKernel => PtSwitches::CPU_WIDE,
        };
        let target = (self.scope == Scope::Tasks).then_some(Task::process(FIRST_PID));
        let setup = Setup { target, ..Setup::pt(self.options, switches) };
        if self.scope == Scope::Threads { setup.without_fields(SampleType::CPU) } else { setup }
    }
}

impl<'p> Machine<'p> {
    fn boot(&mut self, number: u32) -> Cpu<'p> {
        let (thread, tracer) =
            (self.waiting.pop_front().unwrap(), Tracer::new(self.simulation.options));
        let mut cpu = Cpu { number, thread, tracer, uncopied: 0, branches: Vec::new() };
        self.power_on(&mut cpu, 0);
        self.enter_user(&mut cpu);
        cpu
    }

    fn power_on(&mut self, cpu: &mut Cpu<'p>, earliest: u64) {
        if let Some(own) = cpu.thread.tracer.take() {
            cpu.tracer = own;
        }
        let (task, now) = (cpu.thread.task, earliest.max(cpu.thread.ready) + 100);
        let time = self.clock.time(Counter(now));
        self.at(cpu).at(time.0).start_trace(task);
        cpu.tracer.power_on(now + 100);
    }

    fn run_user(&mut self, cpu: &mut Cpu<'p>) {
        for _ in 0..self.rng.u64(1..self.simulation.time_slice) {
            let step = cpu.thread.execution.step();
            if step.op != Op::Branch(BranchKind::Syscall) {
                self.retire(cpu, step);
            } else if self.simulation.scope == Scope::CpusAndKernel {
                self.retire(
                    cpu,
                    Executed { target: Some(self.kernel.1.address("syscall")), ..step },
                );
                self.run_kernel(cpu, "syscall");
            } else {
                self.retire(cpu, Executed { target: None, ..step });
                cpu.tracer.pass(self.rng.u64(100..700));
                self.enter_user(cpu);
            }
        }
    }

    fn switch(&mut self, cpu: &mut Cpu<'p>) {
        let scope = self.simulation.scope;
        if scope == Scope::CpusAndKernel {
            self.interrupt(cpu, Some(self.kernel.1.address("interrupt")));
            return self.run_kernel(cpu, "interrupt");
        }
        self.interrupt(cpu, None);
        cpu.tracer.pass(self.rng.u64(300..900));
        self.switch_out(cpu);
        cpu.tracer.pass(200);
        let previous = self.change_thread(cpu);
        if scope != Scope::Cpus {
            self.power_on(cpu, cpu.tracer.now());
        }
        cpu.tracer.pass(100);
        self.switch_in(cpu, previous);
        cpu.tracer.pass(self.rng.u64(100..700));
        self.enter_user(cpu);
    }

    fn run_kernel(&mut self, cpu: &mut Cpu<'p>, entry: &str) {
        let [base, out, switch, arrive] =
            ["_text", "switch_mm", "__switch_to", "sched_in"].map(|it| self.kernel.1.address(it));
        let (mut kernel, previous) =
            (self.kernel.0.start(entry, base, self.rng.u64(..)), cpu.thread.task);
        loop {
            let step = kernel.step();
            if let Op::Branch(BranchKind::Sysret | BranchKind::InterruptReturn) = step.op {
                return self
                    .retire(cpu, Executed { target: Some(cpu.thread.execution.ip()), ..step });
            }
            self.retire(cpu, step);
            match step.target.filter(|_| step.op == Op::Branch(BranchKind::Call)) {
                Some(callee) if callee == out => self.switch_out(cpu),
                Some(callee) if callee == switch => _ = self.change_thread(cpu),
                Some(callee) if callee == arrive => self.switch_in(cpu, previous),
                _ => {}
            }
        }
    }

    fn switch_out(&mut self, cpu: &mut Cpu<'p>) {
        // A thread cannot start here before it has left another CPU.
        if self.simulation.scope != Scope::Threads {
            cpu.tracer.pass(self.waiting[0].ready.saturating_sub(cpu.tracer.now()));
        }
        self.switch_record(cpu, Misc::SWITCH_OUT, self.waiting[0].task);
    }

    fn switch_in(&mut self, cpu: &mut Cpu<'p>, previous: Task) {
        self.switch_record(cpu, Misc::empty(), previous);
    }

    fn switch_record(&mut self, cpu: &Cpu<'p>, misc: Misc, Task { pid, tid }: Task) {
        let body = match self.simulation.scope {
            Scope::Threads => return,
            Scope::Tasks => Body::Switch,
            Scope::Cpus | Scope::CpusAndKernel => Body::SwitchCpuWide(SwitchCpuWide { pid, tid }),
        };
        self.at(cpu).record(cpu.thread.task, misc, body);
    }

    fn change_thread(&mut self, cpu: &mut Cpu<'p>) -> Task {
        let is_own = self.simulation.scope == Scope::Threads;
        self.write_trace(cpu, is_own);
        let mut previous = std::mem::replace(&mut cpu.thread, self.waiting.pop_front().unwrap());
        (previous.ready, previous.tracer) =
            (cpu.tracer.now() + 1000, is_own.then(|| cpu.tracer.clone()));
        let task = previous.task;
        self.waiting.push_back(previous);
        task
    }

    fn write_trace(&mut self, cpu: &mut Cpu<'p>, is_last: bool) {
        let trace = cpu.tracer.take();
        cpu.uncopied += trace.len();
        let story = self.at(cpu).trace(&trace).report(AuxFlags::empty());
        if is_last || cpu.uncopied >= CHUNK_BYTES {
            story.copy(usize::MAX);
            cpu.uncopied = 0;
        }
    }

    fn enter_user(&mut self, cpu: &mut Cpu<'p>) {
        let ip = cpu.thread.execution.ip();
        cpu.tracer.enable(ip);
        self.note(cpu, BranchKind::TraceStart, None, Some(ip));
    }

    fn interrupt(&mut self, cpu: &mut Cpu<'p>, handler: Option<u64>) {
        let ip = cpu.thread.execution.ip();
        cpu.tracer.interrupt(ip, handler);
        self.note(cpu, BranchKind::Interrupt, Some(ip), handler);
    }

    fn retire(&mut self, cpu: &mut Cpu<'p>, step: Executed) {
        self.instructions += 1;
        cpu.tracer.retire(&step);
        if let (Op::Branch(kind), true) = (step.op, step.is_taken) {
            self.note(cpu, kind, Some(step.ip), step.target);
        }
    }

    fn note(&self, cpu: &mut Cpu<'p>, kind: BranchKind, ip: Option<u64>, target: Option<u64>) {
        if self.simulation.lists_branches {
            let branch = Branch { tid: cpu.thread.task.tid, kind, ip, target };
            cpu.branches.push((self.clock.time(Counter(cpu.tracer.now())), branch));
        }
    }

    fn at(&mut self, cpu: &Cpu<'p>) -> &mut Story {
        self.story.at(self.clock.time(Counter(cpu.tracer.now())).0);
        match self.simulation.scope {
            Scope::Threads => self.story.following(cpu.thread.task),
            _ => self.story.on(cpu.number),
        }
    }
}
