//! CoreSight recordings told one happening at a time.

use hwtrace::data::TracerKind;
use hwtrace::etm::flow::BranchKind;
use hwtrace::etm::{Address, Context, Encoder, Exception, Packet};
use hwtrace::{Filter, GapReason, Row, Time};
use hwtrace_testkit::elf::{ElfBuilder, Machine};
use hwtrace_testkit::etm::{BARRIER, Hardware, Options, RAW, ThreadId, frames};
use hwtrace_testkit::{Program, Setup, Story, Task};

use crate::etm::assert_cuts_change_nothing;
use crate::support::*;

const MAIN: u64 = 0x40_1000;

fn hardware(timestamps: bool) -> Hardware {
    let options = Options { thread_id: ThreadId::ContextId, timestamps, ..Options::default() };
    Hardware { cpus: 2, ..Hardware::new(options) }
}

/// `nop; b.ne main; svc #0`, in a binary of this name.
fn looper(name: &str) -> Program {
    let code = [0xd503_201fu32, 0x54ff_ffe1, 0xd400_0001].map(u32::to_le_bytes).concat();
    Program::from_elf(
        &format!("/bin/{name}"),
        0,
        ElfBuilder::new(Machine::Aarch64).code(name, &code),
    )
}

fn story(hardware: Hardware) -> Story {
    let mut story = Story::new(Setup::etm(hardware));
    for (task, name) in [(SERVER, "server"), (CLIENT, "client")] {
        story.name(task, name).map(task, &looper(name));
    }
    story
}

fn context(task: Task) -> Context {
    let mut context = Context::new(0, true);
    context.context_id = Some(task.tid.0);
    context
}

/// A sync in this context, and then these packets.
fn trace(context: Context, packets: &[Packet]) -> Vec<u8> {
    let start = Packet::Address(Address::new(MAIN, false), Some(context));
    let sync = [Packet::Async, Packet::TraceInfo(Default::default()), Packet::TraceOn, start];
    let (mut encoder, mut trace) = (Encoder::new(hardware(false).options.config()), Vec::new());
    sync.iter().chain(packets).for_each(|&packet| encoder.encode(packet, &mut trace));
    trace
}

/// A start, one lap and a system call. A time of 0 gives no timestamp.
fn lap(task: Task, time: u64) -> Vec<u8> {
    let value = Setup::default().conversion.counter(Time(time)).0;
    let packets = [
        Packet::Atoms([true, false].into_iter().collect()),
        Packet::Exception(Exception::new(Exception::CALL)),
        Packet::Address(Address::new(MAIN + 12, false), None),
        if time > 0 { Packet::Timestamp { value, cycles: None } } else { Packet::Ignore },
    ];
    trace(context(task), &packets)
}

fn framed(cpu: u32, trace: &[u8]) -> Vec<u8> {
    frames(hardware(false).trace_id(cpu), trace)
}

/// Each branch's kind and each gap's reason.
fn kinds(story: Story) -> String {
    let recording = open(story.finish());
    assert_cuts_change_nothing(&recording, 1, ());
    let word = |row: Row| match row {
        Row::Gap(gap) => gap.reason().name(),
        _ => row.as_branch().unwrap().kind().name(),
    };
    Vec::from_iter(recording.rows().map(word))
        .join(" ")
        .replace("trace-start conditional syscall", "lap")
}

#[test]
fn tracers_that_are_not_decoded_give_gaps_that_name_them() {
    let with = |change: fn(&mut hwtrace::data::Tracer)| {
        let (mut info, mut story) = (hardware(false).info(), story(hardware(false)));
        change(&mut info.tracers[1]);
        story.aux_info(&info.to_aux_info()).at(100).trace(&framed(0, &lap(SERVER, 0))).drain(SOUND);
        let (trace, flags) = match info.tracers[1].expected_trace_id() {
            Some(_) => (framed(1, &lap(SERVER, 0)), SOUND),
            None => (lap(SERVER, 0), RAW),
        };
        story.on(1).at(200).trace(&trace).drain(flags);
        kinds(story)
    };
    assert_eq!(with(|_| {}), "lap lap");
    assert_eq!(with(|it| it.kind = TracerKind::ETM3), "lap etm3");
    assert_eq!(with(|it| it.parameters[0] |= 6), "lap data-trace");
    assert_eq!(with(|it| it.kind = TracerKind(0x6060_6060_6060_6060)), "lap unknown-tracer");
}

#[test]
fn trace_of_a_tracer_that_is_not_described_is_a_gap() {
    let mut raw = story(hardware(false));
    raw.on(1).at(100).trace(&lap(SERVER, 0)).drain(RAW);
    raw.on(5).at(200).trace(&lap(SERVER, 0)).drain(RAW);
    assert_eq!(kinds(raw), "lap unknown-tracer");
}

#[test]
fn a_barrier_an_overflow_and_a_cut_frame_are_each_one_gap() {
    let whole = framed(0, &lap(SERVER, 0));
    let overflowed = framed(0, &[lap(SERVER, 0), vec![0x00, 0x05]].concat());
    for (trace, expected) in [
        ([&whole[..], &BARRIER, &whole].concat(), "lap overwritten lap"),
        ([&BARRIER[..], &whole[16..]].concat(), "overwritten"),
        ([&overflowed[..], &whole].concat(), "lap overflow lap"),
        ([&whole[..], &whole[..9]].concat(), "lap cut-record"),
    ] {
        let mut story = story(hardware(false));
        story.at(100).trace(&trace).drain(SOUND);
        assert_eq!(kinds(story), expected);
    }
}

#[test]
fn a_capture_that_the_recorder_copied_in_parts_is_whole() {
    for (trace, flags) in [(lap(SERVER, 0), RAW), (framed(0, &lap(SERVER, 0)), SOUND)] {
        for first in 1..trace.len() {
            let mut story = story(hardware(false));
            story.at(100).trace(&trace).report(flags).copy(first).copy(usize::MAX);
            assert_eq!(kinds(story), "lap", "after {first} bytes");
        }
    }
}

#[test]
fn a_capture_that_never_reached_the_file_is_a_gap() {
    for (flags, expected) in
        [(RAW, "missing-trace"), (RAW | hwtrace::abi::AuxFlags::OVERWRITE, "overwritten")]
    {
        let is_snapshot = flags != RAW;
        let (mut story, lap) = (story(Hardware { is_snapshot, ..hardware(false) }), lap(SERVER, 0));
        story.at(100).trace(&lap).drain(flags).at(200).trace(&lap).report(flags).skip();
        story.at(300).trace(&lap).drain(flags);
        let kinds = kinds(story);
        assert!(
            [format!("lap {expected} lap"), format!("lap lap {expected}")].contains(&kinds),
            "{kinds}"
        );
    }
}

#[test]
fn a_thread_that_has_exited_by_the_end_of_its_capture_keeps_its_code() {
    let (mut story, child) = (story(hardware(false)), Task::process(30));
    story.at(100).fork(SERVER, WORKER).fork(CLIENT, child).at(200).exit(WORKER).exit(child);
    story.at(300).trace(&lap(WORKER, 0)).trace(&lap(child, 0)).drain(RAW);
    let recording = open(story.finish());
    assert_eq!(functions(&recording), ["?", "server", "server", "?", "client", "client"]);
    assert_eq!(threads(&recording)[2..4], ["10/11 server", "30/30 client"]);
}

#[test]
fn instructions_before_a_stop_are_not_given_to_the_next_thread() {
    let (mut story, not_taken) =
        (story(hardware(false)), Packet::Atoms([false].into_iter().collect()));
    story.at(100).trace(&trace(context(SERVER), &[not_taken])).trace(&lap(CLIENT, 0)).drain(RAW);
    let recording = open(story.finish());
    let rows = recording.rows().filter(|row| row.tid() == Some(CLIENT.tid));
    let counts = rows.map(|row| row.as_branch().map(|it| (it.kind(), it.instructions())).unwrap());
    let expected =
        [(BranchKind::TraceStart, 0), (BranchKind::Conditional, 2), (BranchKind::Syscall, 3)];
    assert_eq!(Vec::from_iter(counts), expected);
}

#[test]
fn the_secure_world_is_not_read_from_the_hosts_files() {
    let (mut story, mut secure) = (story(hardware(false)), context(SERVER));
    secure.is_non_secure = false;
    story.at(100).trace(&trace(secure, &[Packet::Atoms([true].into_iter().collect())])).drain(RAW);
    assert_eq!(gaps(&open(story.finish()))[0].0, GapReason::MissingCode);
}

#[test]
fn a_sink_that_is_seldom_emptied_is_not_dated_by_anothers_captures() {
    let mut story = story(hardware(true));
    for time in [200, 300, 400, 500] {
        story.on(1).at(time).trace(&framed(1, &lap(CLIENT, time - 10))).drain(SOUND);
    }
    let early = [&BARRIER[..], &framed(0, &lap(SERVER, 100))].concat();
    story.on(0).at(600).trace(&early).drain(SOUND);
    let recording = open(story.finish());
    let mut times = times(&recording);
    times.dedup();
    // The first row is the barrier's gap.
    assert_eq!(times, [None, Some(100), Some(190), Some(290), Some(390), Some(490)]);
    let query = recording.query().filter(Filter::new().time(Time(50)..Time(150)));
    assert_eq!(query.rows().filter_map(|row| row.as_branch()?.tid()).count(), 3);
}

#[test]
fn a_wild_timestamp_is_held_to_its_capture() {
    let mut story = story(hardware(true));
    story.at(1000).trace(&lap(SERVER, 900)).trace(&lap(SERVER, 1 << 50)).drain(RAW);
    story.at(2000).trace(&lap(SERVER, 5)).trace(&lap(SERVER, 1900)).drain(RAW);
    story.at(3000).trace(&lap(SERVER, 0)).drain(RAW);
    let mut times = times(&open(story.finish()));
    times.dedup();
    assert_eq!(times, [900, 1000, 1900, 2000].map(Some));
}
