//! The recordings to race on.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use fastrand::Rng;
use hwtrace::abi::AuxFlags;
use hwtrace::spe::{DataSource, Events, Midr};
use hwtrace::{Finder, Recording};
use hwtrace_testkit::{Program, Recorded, Setup, Story, Task, etm, op, pt, typed};

use crate::Options;
use crate::race::Line;

const SPE_RECORDS: f64 = 4e6;
const ETM_INSTRUCTIONS: f64 = 100e6;
const SPE_FUNCTIONS: usize = 4000;
/// The input whose program has types.
pub(crate) const TYPED: &str = "SPE, typed";
/// A core may pad each record to this size.
const SPE_ALIGNMENT: usize = 64;

pub(crate) struct Input {
    pub(crate) name: String,
    pub(crate) file: PathBuf,
    symfs: Option<PathBuf>,
}

impl Input {
    pub(crate) fn given(file: &Path, symfs: Option<&Path>) -> Self {
        Self { name: file.display().to_string(), file: file.into(), symfs: symfs.map(Into::into) }
    }

    /// The same recording in another file.
    pub(crate) fn read_from(&self, file: &Path) -> Self {
        Self::given(file, self.symfs.as_deref())
    }

    pub(crate) fn open(&self) -> Result<Recording<'static>> {
        Ok(Recording::open(&self.file)?
            .with_finder(self.symfs.iter().fold(Finder::new(), Finder::symfs)))
    }

    /// Adds the options that name it, which are the same for hwtrace and for perf.
    pub(crate) fn add_to(&self, line: Line) -> Line {
        let symfs = self.symfs.iter().flat_map(|symfs| ["--symfs".as_ref(), symfs.as_os_str()]);
        line.words("-i").with([&self.file]).with(symfs)
    }

    pub(crate) fn binary(&self, path: &str) -> Option<PathBuf> {
        Some(self.symfs.as_deref().unwrap_or(Path::new("/")).join(path.strip_prefix('/')?))
    }
}

/// Makes the inputs that an earlier run has not left.
pub(crate) fn made(options: &Options) -> Result<Vec<Input>> {
    let Options { seed, scale, .. } = *options;
    let simulated = |name: &str, make: &dyn Fn() -> Recorded| -> Result<Input> {
        let folder = options
            .inputs
            .join(format!("{}-{seed}-{scale}", name.replace(", ", "-").replace(' ', "-")));
        let (file, symfs) = (folder.join("perf.data"), Some(folder.join("symfs")));
        if !file.exists() {
            eprintln!("simulating {name}");
            make().write_into(&folder);
        }
        Ok(Input { name: name.into(), file, symfs })
    };
    let usual = pt::Options { psb_bytes: 16 << 10, ..pt::Options::default() };
    let bare = pt::Options { compresses_returns: false, tsc: false, mtc: false, ..usual };
    let flow = |cpus, scope, options, instructions: f64| {
        let (instructions, functions, time_slice) =
            ((instructions * scale) as u64, 3000, 1_000_000);
        let shape = pt::Simulation { programs: 1, lists_branches: false, ..Default::default() };
        pt::Simulation { seed, scope, options, cpus, functions, instructions, time_slice, ..shape }
            .run()
            .recorded
    };
    let mut inputs = vec![
        simulated("SPE", &|| spe(seed, (SPE_RECORDS * scale) as usize))?,
        simulated("PT", &|| flow(2, pt::Scope::Tasks, usual, 200e6))?,
        simulated("PT, 1 CPU", &|| flow(1, pt::Scope::Tasks, usual, 200e6))?,
        simulated("PT, noretcomp", &|| flow(2, pt::Scope::Threads, bare, 118e6))?,
        etm_snapshot(options)?,
        simulated(TYPED, &|| typed_spe(seed, (SPE_RECORDS * scale) as usize))?,
    ];

    let hertz = (10_000.0 / scale.max(1.0)).ceil();
    // Real stacks come from recording a real program, which is the command itself. It is recorded
    // anew each time, since a new build would not match an old recording.
    let file = options.inputs.join(format!("stacks-{seed}-{scale}.data"));
    let record = Line::new(&options.hwtrace)
        .words(&format!("record -N -e cpu-clock:u -F {hertz} --call-graph dwarf -o"));
    let record = record.with([file.as_os_str(), "--".as_ref(), options.hwtrace.as_os_str()]);
    match inputs[1].add_to(record.words("script -j 1")).job()() {
        Ok(()) => {
            inputs.push(Input { name: "DWARF stacks".into(), file: file.clone(), symfs: None })
        }
        Err(why) => eprintln!("skipped DWARF stacks: {why}"),
    }
    _ = fs::remove_file(file.with_extension("data.old"));
    Ok(inputs)
}

/// One core runs a large program whose branches go by chance, so that nothing repeats.
fn etm_snapshot(&Options { seed, scale, ref inputs, .. }: &Options) -> Result<Input> {
    let folder = inputs.join(format!("ETM-{seed}-{scale}"));
    if !folder.join("snapshot.ini").exists() {
        eprintln!("simulating ETM");
        let shape =
            etm::Options { lists_branches: false, interrupt_period: 100_000, ..Default::default() };
        let program = etm::Program::with_functions(seed, 3000);
        let run = program.run_with(shape, seed, (ETM_INSTRUCTIONS * scale) as usize);
        let (address, code) = run.code();
        let registers = shape.registers(0x10).into_iter().map(|it| format!("{}={}\n", it.0, it.1));
        let core = "[device]\nname=cpu0\nclass=core\n[dump]\nfile=code.bin\naddress=";
        let tracer = "[device]\nname=etm\nclass=trace_source\ntype=ETM4\n[regs]\n";
        let trace = "[trace_buffers]\nbuffers=sink\n[sink]\nfile=trace.bin\n\
                     [source_buffers]\netm=sink\n[core_trace_sources]\ncpu0=etm\n";
        fs::create_dir_all(&folder)?;
        fs::write(folder.join("trace.bin"), run.frames())?;
        fs::write(folder.join("code.bin"), code)?;
        fs::write(folder.join("cpu.ini"), format!("{core}{address}"))?;
        fs::write(folder.join("etm.ini"), tracer.to_owned() + &String::from_iter(registers))?;
        fs::write(folder.join("trace.ini"), trace)?;
        fs::write(
            folder.join("snapshot.ini"),
            "[device_list]\na=cpu.ini\nb=etm.ini\n[trace]\nmetadata=trace.ini",
        )?;
    }
    Ok(Input { name: "ETM".into(), file: folder, symfs: None })
}

/// Four CPUs take turns at eight threads of a large program, in which a few functions are hot.
fn spe(seed: u64, records: usize) -> Recorded {
    let names: Vec<_> = (0..SPE_FUNCTIONS).map(|index| format!("function_{index}")).collect();
    let program = Program::new(
        "/bin/server",
        0xaaaa_0000_0000,
        &Vec::from_iter(names.iter().map(|it| &**it)),
    );
    let (code, process) = (program.address(&names[0]), Task::process(100));
    let mut story = Story::new(Setup { cpu_id: Some(Midr::NEOVERSE_N1), ..Setup::default() });
    story.map(process, &program);
    for tid in 100..108 {
        story.name(process.thread(tid), format!("worker-{tid}"));
    }
    let (mut rng, mut running, mut bytes) = (Rng::with_seed(seed), [Task::IDLE; 4], Vec::new());
    for index in 0..records {
        let cpu = if index < running.len() { index } else { rng.usize(..running.len()) };
        story.at(1_000_000_000 + 500 * index as u64).on(cpu as u32);
        if running[cpu] == Task::IDLE || rng.u32(..2000) == 0 {
            let next = process.thread(100 + cpu as u32 + 4 * u32::from(running[cpu].tid.0 < 104));
            story.switch(std::mem::replace(&mut running[cpu], next), next);
        }
        let mut place =
            || code + 4 * ((64.0 * SPE_FUNCTIONS as f64).powf(rng.f64().powi(2)) as u64 - 1);
        let (ip, target) = (place(), place());
        // Each instruction keeps to one of some thousand arrays, and mostly to its start.
        let data = 0xffff_0000_0000 + ((ip % 4093) << 20) + 8 * (1e5f64.powf(rng.f64()) as u64);
        let (source, latency) =
            rng.choice([(0, 4), (0, 4), (0, 5), (8, 12), (9, 70), (14, 250)]).unwrap();
        let missed = if source == 0 { Events::empty() } else { Events::L1D_REFILL };
        let (record, events) = match ip / 4 % 10 {
            0..4 => (
                op::load(ip, data).with_data_source(DataSource(source)),
                Events::L1D_ACCESS | missed,
            ),
            4 => (op::store(ip, data), Events::L1D_ACCESS),
            5 | 6 if rng.u8(..20) == 0 => (op::branch(ip, target), Events::MISPREDICTED),
            5 | 6 => (op::branch(ip, target), Events::empty()),
            _ => (op::other(ip), Events::empty()),
        };
        let record = record.with_events(Events::RETIRED | events).with_issue_latency(rng.u16(1..9));
        let record = record.with_total_latency(latency + rng.u16(9..30));
        bytes.clear();
        story.stamp(record.with_context_el1(running[cpu].tid.0)).encode(&mut bytes);
        story.trace(&[0; SPE_ALIGNMENT][bytes.len()..]).trace(&bytes);
        if index % 32_768 == 32_767 {
            (0..4).for_each(|cpu| _ = story.on(cpu).drain(AuxFlags::empty()));
        }
    }
    story.finish()
}

/// Loads by a program with types. A quarter are of a static array of 24 MB, and the rest of the heap.
fn typed_spe(seed: u64, records: usize) -> Recorded {
    const NODES: u64 = 1 << 20;
    let (program, process) = (typed(0xaaaa_0000_0000, SPE_FUNCTIONS, NODES), Task::process(100));
    let (code, nodes) = (program.address("walk0"), program.address("nodes"));
    let length = program.address("walk1") - code;
    let (mut story, mut rng) = (Story::default(), Rng::with_seed(seed));
    story.map(process, &program).switch_in(process);
    for index in 0..records {
        let function = (SPE_FUNCTIONS as f64).powf(rng.f64()) as u64 - 1;
        let start = if rng.u8(..4) == 0 { nodes } else { 0xffff_0000_0000 };
        let load =
            op::load(code + length * function + 4 * rng.u64(..3), start + 8 * rng.u64(..3 * NODES));
        let load = load.with_events(Events::RETIRED | Events::L1D_ACCESS);
        story.at(1_000_000_000 + 500 * index as u64).spe(load.with_total_latency(rng.u16(4..300)));
        if index % 32_768 == 32_767 {
            story.drain(AuxFlags::empty());
        }
    }
    story.finish()
}
