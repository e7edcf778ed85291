//! The bare trace of one thread in user space.

use fastrand::Rng;
use hwtrace_abi::AuxFlags;
use hwtrace_etm::Config;
use hwtrace_etm::flow::{BranchKind, Image};
use hwtrace_time::Counter;

use super::assembler::{Isa, Program};
use super::hardware::{Hardware, frames};
use super::options::Options;
use super::tracer::{Branch, Location, Tracer};
use crate::listing::{BASE, Execution, Op};
use crate::{Recorded, Setup, Story, Task};

const TASK: Task = Task::process(100);

impl Program {
    /// The code, for a decoder.
    pub fn image(&self) -> Image<'_> {
        Image::new().add(BASE, self.bytes()).clone()
    }

    /// Traces this many instructions of `main`, with the default options.
    pub fn run(&self, seed: u64, instructions: usize) -> Run<'_> {
        self.run_with(Options::default(), seed, instructions)
    }

    /// The same with any options.
    pub fn run_with(&self, options: Options, seed: u64, instructions: usize) -> Run<'_> {
        let (isa, mut rng) = (self.assembler, Rng::with_seed(seed));
        let mut tracer = Tracer::new(options, isa != Isa::Aarch32, seed);
        let mut thread = self.start("main", BASE, seed);
        let location = |it: &Execution<'_>| Location {
            address: isa.address(it),
            is_kernel: false,
            tid: TASK.tid,
        };
        thread.repeat(options.repeats);
        tracer.enter(location(&thread));
        for _ in 0..instructions {
            if rng.u32(..options.interrupt_period) == 0 {
                tracer.exception(None, None);
                tracer.enter(location(&thread));
            }
            let step = thread.step();
            if options.filters && self.is_library(&thread) {
                tracer.leave(&step, isa.address(&thread));
                while self.is_library(&thread) {
                    thread.step();
                }
                tracer.enter(location(&thread));
            } else if step.op == Op::Branch(BranchKind::Syscall) {
                tracer.exception(Some(&step), None);
                tracer.now += 500;
                tracer.enter(location(&thread));
            } else {
                tracer.retire(&step, location(&thread));
            }
            if step.op == Op::TransactionStart && rng.u8(..4) == 0 {
                tracer.abort();
            }
        }
        tracer.exception(None, None);
        let trace = tracer.power_off();
        let (counters, branches) = tracer.branches.into_iter().map(|it| (it.0, it.2)).unzip();
        Run { program: self, options, trace, branches, counters, end: Counter(tracer.now) }
    }
}

/// The bare trace of a [`Program`], and what it ran. The thread is 100.
#[derive(Clone, Debug)]
pub struct Run<'p> {
    program: &'p Program,
    options: Options,
    trace: Vec<u8>,
    branches: Vec<Branch>,
    counters: Vec<Counter>,
    end: Counter,
}

impl Run<'_> {
    /// The packets.
    pub fn trace(&self) -> &[u8] {
        &self.trace
    }

    /// The same in frames, with the trace id 0x10.
    pub fn frames(&self) -> Vec<u8> {
        frames(Hardware::new(self.options).trace_id(0), &self.trace)
    }

    /// What a decoder must be told.
    pub fn config(&self) -> Config {
        self.options.config()
    }

    /// The code, and its address.
    pub fn code(&self) -> (u64, &[u8]) {
        (BASE, self.program.bytes())
    }

    /// Every branch that was taken, in order.
    pub fn branches(&self) -> &[Branch] {
        &self.branches
    }

    /// The time of each.
    pub fn counters(&self) -> &[Counter] {
        &self.counters
    }

    /// The files of an OpenCSD snapshot of it, by their names.
    pub fn snapshot(&self) -> [(&'static str, Vec<u8>); 6] {
        let (kind, architecture) =
            if self.options.is_ete { ("ETE", "ARM-AA64") } else { ("ETM4", "ARMv8-A") };
        let registers = self.options.registers(0x10).into_iter();
        let registers = String::from_iter(registers.map(|(name, it)| format!("{name}={it:#x}\n")));
        let main = "[snapshot]\nversion=1.0\n[device_list]\ndevice0=cpu.ini\ndevice1=etm.ini\n\
            [trace]\nmetadata=trace.ini\n";
        let trace = "[trace_buffers]\nbuffers=buffer0\n\
            [buffer0]\nname=ETR\nfile=trace.bin\nformat=coresight\n\
            [source_buffers]\nETM_0=ETR\n[core_trace_sources]\ncpu_0=ETM_0\n";
        let core = format!(
            "[device]\nname=cpu_0\nclass=core\ntype={architecture}\n[regs]\n\
            [dump0]\nfile=code.bin\naddress={BASE:#x}\n"
        );
        let tracer =
            format!("[device]\nname=ETM_0\nclass=trace_source\ntype={kind}\n[regs]\n{registers}");
        [
            ("snapshot.ini", main.into()),
            ("trace.ini", trace.into()),
            ("cpu.ini", core.into()),
            ("etm.ini", tracer.into()),
            ("trace.bin", self.frames()),
            // OpenCSD reads four bytes even of a T32 instruction that has two.
            ("code.bin", [self.program.bytes(), &[0; 2]].concat()),
        ]
    }

    /// Those frames as one capture of a recording, in which the program is `/bin/main`.
    pub fn recorded(&self) -> Recorded {
        self.recorded_with(&self.frames(), AuxFlags::empty())
    }

    /// The same with other bytes, such as damaged ones.
    pub fn recorded_with(&self, trace: &[u8], flags: AuxFlags) -> Recorded {
        let setup = Setup::etm(Hardware::new(self.options));
        let (end, mut story) = (setup.conversion.time(self.end), Story::new(setup));
        story.following_on(TASK, 0).name(TASK, "main").map(TASK, &self.program.binary("/bin/main"));
        story.at(1).start_trace(TASK).at(end.0 + 1).trace(trace).drain(flags);
        story.finish()
    }
}
