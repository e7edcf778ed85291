//! Code that a JIT compiler logged: names, stacks and flow, through time and across clocks.

use hwtrace::abi::{AuxFlags, Endian, RegisterAbi, Registers, SampleType, UserStack, Words};
use hwtrace::data::{Header, PerfData, WallClock, Writer};
use hwtrace::pt::BranchKind;
use hwtrace::symbols::ErrorKind;
use hwtrace::{Counter, Recording, Row, Time, Warning};
use hwtrace_testkit::elf::{Cfi, CfiOp, Machine};
use hwtrace_testkit::{Clock, JitDump, Recorded, Setup, Story, Task, etm, pt};

use crate::pt_side_band::{self, SKEW};
use crate::support::{CLIENT, Opened, SERVER, open, program};

const PATH: &str = "/srv/jit-10.dump";
const CODE: u64 = 0x7f00_0000;
const MS: u64 = 1_000_000;
/// How far the monotonic clock is ahead of perf's.
const AHEAD: u64 = 70_000 * MS;

fn announce(story: &mut Story, task: Task) -> &mut Story {
    story.map_range(task, PATH, 0x1000..0x2000)
}

fn sampling(clock: Clock) -> Story {
    Story::new(Setup { clock, ..Setup::without_trace() }.sampling("cycles", 1, SampleType::empty()))
}

fn with_dump(story: Story, dump: &JitDump) -> Opened {
    open(story.finish().with_file(PATH, dump.bytes()))
}

/// Each row's symbol, or else its file.
fn names(recording: &Recording<'_>) -> String {
    let name = |row: Row| match recording.locate(row.ip()) {
        Some(place) => place.symbol().map_or(place.file().name(), |symbol| symbol.name()),
        None => "-",
    };
    Vec::from_iter(recording.rows().map(name)).join(" ")
}

/// Samples at 15, 25, 95 and 105 ms, in memory that was mapped at 10.
fn sampled(clock: Clock, announced: u64) -> Story {
    let mut story = sampling(clock);
    announce(story.at(announced), SERVER).at(10 * MS);
    story.map_range(SERVER, "//anon", CODE..CODE + 0x1000);
    for time in [15, 25, 95, 105] {
        story.at(time * MS).sample("cycles", SERVER, CODE + 4);
    }
    story
}

/// `old` is loaded at 20 ms and `new` at 100, by a clock that is this far ahead.
fn reuse(ahead: u64) -> JitDump {
    let dump = JitDump::new(10).load(ahead + 20 * MS, CODE, "old", &[0; 16]);
    dump.load(ahead + 100 * MS, CODE, "new", &[0; 16])
}

#[test]
fn a_function_is_named_from_its_load_until_it_is_replaced() {
    let recording = with_dump(sampled(Clock::Monotonic, 5 * MS), &reuse(0));
    assert_eq!(names(&recording), "//anon old old new");
    assert!(recording.warnings().is_empty());

    let mut by_counter = reuse(SKEW);
    by_counter.has_arch_timestamps = true;
    assert_eq!(names(&with_dump(sampled(Clock::TimeConv, 0), &by_counter)), "//anon old old new");
}

#[test]
fn perfs_own_clock_is_related_by_the_mapping_of_the_dump() {
    let mut dump = reuse(AHEAD);
    dump.timestamp = AHEAD + 5 * MS;
    assert_eq!(names(&with_dump(sampled(Clock::Unstated, 5 * MS), &dump)), "old old old new");

    // V8 dates its header by the calendar, and logs its first function at once.
    dump.timestamp = 1_800_000_000_000_000;
    assert_eq!(names(&with_dump(sampled(Clock::Unstated, 19 * MS), &dump)), "//anon old old new");
}

/// The same records, in a file that has a reading of both clocks.
fn with_measured_clocks(recorded: &Recorded) -> Vec<u8> {
    let bytes = recorded.bytes();
    let data = PerfData::from_bytes(&bytes).unwrap();
    let (mut header, mut copy) = (Header::new(data.events().to_vec()), Vec::new());
    let mut clock = WallClock::new(WallClock::PERF_CLOCK, 0, Time(MS));
    clock.monotonic_nanos = Some(AHEAD + MS);
    header.metadata.wall_clock = Some(clock);
    let mut writer = Writer::pipe(&mut copy, header).unwrap();
    for entry in data.entries().filter(|entry| entry.raw().kind().is_kernel()) {
        writer.record(0, &data.parse(entry.raw()).unwrap()).unwrap();
    }
    writer.finish().unwrap();
    copy
}

#[test]
fn a_process_that_ran_before_needs_the_recorders_reading_of_both_clocks() {
    let recorded = sampled(Clock::Unstated, 0).finish().with_file(PATH, reuse(AHEAD).bytes());
    assert_eq!(names(&open(recorded.clone())), "old old old old");

    let (disk, bytes) = (recorded.write(), with_measured_clocks(&recorded));
    let finder = hwtrace::Finder::new().symfs(disk.symfs());
    assert_eq!(
        names(&Recording::from_bytes(&bytes).unwrap().with_finder(finder)),
        "old old old new"
    );
}

#[test]
fn new_reports_of_its_memory_hide_no_function_but_a_file_and_an_exec_do() {
    let (mut story, library) = (sampling(Clock::Monotonic), program("library"));
    let code = library.address("library");
    let dump = JitDump::new(10).load(20, code, "f", &[0; 16]).moved(45, 0, [code, CODE], 16);
    announce(story.at(10), SERVER);
    story.at(30).map_range(SERVER, "//anon", code - 0x1000..code + 0x1000);
    story.at(31).sample("cycles", SERVER, code).sample("cycles", SERVER, code + 16);
    story.at(40).fork(SERVER, CLIENT).map_range(CLIENT, "//anon", code..code + 0x1000);
    story.sample("cycles", CLIENT, code);
    story
        .at(50)
        .map(SERVER, &library)
        .sample("cycles", SERVER, code)
        .sample("cycles", SERVER, CODE);
    story.at(60).exec(SERVER, "other").sample("cycles", SERVER, CODE);
    story.at(70).map_range(SERVER, "//anon", CODE..CODE + 16).sample("cycles", SERVER, CODE);
    assert_eq!(names(&with_dump(story, &dump)), "f //anon f library f - //anon");
}

#[test]
fn a_first_function_is_not_dated_back_over_a_library_that_had_its_place() {
    let (mut story, library) = (sampling(Clock::Unstated), program("library"));
    let code = library.address("library");
    let dump = JitDump::new(10).load(10, CODE, "first", &[0]).load(9 * MS, code, "f", &[0; 16]);
    announce(story.at(10).map_range(SERVER, "/bin/main", 0x4000..0x5000), SERVER);
    story.at(MS).map(SERVER, &library).sample("cycles", SERVER, code);
    story
        .at(5 * MS)
        .map_range(SERVER, "//anon", code..code + 0x1000)
        .sample("cycles", SERVER, code);
    assert_eq!(names(&with_dump(story, &dump)), "library f");
}

#[test]
fn functions_go_to_the_process_that_mapped_the_dump_whatever_its_own_id() {
    let mut story = sampling(Clock::Monotonic);
    announce(story.at(10), CLIENT)
        .at(30)
        .sample("cycles", CLIENT, CODE)
        .sample("cycles", SERVER, CODE);
    assert_eq!(names(&with_dump(story, &JitDump::new(10).load(20, CODE, "f", &[0]))), "f -");

    // A child writes on to the file of its parent.
    let (mut story, mut dump) = (sampling(Clock::Monotonic), JitDump::new(10));
    dump.writer = CLIENT.pid.0;
    announce(story.at(10), SERVER).fork(SERVER, CLIENT);
    story.at(30).sample("cycles", CLIENT, CODE).sample("cycles", SERVER, CODE);
    assert_eq!(names(&with_dump(story, &dump.load(20, CODE, "f", &[0]))), "f -");
}

#[test]
fn a_dump_that_a_later_process_wrote_over_names_only_that_ones_code() {
    for clock in [Clock::Monotonic, Setup::default().clock] {
        let mut story = sampled(clock, 5 * MS);
        announce(story.at(200 * MS), CLIENT).at(230 * MS).sample("cycles", CLIENT, CODE);
        let recording = with_dump(story, &reuse(200 * MS));
        assert_eq!(names(&recording).replace("//anon", "?"), "? ? ? ? old");
        let [Warning::JitDump(error)] = &recording.warnings()[..] else { panic!() };
        assert_eq!(error.kind(), ErrorKind::Unverified);
    }
}

#[test]
fn a_dump_that_is_missing_cut_or_of_a_later_run_gives_a_warning() {
    let outcome = |bytes: Option<&[u8]>| {
        let recorded = sampled(Clock::Monotonic, 5 * MS).finish();
        let recording = open(bytes.into_iter().fold(recorded, |it, dump| it.with_file(PATH, dump)));
        let warnings = recording.warnings();
        let [Warning::JitDump(error) | Warning::Binary(error)] = &warnings[..] else {
            panic!("{warnings:?}")
        };
        assert!(error.path().unwrap().ends_with("jit-10.dump"));
        (error.kind(), names(&recording).replace("//anon", "?"))
    };
    let whole = reuse(0).bytes();
    assert_eq!(outcome(None), (ErrorKind::NotFound, "? ? ? ?".into()));
    assert_eq!(outcome(Some(b"")), (ErrorKind::Malformed, "? ? ? ?".into()));
    assert_eq!(outcome(Some(&whole[..150])), (ErrorKind::Malformed, "? old old old".into()));
    for later in [reuse(120 * MS).bytes(), reuse(AHEAD).bytes()] {
        assert_eq!(outcome(Some(&later)), (ErrorKind::Unverified, "? ? ? ?".into()));
    }
}

#[test]
fn a_stack_is_unwound_by_a_moved_functions_tables_and_has_its_line() {
    let fields = SampleType::REGS_USER | SampleType::STACK_USER;
    let setup = Setup { clock: Clock::Monotonic, ..Setup::without_trace() };
    let mut setup = setup.sampling("cycles", 100, fields);
    let attr = &mut setup.sampled[0].attr;
    (attr.sample_regs_user, attr.sample_stack_user) = (0xf << 29, 16);
    let (mut story, caller, moved) = (Story::new(setup), program("caller"), CODE + 0x100);
    let bytes =
        |values: &[u64]| Vec::from_iter(values.iter().flat_map(|it| it.to_le_bytes())).leak();
    announce(story.at(1).map(SERVER, &caller), SERVER);
    story.at(30).sample_with("cycles", SERVER, moved + 4, |sample| {
        let values = Words::new(bytes(&[0, 0, 0xffff_f000_0000, moved + 4]), Endian::Little);
        sample.user_registers = Some(Registers::new(RegisterAbi::BITS_64, values));
        let bytes = bytes(&[0, caller.address("caller") + 8]);
        sample.user_stack = Some(UserStack { bytes, valid: 16 });
    });
    let rules = [(0, CfiOp::Cfa(31, 16)), (0, CfiOp::Offset(30, -8))];
    let cfi = Cfi::new(Machine::Aarch64).function(CODE..CODE + 12, rules);
    let mut dump = JitDump::new(10).lines(CODE, &[(0, 7, 0, b"a.py")]);
    dump.machine = 183;
    let dump = dump.unwinding(&cfi.eh_frame(CODE + 16), &[0; 20]).load(10, CODE, "f", &[0; 12]);
    let recording = with_dump(story, &dump.moved(20, 0, [CODE, moved], 12));

    let (row, mut stacks) = (recording.rows().next().unwrap(), recording.stacks());
    let frames = stacks.of(row.as_sample().unwrap()).unwrap().frames().iter();
    let frames = frames.map(|frame| recording.symbol(frame.lookup_address()).unwrap().name());
    assert_eq!(Vec::from_iter(frames.take(2)), ["f", "caller"]);
    assert_eq!(recording.locate(row.ip()).unwrap().source().unwrap().line(), Some(7));
}

/// The address and function of each branch that an instruction made. There must be no gap.
fn branches<'r>(recording: &'r Recording<'_>) -> Vec<(u64, &'r str)> {
    let own = recording.rows().filter(|row| match row {
        Row::Gap(gap) => panic!("{gap}"),
        Row::Branch(branch) => is_instruction(branch.kind()),
        _ => false,
    });
    own.map(|row| (row.ip().unwrap().value(), recording.symbol(row.ip()).unwrap().name())).collect()
}

fn is_instruction(kind: BranchKind) -> bool {
    kind != BranchKind::TraceStart && !kind.is_asynchronous()
}

const GENERATIONS: [(u64, &str); 3] = [(1, "first"), (2, "second"), (3, "third")];

#[test]
fn pt_follows_each_of_the_programs_that_one_address_has_held() {
    for has_arch_timestamps in [true, false] {
        let options = pt::Options::default();
        let mut story = pt_side_band::story(pt_side_band::setup(options));
        let (mut tracer, mut dump, mut truth) =
            (pt::Tracer::new(options), JitDump::new(10), vec![]);
        let ahead = if has_arch_timestamps { SKEW } else { AHEAD };
        (dump.has_arch_timestamps, dump.timestamp) = (has_arch_timestamps, ahead + MS);
        announce(story.at(MS), SERVER);
        tracer.power_on(SKEW + 2 * MS);
        for (seed, name) in GENERATIONS {
            let program = pt::Program::with_functions(seed, 20);
            let run = program.run(seed, 5000);
            let (address, code) = run.code();
            tracer.power_on(SKEW + seed * 10 * MS);
            dump = dump.load(ahead + seed * 10 * MS, address, name, code);
            let mut is_stopped = true;
            for step in run.executed() {
                if std::mem::take(&mut is_stopped) {
                    tracer.enable(step.ip);
                }
                tracer.retire(step);
                truth.extend(step.is_taken.then_some((step.ip, name)));
                is_stopped = step.is_taken && step.target.is_none();
            }
            let last = run.executed().last().unwrap();
            if !is_stopped {
                tracer.interrupt(if last.is_taken { last.target.unwrap() } else { last.end }, None);
            }
        }
        story.at(40 * MS).trace(&tracer.take());
        let recording = with_dump(story, &dump);
        assert!(truth.len() > 1000 && branches(&recording) == truth);

        let count = |sum: &mut usize, edge: &hwtrace::EdgeCount| {
            *sum += usize::from(edge.kind().is_some_and(is_instruction)) * edge.count() as usize;
        };
        let query = recording.query();
        assert_eq!(
            query.fold_edges(|| 0, count, |_, gap| panic!("{gap}"), |a, b| a + b),
            truth.len()
        );
    }
}

#[test]
fn so_does_etm() {
    let setup = Setup::etm(etm::Hardware::new(etm::Options::default()));
    let counter = |time| setup.conversion.counter(Time(time));
    let (task, mut story) = (Task::process(100), Story::new(setup.clone()));
    let (mut dump, mut truth) = (JitDump::new(100), Vec::new());
    dump.has_arch_timestamps = true;
    announce(story.following_on(task, 0).at(1), task).start_trace(task);
    for (seed, name) in GENERATIONS {
        let program = etm::Program::with_functions(seed, 20);
        let run = program.run(seed, 5000);
        let ((address, code), Counter(loaded)) = (run.code(), counter(seed * 10 * MS));
        dump = dump.load(loaded, address, name, code);
        story.at(seed * 10 * MS + MS).trace(&run.frames()).drain(AuxFlags::empty());
        let own = run.branches().iter().filter(|branch| is_instruction(branch.kind));
        truth.extend(own.map(|branch| (branch.ip.unwrap(), name)));
    }
    assert!(truth.len() > 1000 && branches(&with_dump(story, &dump)) == truth);
}
