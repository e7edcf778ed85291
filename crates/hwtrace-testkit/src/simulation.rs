//! A busy machine, whose every record is known.

use hwtrace_abi::{AuxFlags, Cpu};
use hwtrace_spe::{DataSource, Events, Midr, PhysicalAddress, Record};
use hwtrace_time::{Conversion, Time};

use crate::{Program, Recorded, Setup, Story, Task, op};

/// The counter runs at 25 MHz. All times are whole ticks, so that they convert without rounding.
const TICK: u64 = 40;
const BOOT: u64 = 5_000_000_000;
const HEAP: u64 = 0xaaaa_f000_0000;

/// The path, bias and functions of each binary. Those of one kind share their addresses.
const BINARIES: [(&str, u64, [&str; 3]); 6] = [
    ("/bin/server", 0xaaaa_0000_0000, ["handle", "parse", "listen"]),
    ("/bin/indexer", 0xaaaa_0000_0000, ["merge", "tokenize", "flush"]),
    ("/bin/shell", 0xaaaa_0000_0000, ["expand", "prompt", "wait_job"]),
    ("/lib/libpack.so", 0xffff_0000_0000, ["pack", "unpack", "checksum"]),
    ("/lib/libcrypt.so", 0xffff_0000_0000, ["encrypt", "decrypt", "derive_key"]),
    ("[kernel.kallsyms]", 0x20_0000, ["copy_page", "schedule", "do_fault"]),
];
const PROGRAMS: std::ops::Range<usize> = 0..3;
const LIBRARIES: std::ops::Range<usize> = 3..5;
const KERNEL: usize = 5;

/// Each place that a load may be served from: its code, its least latency, and its events.
const SOURCES: [(u64, u16, Events); 4] = [
    (0, 4, Events::empty()),
    (8, 12, Events::L1D_REFILL),
    (9, 70, Events::L1D_REFILL.union(Events::LLC_ACCESS)),
    (14, 250, Events::L1D_REFILL.union(Events::LLC_ACCESS).union(Events::LLC_MISS)),
];

/// A small recording with no losses: 400 timed SPE records of two CPUs, some of them slow loads.
pub fn demo() -> Recorded {
    Simulation { cpus: 2, records: 400, ..Simulation::default() }.run().0
}

/// A machine whose threads switch, fork, exec, exit and map libraries over one another.
///
/// The same values always give the same recording, and it has no losses.
#[derive(Clone, Debug)]
pub struct Simulation {
    /// Decides every random choice.
    pub seed: u64,
    /// How many CPUs there are. There are two processes for each.
    pub cpus: u32,
    /// How many SPE records to write.
    pub records: usize,
    /// Whether records name their threads. If not, switch records do.
    pub context_packets: bool,
    /// The recorder's options. The simulation sets the conversion and the cores.
    pub setup: Setup,
}

/// What one SPE record of a [`Simulation`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Truth {
    /// When it was written. No two records share a time.
    pub time: Time,
    /// The CPU.
    pub cpu: Cpu,
    /// The thread.
    pub task: Task,
    /// The name that the thread had.
    pub comm: &'static str,
    /// The binary, as rows name it.
    pub dso: &'static str,
    /// The function.
    pub symbol: &'static str,
    /// The distance from the function's start.
    pub offset: u64,
    /// The record.
    pub record: Record,
}

impl Default for Simulation {
    fn default() -> Self {
        Self { seed: 1, cpus: 4, records: 5000, context_packets: false, setup: Setup::default() }
    }
}

impl Simulation {
    /// The recording, and the truth of its records in time order.
    pub fn run(&self) -> (Recorded, Vec<Truth>) {
        let mut machine = Machine::boot(self);
        let mut truths = Vec::with_capacity(self.records);
        while truths.len() < self.records {
            truths.extend(machine.step());
        }
        (machine.story.finish(), truths)
    }
}

#[derive(Clone, Copy)]
struct Process {
    program: usize,
    library: usize,
}

struct Machine {
    story: Story,
    random: SplitMix,
    context_packets: bool,
    now: u64,
    binaries: Vec<Program>,
    processes: Vec<Process>,
    /// The thread on each CPU.
    running: Vec<Task>,
    waiting: Vec<Task>,
}

/// Process `index` has this id. Those of even index have a second thread, with the next id.
fn first_thread(index: usize) -> Task {
    Task::process(1000 + 10 * index as u32)
}

fn process_of(task: Task) -> usize {
    (task.pid.0 as usize - 1000) / 10
}

fn is_alone(task: Task) -> bool {
    process_of(task) % 2 == 1
}

fn comm(program: usize) -> &'static str {
    BINARIES[program].0.trim_start_matches("/bin/")
}

impl Machine {
    fn boot(simulation: &Simulation) -> Self {
        let cpus = simulation.cpus as usize;
        let mut story = Story::new(Setup {
            conversion: Conversion::new(21, TICK << 21, BOOT).unwrap(),
            cores: vec![Midr::NEOVERSE_N1; cpus],
            ..simulation.setup.clone()
        });
        let build = |(index, (path, bias, functions)): (usize, (_, _, [_; 3]))| match index {
            KERNEL => Program::kernel(bias, &functions),
            _ => Program::new(path, bias, &functions),
        };
        let binaries: Vec<Program> = BINARIES.into_iter().enumerate().map(build).collect();
        story.map_kernel(&binaries[KERNEL]);

        let (mut processes, mut running) = (Vec::new(), Vec::new());
        for index in 0..2 * cpus {
            let (task, program) = (first_thread(index), index % PROGRAMS.len());
            story.map(task, &binaries[program]).map(task, &binaries[LIBRARIES.start]);
            let second = (!is_alone(task)).then(|| task.thread(task.tid.0 + 1));
            for thread in std::iter::once(task).chain(second) {
                story.name(thread, comm(program));
                running.push(thread);
            }
            processes.push(Process { program, library: LIBRARIES.start });
        }
        let (waiting, now) = (running.split_off(cpus), BOOT + 1000 * TICK);
        for (cpu, &task) in (0..).zip(&running) {
            story.at(now).on(cpu).start_trace(task);
        }
        let (random, context_packets) = (SplitMix(simulation.seed), simulation.context_packets);
        Self { story, random, context_packets, now, binaries, processes, running, waiting }
    }

    /// One thing happens on one CPU, which is most often a record.
    fn step(&mut self) -> Option<Truth> {
        self.now += TICK * self.random.among(1..4) as u64;
        let cpu = self.random.among(0..self.running.len());
        let task = self.running[cpu];
        self.story.at(self.now).on(cpu as u32);
        match self.random.among(0..1000) {
            0..20 => self.switch(cpu),
            20..23 => self.map_library(task),
            23..27 if is_alone(task) => self.exec(task),
            27..31 => self.fork(task),
            31..36 => _ = self.story.drain(AuxFlags::empty()),
            _ => return Some(self.sample(cpu)),
        }
        None
    }

    fn switch(&mut self, cpu: usize) {
        let next = self.random.among(0..self.waiting.len());
        if !self.context_packets {
            self.story.switch(self.running[cpu], self.waiting[next]);
        }
        std::mem::swap(&mut self.running[cpu], &mut self.waiting[next]);
    }

    fn map_library(&mut self, task: Task) {
        let library = self.random.among(LIBRARIES);
        self.processes[process_of(task)].library = library;
        self.story.map(task, &self.binaries[library]);
    }

    fn exec(&mut self, task: Task) {
        let program = self.random.among(PROGRAMS);
        self.processes[process_of(task)].program = program;
        self.story.exec(task, comm(program)).map(task, &self.binaries[program]);
        self.map_library(task);
    }

    /// A waiting process exits, and the child gets its id.
    fn fork(&mut self, parent: Task) {
        if let Some(&child) = self.waiting.iter().find(|&&task| is_alone(task)) {
            self.processes[process_of(child)] = self.processes[process_of(parent)];
            self.story.exit(child).fork(parent, child);
        }
    }

    fn sample(&mut self, cpu: usize) -> Truth {
        let task = self.running[cpu];
        let Process { program, library } = self.processes[process_of(task)];
        let binary = [program, program, library, KERNEL][self.random.among(0..4)];
        let (dso, _, functions) = BINARIES[binary];
        let symbol = functions[self.random.mostly_low(functions.len())];
        let (start, offset) = (self.binaries[binary].address(symbol), self.random.among(0..64));
        let offset = 4 * offset as u64;

        let mut record = self.operation(start + offset, start);
        if self.context_packets {
            record = record.with_context_el1(task.tid.0);
        }
        let record = self.story.stamp(record);
        self.story.spe(record);
        let (time, cpu) = (Time(self.now), Cpu(cpu as u32));
        Truth { time, cpu, task, comm: comm(program), dso, symbol, offset, record }
    }

    fn operation(&mut self, pc: u64, function: u64) -> Record {
        let address = HEAP + 8 * self.random.among(0..1 << 16) as u64;
        let access = |record: Record| {
            let physical = PhysicalAddress::new(address & 0xffff_ffff);
            record.with_physical_address(physical).with_translation_latency(1)
        };
        let (record, cycles, events) = match self.random.among(0..8) {
            0..3 => {
                let (code, cycles, misses) = SOURCES[self.random.mostly_low(SOURCES.len())];
                let load = access(op::load(pc, address)).with_data_source(DataSource(code));
                (load, cycles, misses | Events::L1D_ACCESS)
            }
            3 => (access(op::store(pc, address)), 3, Events::L1D_ACCESS),
            4 => (op::branch(pc, function), 2, Events::empty()),
            5 => (op::branch(pc, function), 14, Events::MISPREDICTED),
            _ => (op::other(pc), 2, Events::empty()),
        };
        let issue = self.random.among(0..16) as u16;
        let record = record.with_events(events | Events::RETIRED).with_issue_latency(issue);
        record.with_total_latency(issue + cycles)
    }
}

/// SplitMix64. A generator of our own cannot change under the tests that depend on it.
struct SplitMix(u64);

impl SplitMix {
    fn among(&mut self, range: std::ops::Range<usize>) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        range.start + ((mixed ^ mixed >> 31) % range.len() as u64) as usize
    }

    fn mostly_low(&mut self, end: usize) -> usize {
        self.among(0..end).min(self.among(0..end))
    }
}
