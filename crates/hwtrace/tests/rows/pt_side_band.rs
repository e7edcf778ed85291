//! Intel PT beside mappings, losses and snapshots, one happening at a time.

use std::fs;

use hwtrace::abi::{AuxFlags, Body, Misc, SampleType, SwitchCpuWide};
use hwtrace::data::{AuxKind, BareTrace, PtSwitches};
use hwtrace::pt::Packet::{self, *};
use hwtrace::pt::{Ip, Payload};
use hwtrace::symbols::Binary;
use hwtrace::{Address, Counter, Finder, GapReason, Recording, Row, Timeless, Warning};
use hwtrace_testkit::elf::{ElfBuilder, Machine};
use hwtrace_testkit::pt::{self, Options};
use hwtrace_testkit::{Program, Setup, Story, Task};

use crate::support::{CLIENT, SERVER, SOUND, open};

pub(crate) const SYSCALL: [u8; 2] = [0x0f, 0x05];
pub(crate) const STOP: Packet = TipPgd(Ip::Suppressed);
/// The default setup's counter is this far ahead of its time.
pub(crate) const SKEW: u64 = 1_000_000;

/// A binary of one function.
pub(crate) fn binary(name: &str, bias: u64, code: &[&[u8]]) -> Program {
    let elf = ElfBuilder::new(Machine::X86_64).pie(true).code(name, &code.concat());
    Program::from_elf(&format!("/bin/{name}"), bias, elf)
}

pub(crate) fn setup(options: Options) -> Setup {
    Setup::pt(options, PtSwitches::NONE).without_fields(SampleType::CPU)
}

pub(crate) fn story(setup: Setup) -> Story {
    let mut story = Story::new(setup);
    story.following(SERVER).name(SERVER, "server");
    story
}

pub(crate) fn encode(packets: &[Packet]) -> Vec<u8> {
    let mut bytes = Vec::new();
    packets.iter().for_each(|packet| packet.encode(&mut bytes));
    bytes
}

pub(crate) fn psb(time: u64) -> Vec<u8> {
    encode(&[Psb, Tsc(SKEW + time), PsbEnd])
}

pub(crate) fn at(program: &Program, function: &str, offset: u64) -> Ip {
    Ip::Full(program.address(function) + offset)
}

/// Each row's kind and symbol, as in `trace-start syscall:main missing-code`.
pub(crate) fn outline(recording: &Recording<'_>) -> String {
    let word = |row: Row| {
        let kind = match row {
            Row::Branch(branch) => branch.kind().name(),
            Row::Gap(gap) => gap.reason().name(),
            _ => "other",
        };
        recording.symbol(row.ip()).map_or(kind.into(), |symbol| format!("{kind}:{}", symbol.name()))
    };
    recording.rows().map(word).collect::<Vec<String>>().join(" ")
}

/// A thread runs 1000 instructions, and maps `new` over `old` in a system call. Then it runs that.
fn remapping(options: Options, mapped_at: u64) -> crate::support::Opened {
    let main = binary("main", 0x10_0000, &[&[0x90; 999], &SYSCALL]);
    let [old, new] = ["old", "new"].map(|name| binary(name, 0x20_0000, &[&SYSCALL]));
    let mut story = story(setup(options));
    story.map(SERVER, &main).map(SERVER, &old).at(mapped_at).map(SERVER, &new);
    let start = if options.tsc { psb(5000) } else { encode(&[Psb, PsbEnd]) };
    let flow = [TipPge(at(&main, "main", 0)), STOP, TipPge(at(&new, "new", 0)), STOP];
    story.trace(&start).trace(&encode(&flow));
    open(story.finish())
}

#[test]
fn a_return_to_user_space_takes_the_estimate_and_so_sees_the_new_mapping() {
    // The only timing packet says 5000, so only the estimate can pass the mapping's time.
    let recording = remapping(Options::default(), 6500);
    assert_eq!(outline(&recording), "trace-start syscall:main trace-start syscall:new");
    let times: Vec<_> = recording.rows().map(|row| row.time().unwrap().0).collect();
    assert_eq!(times, [5000, 5000, 7000, 7000]);
    assert!(outline(&remapping(Options::default(), 7001)).ends_with("syscall:old"));
}

#[test]
fn so_does_a_return_from_a_traced_kernel() {
    let elf = ElfBuilder::new(Machine::X86_64).base(0xffff_ffff_8100_0000).label("_text");
    let code = [&[0x90; 999][..], &[0x48, 0x0f, 0x07]].concat();
    let kernel = Program::from_elf("/vmlinux", 0x20_0000, elf.code("mmap", &code));
    let new = binary("new", 0x20_0000, &[&SYSCALL]);
    let mut story = story(setup(Options::default()));
    story.map_kernel(&kernel).at(6500).map(SERVER, &new).trace(&psb(5000));
    story.trace(&encode(&[TipPge(at(&kernel, "mmap", 0)), Tip(at(&new, "new", 0)), STOP]));
    let recorded = story.finish();
    assert_eq!(outline(&open(recorded.clone())), "trace-start sysret:mmap syscall:new");

    // Without the kernel's code there is no estimate either.
    let recording = open(recorded.without_file("/vmlinux"));
    assert_eq!(outline(&recording), "trace-start missing-code trace-start missing-code");
}

#[test]
fn a_timeless_trace_has_the_last_mappings_and_a_warning() {
    let recording = remapping(Options { tsc: false, ..Options::default() }, 9_000_000);
    assert_eq!(outline(&recording), "trace-start syscall:main trace-start syscall:new");
    assert!(recording.rows().all(|row| row.time().is_none() && row.tid() == Some(SERVER.tid)));
    let warnings = recording.warnings();
    assert!(matches!(
        warnings[..],
        [Warning::Timeless(Timeless::NoTimestamps), Warning::Remapped { .. }]
    ));
}

#[test]
fn a_gap_names_its_address_its_file_its_thread_and_its_place() {
    let (main, gone) =
        (binary("main", 0x10_0000, &[&[0xff, 0xe0]]), binary("gone", 0x20_0000, &[&SYSCALL]));
    let mut story = story(setup(Options::default()));
    let before =
        [psb(5000), encode(&[TipPge(at(&main, "main", 0)), Tip(at(&gone, "gone", 0))])].concat();
    story
        .map(SERVER, &main)
        .map(SERVER, &gone)
        .trace(&before)
        .trace(&encode(&[STOP]))
        .report(SOUND);
    let offset = story.trace_offset() + before.len() as u64;
    story.copy(usize::MAX);
    let recording = open(story.finish().without_file("/bin/gone"));
    let gap = recording.rows().find_map(|row| row.as_gap().copied()).unwrap();
    assert_eq!((gap.reason(), gap.file_offset()), (GapReason::MissingCode, Some(offset)));
    assert_eq!(gap.ip().map(Address::value), Some(gone.address("gone")));
    assert_eq!(recording.locate(gap.ip()).unwrap().file().name(), "/bin/gone");
    assert_eq!(recording.thread_name(gap.thread()), Some("server"));
}

#[test]
fn decoding_resumes_after_a_full_buffer_and_after_trace_that_was_never_copied() {
    let main = binary("main", 0x10_0000, &[&[0x75, 0xfe], &SYSCALL]);
    let [start, end] = [TipPge(at(&main, "main", 0)), Tnt([false].into_iter().collect())];
    let (run, mut story) = (encode(&[start, end, STOP]), story(setup(Options::default())));
    story.map(SERVER, &main).trace(&psb(5000)).trace(&encode(&[start, start])).cut(3);
    story.at(6000).drain(AuxFlags::TRUNCATED).trace(&run).drain(SOUND);
    story.trace(&run.repeat(2)).skip().trace(&run).trace(&psb(8000)).trace(&run);
    assert_eq!(
        outline(&open(story.finish())),
        "trace-start truncated trace-start syscall:main missing-trace trace-start syscall:main"
    );
}

/// The rows and the gaps of a program whose trace is copied as `copy` says.
fn copied(copy: impl Fn(&mut Story, &[u8])) -> (Vec<Row>, Vec<GapReason>) {
    let (program, options) =
        (pt::Program::random(3), Options { psb_bytes: 300, ..Options::default() });
    let mut story = story(setup(options));
    story.map(SERVER, &program.binary("/bin/main"));
    copy(&mut story, program.run_with(options, 3, 60_000).trace());
    let rows: Vec<_> = open(story.finish()).rows().collect();
    let gaps = rows.iter().filter_map(|row| Some(row.as_gap()?.reason())).collect();
    (rows, gaps)
}

#[test]
fn chunks_may_end_anywhere_and_snapshots_may_overlap() {
    let (whole, gaps) = copied(|story, trace| _ = story.trace(trace));
    assert!(whole.len() > 5000 && gaps.is_empty());
    let chunks =
        copied(|story, trace| trace.chunks(61).for_each(|it| _ = story.trace(it).drain(SOUND)));
    assert!(chunks.0 == whole);
    let snapshots = |step| {
        copied(|story, trace| trace.chunks(step).for_each(|it| _ = story.trace(it).snapshot(2048)))
    };
    assert!(snapshots(700).0 == whole);
    let (sparse, gaps) = snapshots(3000);
    assert!(!gaps.is_empty() && gaps.iter().all(|&reason| reason == GapReason::Overwritten));
    assert!((whole.len() / 3..whole.len()).contains(&sparse.len()));
}

#[test]
fn a_loop_does_not_fool_the_joining_of_snapshots() {
    let main = binary("main", 0x10_0000, &[&[0x75, 0xfe]]);
    let mut story = story(setup(Options::default()));
    story.map(SERVER, &main).trace(&psb(5000)).trace(&encode(&[TipPge(at(&main, "main", 0))]));
    story.trace(&[0xfe; 2001]).snapshot(8192).trace(&[0xfe; 2000]).snapshot(8192);
    assert_eq!(open(story.finish()).rows().count(), 1 + 6 * 4001);
}

#[test]
fn the_recorded_address_filter_tells_which_jump_left_it() {
    let main = binary("main", 0x10_0000, &[&[0xeb, 0, 0xeb, 0], &SYSCALL]);
    let filter =
        format!("tracestop 0x0/0x1@/bin/x, filter {:#x}/0x4@/bin/main", main.elf().text().offset);
    let mut story = story(Setup { filter, ..setup(Options::default()) });
    story
        .map(SERVER, &main)
        .trace(&psb(5000))
        .trace(&encode(&[TipPge(at(&main, "main", 0)), STOP]));
    let recording = open(story.finish());
    assert_eq!(outline(&recording), "trace-start jump:main jump:main");
    assert!(recording.rows().last().unwrap().as_branch().unwrap().stops());
}

#[test]
fn a_guests_addresses_are_never_walked_in_the_hosts_code() {
    let main = binary("main", 0x10_0000, &[&[0x0f, 0x01, 0xc3], &SYSCALL]);
    let [guest, host] = [true, false].map(|is_guest| Pip { cr3: 0, is_guest });
    let [entry, after] = [0, 3].map(|offset| at(&main, "main", offset));
    let flow = [TipPge(entry), guest, Tip(after), Tip(after), Fup(entry), host, Tip(after), STOP];
    let mut story = story(setup(Options::default()));
    story.map(SERVER, &main).trace(&psb(5000)).trace(&encode(&flow));
    assert_eq!(
        outline(&open(story.finish())),
        "trace-start vm-entry:main missing-code trace-start syscall:main"
    );
}

#[test]
fn bare_trace_has_counters_and_the_code_that_is_placed() {
    let main = binary("main", 0x10_0000, &[&[0xf3, 0x0f, 0xae, 0xe0], &SYSCALL]);
    let write = PtWrite { payload: Payload::U32(7), has_ip: false };
    let trace = encode(&[Psb, Tsc(77), PsbEnd, TipPge(at(&main, "main", 0)), write, STOP]);
    let data = BareTrace::from_bytes(&trace).into_perf_data(AuxKind::INTEL_PT).unwrap();
    let elf = Binary::from_elf(main.elf().bytes().to_vec()).unwrap();
    let recording = Recording::new(data).with_binary("main", elf, 0x10_0000);
    assert_eq!(outline(&recording), "trace-start other:main syscall:main");
    let Some(Row::PtWrite(row)) = recording.rows().nth(1) else { panic!() };
    assert_eq!((row.payload().value(), row.counter(), row.time()), (7, Some(Counter(77)), None));
}

#[test]
fn a_kcore_directory_has_the_kernels_code_as_it_ran() {
    let elf = ElfBuilder::new(Machine::X86_64).base(0xffff_ffff_8100_0000).label("_text");
    let kernel = Program::from_elf("/vmlinux", 0, elf.clone().code("entry", &SYSCALL));
    let mut story = story(setup(Options::default()));
    story.map_kernel(&kernel).trace(&psb(5000));
    story.trace(&encode(&[TipPge(at(&kernel, "entry", 0)), STOP]));
    let disk = story.finish().write();
    let copy = disk.directory().join("kcore_dir");
    fs::create_dir(&copy).unwrap();
    fs::rename(&disk, disk.directory().join("data")).unwrap();
    fs::write(copy.join("kcore"), elf.code("entry", &[0x48, 0xcf]).build().bytes()).unwrap();
    let text = kernel.address("_text");
    fs::write(copy.join("kallsyms"), format!("{text:x} T _text\n{text:x} T patched\n")).unwrap();
    let recording = Recording::open(disk.directory()).unwrap();
    let recording = recording.with_finder(Finder::new().symfs(disk.symfs()));
    assert_eq!(outline(&recording), "trace-start interrupt-return:patched");
}

#[test]
fn a_psb_in_the_midst_of_a_switch_is_the_old_threads() {
    let setup = Setup::pt(Options::default(), PtSwitches::CPU_WIDE);
    let mut story = Story::new(Setup { target: Some(SERVER), ..setup });
    let naming = |Task { pid, tid }| Body::SwitchCpuWide(SwitchCpuWide { pid, tid });
    story.at(1000).start_trace(SERVER).at(5000).record(SERVER, Misc::SWITCH_OUT, naming(CLIENT));
    story.at(7000).record(CLIENT, Misc::empty(), naming(SERVER));
    let kernel = Ip::Full(0xffff_ffff_8100_0000);
    story.trace(&encode(&[Psb, Tsc(SKEW + 6000), Fup(kernel), PsbEnd, Fup(kernel), STOP]));
    let tids: Vec<_> = open(story.finish()).rows().map(|row| row.tid()).collect();
    assert_eq!(tids, [Some(SERVER.tid); 2]);
}

#[test]
fn psbs_that_never_end_are_no_places_to_split() {
    let trace = encode(&[Psb, Pad]).repeat(20_000);
    let recording =
        Recording::new(BareTrace::from_bytes(&trace).into_perf_data(AuxKind::INTEL_PT).unwrap());
    let gaps =
        recording.query().piece_rows(1).fold_edges(|| 0, |_, _| {}, |n, _| *n += 1, |a, b| a + b);
    assert_eq!(gaps, 1);
}

#[test]
fn a_psb_that_has_lost_its_time_is_no_place_to_split() {
    let main = binary("main", 0x10_0000, &[&[0x75, 0xfe], &SYSCALL]);
    let (top, taken) = (at(&main, "main", 0), Tnt([true].into_iter().collect()));
    let mut story = Story::new(Setup::pt(Options::default(), PtSwitches::PER_TASK));
    story.map(SERVER, &main).at(1000).switch_in(SERVER).trace(&psb(5000));
    story.trace(&encode(&[TipPge(top), taken, Psb, Fup(top), PsbEnd, taken, Fup(top), STOP]));
    story.trace(&encode(&[TipPge(top), Fup(top), STOP]));
    let recording = open(story.finish());
    let query = recording.query().piece_rows(1);
    let tids = query.fold(Vec::new, |tids, row| tids.push(row.tid()), |a, b| [a, b].concat());
    assert_eq!(tids, [Some(SERVER.tid); 6]);
}

#[test]
fn a_psb_that_the_next_packet_contradicts_is_no_place_to_split() {
    let main = binary("main", 0x10_0000, &[&[0x75, 0xfe], &SYSCALL]);
    let (top, end) = (at(&main, "main", 0), at(&main, "main", 2));
    let mut story = Story::new(Setup::pt(Options::default(), PtSwitches::PER_TASK));
    story.map(SERVER, &main).at(1000).switch_in(SERVER).trace(&psb(5000));
    // The packet that stopped tracing is lost.
    story.trace(&encode(&[
        TipPge(top),
        Psb,
        Tsc(SKEW + 6000),
        Fup(top),
        PsbEnd,
        TipPge(end),
        STOP,
    ]));
    let recording = open(story.finish());
    let folded = recording.query().piece_rows(1).fold(|| 0, |sum, _| *sum += 1, |a, b| a + b);
    assert_eq!([folded, recording.rows().count()], [4; 2]);
}

#[test]
fn a_psb_that_is_too_long_is_found_at_its_end_whether_split_or_not() {
    let main = binary("main", 0x10_0000, &[&SYSCALL]);
    let top = at(&main, "main", 0);
    for extra_pairs in 1..20 {
        let mut story = Story::new(Setup::pt(Options::default(), PtSwitches::PER_TASK));
        story.map(SERVER, &main).at(1000).switch_in(SERVER).trace(&psb(5000));
        story.trace(&encode(&[TipPge(top), STOP])).trace(&[2, 0x82].repeat(extra_pairs));
        story.trace(&encode(&[Psb, Tsc(SKEW + 6000), Fup(top), PsbEnd, STOP]));
        let recording = open(story.finish());
        let rows = Vec::from_iter(recording.rows());
        assert_eq!(rows.iter().filter_map(Row::as_branch).count(), 4, "{extra_pairs}");
        let folded = recording.query().piece_rows(1).fold(|| 0, |sum, _| *sum += 1, |a, b| a + b);
        assert_eq!(folded, rows.len(), "{extra_pairs}");
    }
}

#[test]
fn snapshots_that_follow_on_are_no_loss() {
    let (whole, _) = copied(|story, trace| _ = story.trace(trace));
    for step in [1000, 1003] {
        let (rows, gaps) = copied(|story, trace| {
            trace.chunks(step).for_each(|it| _ = story.trace(it).snapshot_of_new(1 << 20))
        });
        assert_eq!(gaps, []);
        assert!(rows == whole, "{step}");
    }
}

#[test]
fn a_ring_that_was_lapped_is_a_loss_though_the_offsets_meet() {
    let (_, gaps) = copied(|story, trace| {
        story.trace(&trace[..600]).snapshot(1024).trace(&trace[600..600 + 2048]).snapshot(1024);
    });
    assert_eq!(gaps, [GapReason::Overwritten]);
}

#[test]
fn a_partial_aux_record_is_a_gap_that_costs_no_branch() {
    let (whole, _) = copied(|story, trace| _ = story.trace(trace));
    let (rows, gaps) = copied(|story, trace| {
        story.trace(&trace[..1001]).drain(AuxFlags::PARTIAL).trace(&trace[1001..]);
    });
    assert_eq!((rows.len(), &gaps[..]), (whole.len() + 1, &[GapReason::Partial][..]));
}

fn times(recording: &Recording<'_>) -> Vec<u64> {
    recording.rows().map(|row| row.time().unwrap().0).collect()
}

#[test]
fn an_estimate_is_held_to_the_next_timestamp() {
    let main = binary("main", 0x10_0000, &[&[0x90; 999], &SYSCALL]);
    let run = encode(&[TipPge(at(&main, "main", 0)), STOP]);
    for timestamp in [encode(&[Tsc(SKEW + 5300)]), psb(5300)] {
        let mut story = story(setup(Options::default()));
        story.map(SERVER, &main).trace(&psb(5000)).trace(&run).trace(&run);
        story.drain(SOUND).trace(&timestamp).trace(&run);
        assert_eq!(times(&open(story.finish())), [5000, 5000, 5300, 5300, 5300, 5300]);
    }
}

#[test]
fn a_clock_that_runs_past_the_next_psb_is_held_to_it() {
    let main = binary("main", 0x10_0000, &[&SYSCALL]);
    let run = encode(&[TipPge(at(&main, "main", 0)), STOP]);
    let mut story = story(setup(Options::default()));
    story.map(SERVER, &main).trace(&psb(5000)).trace(&encode(&[Tsc(SKEW + 5400)])).trace(&run);
    story.trace(&psb(5300)).trace(&run);
    assert_eq!(times(&open(story.finish())), [5300; 4]);
}

/// A story of whole CPUs in which the server has mapped `main`.
fn whole_cpus(main: &Program) -> Story {
    let mut story = Story::new(Setup::pt(Options::default(), PtSwitches::CPU_WIDE));
    story.map(SERVER, main);
    story
}

#[test]
fn a_start_just_after_a_wake_up_is_the_thread_that_can_have_run_it() {
    let main = binary("main", 0x10_0000, &[&SYSCALL]);
    let (mut story, kworker) = (whole_cpus(&main), Task::process(2));
    story.at(6000).switch(Task::IDLE, kworker).at(7000).switch(kworker, SERVER);
    story.at(8000).switch(SERVER, Task::IDLE);
    story.trace(&psb(5000)).trace(&encode(&[TipPge(at(&main, "main", 0)), STOP])).trace(&psb(9000));
    let recording = open(story.finish());
    assert_eq!(outline(&recording), "trace-start syscall:main");
    assert!(recording.rows().all(|row| row.tid() == Some(SERVER.tid)));
    assert_eq!(times(&recording), [7000; 2]);
}

#[test]
fn an_estimate_that_runs_into_the_idle_tasks_turn_is_held_to_its_own() {
    let main = binary("main", 0x10_0000, &[&[0x90; 999], &SYSCALL]);
    let run = encode(&[TipPge(at(&main, "main", 0)), STOP]);
    let mut story = whole_cpus(&main);
    story.at(4000).switch(Task::IDLE, SERVER).at(6000).switch(SERVER, Task::IDLE);
    story.trace(&psb(5000)).trace(&run).trace(&run).trace(&psb(9000));
    let recording = open(story.finish());
    assert!(recording.rows().all(|row| row.tid() == Some(SERVER.tid)));
    assert_eq!(times(&recording), [5000, 5000, 5999, 5999]);
}

#[test]
fn user_code_is_never_the_idle_tasks() {
    let main = binary("main", 0x10_0000, &[&SYSCALL]);
    let mut story = whole_cpus(&main);
    // The record of the switch back is lost.
    story.at(4000).switch(SERVER, Task::IDLE);
    story.trace(&psb(5000)).trace(&encode(&[TipPge(at(&main, "main", 0)), STOP]));
    assert_eq!(Vec::from_iter(open(story.finish()).rows().map(|row| row.tid())), [None; 2]);
}

#[test]
fn ptwrite_without_branch_trace_has_the_thread_of_its_time() {
    let mut story = whole_cpus(&binary("main", 0x10_0000, &[&SYSCALL]));
    story.at(6000).switch(SERVER, CLIENT).at(8000).switch(CLIENT, SERVER).trace(&psb(5000));
    let write = PtWrite { payload: Payload::U32(7), has_ip: false };
    story.trace(&encode(&[write, Tsc(SKEW + 7000), write, Tsc(SKEW + 9000), write]));
    let tids = Vec::from_iter(open(story.finish()).rows().map(|row| row.tid().unwrap()));
    assert_eq!(tids, [SERVER.tid, CLIENT.tid, SERVER.tid]);
}
