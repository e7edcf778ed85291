//! A small recording of each kind, for tests that damage them and as a fuzzer's seeds.
//!
//! No two of them have different files at one path, so they can share a symfs.

use hwtrace_abi::{
    AuxFlags, AuxHardwareId, Body, BranchSampleType, BranchStack, Cpu, Endian, Misc, PmuType,
    Reader, RegisterAbi, Registers, SampleType, UserStack, Words,
};
use hwtrace_data::{CoreSightInfo, Tracer, TracerKind};
use hwtrace_spe::{DataSource, Events, Midr};

use crate::elf::{Cfi, CfiOp, ElfBuilder, Machine};
use crate::{Container, Program, Recorded, Setup, Story, Task, etm, op, pt};

const MAIN: Task = Task::process(10);
const WORKER: Task = MAIN.thread(11);
const ROUNDS: u64 = 4;

/// Every kind, and some in other forms, with a name for each.
pub fn all() -> Vec<(&'static str, Recorded)> {
    let pipe = Setup { container: Container::Pipe, endian: Endian::Big, ..Setup::default() };
    let killed = Setup { container: Container::Killed, ..Setup::default() };
    vec![
        ("spe", spe(Setup::default())),
        ("spe-pipe", spe(pipe)),
        ("spe-killed", spe(killed)),
        ("pt-kernel", pt(pt::Scope::CpusAndKernel)),
        ("pt-tasks", pt(pt::Scope::Tasks)),
        ("pt-threads", pt(pt::Scope::Threads)),
        ("dwarf-stacks", dwarf_stacks()),
        ("branch-stacks", branch_stacks()),
        ("coresight", coresight()),
        ("etm-frames", etm(etm::Sink::Shared)),
        ("etm-trbe", etm(etm::Sink::Trbe)),
    ]
}

/// Two threads that fight over a cache line, and a loss.
pub fn spe(setup: Setup) -> Recorded {
    let (mut story, app) = start(Setup { cores: vec![Midr::NEOVERSE_N1; 2], ..setup });
    let [main, parse] = ["main", "parse"].map(|name| app.address(name));
    for round in 0..ROUNDS {
        let (cpu, task, time) = turn(round);
        let load = op::load(parse + 0x14, 0x9000 + 8 * round).with_events(Events::L1D_REFILL);
        let branch = op::branch(main + 4, parse).with_events(Events::MISPREDICTED);
        story.on(cpu).at(time).switch(Task::IDLE, task);
        story.at(time + 10).spe(load.with_data_source(DataSource(9)).with_total_latency(90));
        story.at(time + 20).spe(op::store(parse, 0x9000 + 8 * round));
        story.at(time + 30).spe(branch.with_total_latency(9));
        story.drain(if round == 1 { AuxFlags::TRUNCATED } else { AuxFlags::empty() });
    }
    story.finish()
}

/// Some turns of three processes under Intel PT.
pub fn pt(scope: pt::Scope) -> Recorded {
    let options = pt::Options { psb_bytes: 60, ..pt::Options::default() };
    let usual = pt::Simulation { scope, options, ..pt::Simulation::default() };
    pt::Simulation { functions: 6, instructions: 500, time_slice: 200, ..usual }.run().recorded
}

/// Some turns of three processes under an ETMv4 with a shared sink, or under an ETE with TRBEs.
pub fn etm(sink: etm::Sink) -> Recorded {
    let (usual, is_ete) = (etm::Simulation::default(), sink == etm::Sink::Trbe);
    let options =
        etm::Options { is_ete, return_stack: is_ete, sync_bytes: 60, ..usual.hardware.options };
    let hardware = etm::Hardware { options, sink, reports_ids: is_ete, ..usual.hardware };
    let small = etm::Simulation { functions: 6, instructions: 600, time_slice: 200, ..usual };
    etm::Simulation { hardware, forks: true, turns: 1, ..small }.run().recorded
}

/// Copies of a stack, on which `main` has called `parse`.
pub fn dwarf_stacks() -> Recorded {
    const SP: u64 = 0x7fff_0000;
    let fields = SampleType::CALLCHAIN | SampleType::REGS_USER | SampleType::STACK_USER;
    let mut setup = Setup::without_trace().sampling("cycles", 100, fields);
    let attr = &mut setup.sampled[0].attr;
    (attr.sample_regs_user, attr.sample_stack_user) = (0xf << 29, 32);
    let (mut story, app) = start(setup);
    let (caller, ip) = (app.address("main") + 8, app.address("parse") + 0x14);
    for (cpu, task, time) in (0..ROUNDS).map(turn) {
        story.on(cpu).at(time).sample_with("cycles", task, ip, |sample| {
            let words = |values| Words::new(bytes(values), Endian::Little);
            sample.callchain = Some(words(&[-128i64 as u64, 0xffff_8000_8000_1000]));
            let registers = [SP, 0, SP, ip];
            sample.user_registers = Some(Registers::new(RegisterAbi::BITS_64, words(&registers)));
            sample.user_stack = Some(UserStack { bytes: bytes(&[0, caller, 0, 0]), valid: 32 });
        });
    }
    story.finish()
}

/// Samples that each list a call and its return.
pub fn branch_stacks() -> Recorded {
    let mut setup = Setup::without_trace().sampling("cycles", 100, SampleType::BRANCH_STACK);
    setup.sampled[0].attr.branch_sample_type = BranchSampleType::ANY;
    let (mut story, app) = start(setup);
    let [main, parse] = ["main", "parse"].map(|name| app.address(name));
    let stack = bytes(&[2, parse + 0x3c, main + 8, 2 | 3 << 4, main + 4, parse, 1 | 9 << 4]);
    let branches =
        BranchStack::parse(&mut Reader::new(stack, Endian::Little), BranchSampleType::ANY).unwrap();
    for (cpu, task, time) in (0..ROUNDS).map(turn) {
        story.on(cpu).at(time);
        story.sample_with("cycles", task, main + 8, |sample| sample.branches = Some(branches));
    }
    story.finish()
}

/// One CPU's trace in a sink's frames, and another's unformatted.
pub fn coresight() -> Recorded {
    const UNFORMATTED: AuxFlags = AuxFlags::from_bits_retain(0x100);
    let mut info = CoreSightInfo::new(PmuType::RAW);
    for (cpu, kind) in [(0, TracerKind::ETM4), (1, TracerKind::ETE)] {
        let id = (0x10 + 2 * cpu).into();
        let mut registers =
            vec![0, id, 0x2800_0ea1, 0x4100_f423, 0x2000_1088, 0, 0xcc, 0x4770_5a13];
        registers.truncate(kind.register_names().len());
        info.tracers.push(Tracer::new(Cpu(cpu), kind, registers));
    }
    let setup = Setup { target: Some(MAIN), ..Setup::without_trace() };
    let (mut story, _) = start(setup.sampling("cs_etm//", 1, SampleType::empty()));
    let id = Body::AuxHardwareId(AuxHardwareId { id: 1 << 56 | 0xa << 8 | 0x10 });
    story.aux_info(&info.to_aux_info()).record(MAIN, Misc::empty(), id);
    for (cpu, _, time) in (0..ROUNDS).map(turn) {
        story.on(cpu).at(time).trace(&FRAME).trace(&FRAME);
        story.drain(if cpu == 0 { AuxFlags::empty() } else { UNFORMATTED });
    }
    story.finish()
}

/// A CoreSight frame with bytes of the sources 0x10 and 0x12.
pub const FRAME: [u8; 16] = [0x21, 1, 2, 3, 4, 5, 0x25, 6, 8, 9, 1, 0, 0, 0, 0, 0b1010];

fn start(setup: Setup) -> (Story, Program) {
    let frame = [(4, CfiOp::CfaOffset(16)), (4, CfiOp::Offset(30, -8))];
    let cfi = Cfi::new(Machine::Aarch64)
        .function(0x1000..0x1040, [(0, CfiOp::Undefined(30))])
        .function(0x1040..0x1080, frame);
    let elf = (ElfBuilder::new(Machine::Aarch64).pie(true))
        .function("main", 0x40)
        .function("parse", 0x40)
        .line("parse", 0, "/src/app.c", 20)
        .inlined("parse", 0x10..0x20, "peek", "/src/app.c", 21)
        .section(".debug_frame", &cfi.debug_frame());
    let (mut story, app) = (Story::new(setup), Program::from_elf("/bin/app", 0x10_0000, elf));
    story.exec(MAIN, "app").map(MAIN, &app).fork(MAIN, WORKER);
    (story, app)
}

/// The CPU, the thread and the time of a round.
fn turn(round: u64) -> (u32, Task, u64) {
    (round as u32 % 2, [MAIN, WORKER][round as usize % 2], 1000 * (round + 1))
}

fn bytes(words: &[u64]) -> &'static [u8] {
    Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes())).leak()
}
