//! Each view of a recording whose answer was planted.

use std::num::NonZeroUsize;

use hwtrace::abi::{Body, CpuMode, FileIdentity, Misc, Mmap, MmapDetails, SampleType};
use hwtrace::data::MemoryTopology;
use hwtrace::spe::{DataAddress, DataSource, Events, Midr, PhysicalAddress, Record};
use hwtrace::{Cpu, Filter, Finder, MemorySource, Pid, Recording};
use hwtrace_analysis::{Diff, Entry, Overview, Profile, Profiler, Rate, Totals, Verdict, Weight};
use hwtrace_testkit::elf::{ElfBuilder, Machine};
use hwtrace_testkit::{OnDisk, Program, Setup, Story, Task, op};

const SERVER: Task = Task::process(10);
const CLIENT: Task = Task::process(20);
const HEAP: u64 = 0x7000_0000;
const PEER: DataSource = DataSource(9);
const DRAM: DataSource = DataSource(14);

fn app() -> Program {
    let elf =
        ElfBuilder::new(Machine::Aarch64).pie(true).function("put", 0x40).function("get", 0x40);
    let elf = elf.line("put", 0, "/src/app.c", 7).line("put", 8, "/src/app.c", 8);
    let elf = elf.line("get", 0, "/src/get.c", 7).variable("table", 64).zeroed_variable("hits", 8);
    Program::from_elf("/bin/app", 0x10_0000, elf)
}

/// The server runs on CPU 0, which is the one to be recorded next, and the client on CPU 1.
fn story(setup: Setup, program: &Program) -> Story {
    let mut story = Story::new(Setup { cores: vec![Midr::NEOVERSE_N1; 2], ..setup });
    story.name(SERVER, "server").map(SERVER, program).name(CLIENT, "client").map(CLIENT, program);
    story.at(100).on(1).switch_in(CLIENT).on(0).switch_in(SERVER).at(200);
    story
}

fn repeat(story: &mut Story, times: usize, record: Record) {
    (0..times).for_each(|_| _ = story.spe(record));
}

fn load(address: u64) -> Record {
    op::load(app().address("get"), address)
}

fn open(story: Story) -> (Recording<'static>, OnDisk) {
    let disk = story.finish().write();
    (Recording::open(&disk).unwrap().with_finder(Finder::new().symfs(disk.symfs())), disk)
}

fn profiler<'r>(recording: &'r Recording<'r>) -> Profiler<'r> {
    Profiler::new(&recording.query().threads(NonZeroUsize::new(3).unwrap()).piece_rows(7))
}

fn weights<K, N>(profile: Profile<'_, K>, name: impl Fn(&K) -> N) -> Vec<(N, u64)> {
    profile.map(|entry| (name(entry.key()), entry.weight())).collect()
}

fn misses(totals: &Totals) -> [Option<(u64, u64)>; 3] {
    let rates = [totals.l1_misses(), totals.llc_misses(), totals.tlb_misses()];
    rates.map(|rate| rate.map(|it: Rate| (it.part(), it.whole())))
}

#[test]
fn a_function_has_the_percentiles_of_all_its_instructions() {
    let (put, get) = (app().address("put"), app().address("get"));
    let mut story = story(Setup::default(), &app());
    story.map_range(SERVER, "/lib/gone.so", 0x7000..0x8000).at(300);
    for cycles in 1..=10 {
        let offset = u64::from(cycles) * 4;
        for (ip, cycles) in [(put, cycles), (get, 100 * cycles), (0x7000, 10 * cycles)] {
            story.spe(op::load(ip + offset, HEAP).with_total_latency(cycles));
        }
    }
    let (recording, _disk) = open(story);

    let figures = profiler(&recording).function_latencies().map(|entry| {
        let cycles = entry.latencies().unwrap().total.unwrap();
        (entry.key().symbol(), [cycles.sum, cycles.p50, cycles.p90, cycles.max])
    });
    let expected = [
        (Some("get"), [5500, 500, 900, 1000]),
        (None, [550, 50, 90, 100]),
        (Some("put"), [55, 5, 9, 10]),
    ];
    assert_eq!(Vec::from_iter(figures), expected);
}

#[test]
fn rows_go_to_their_line_their_binary_and_their_cpu() {
    let (put, get) = (app().address("put"), app().address("get"));
    let mut story = story(Setup::default(), &app());
    story.map_range(SERVER, "/lib/gone.so", 0x7000..0x8000).at(300);
    for (times, ip) in [(2, put), (3, put + 4), (4, put + 8), (1, 0x7010), (2, 0x7020)] {
        repeat(&mut story, times, op::other(ip));
    }
    repeat(story.on(1), 6, op::other(get));
    let (recording, _disk) = open(story);
    let views = profiler(&recording);

    let lines = weights(views.lines(), |it| (it.file.clone(), it.line, it.function.symbol()));
    let line = |file: &str, line, function| (Some(file.into()), Some(line), Some(function));
    let expected = [
        (line("/src/get.c", 7, "get"), 6),
        (line("/src/app.c", 7, "put"), 5),
        (line("/src/app.c", 8, "put"), 4),
        ((None, None, None), 3),
    ];
    assert_eq!(lines, expected);
    assert_eq!(
        weights(views.dsos(), |&it| it),
        [(Some("/bin/app"), 15), (Some("/lib/gone.so"), 3)]
    );
    assert_eq!(weights(views.cpus(), |&it| it), [(Some(Cpu(0)), 12), (Some(Cpu(1)), 6)]);

    let mut top = views.top(1).cpus();
    assert_eq!((top.len(), top.left_out()), (1, 1));
    assert_eq!(top.next().map(|entry| entry.share()), Some(12.0 / 18.0));
}

#[test]
fn spes_events_give_a_functions_miss_rates() {
    let (l1, tlb) = (Events::L1D_ACCESS, Events::TLB_ACCESS);
    let far = l1 | Events::L1D_REFILL | Events::LLC_ACCESS;
    let mut story = story(Setup::default(), &app());
    repeat(&mut story, 5, load(HEAP).with_events(l1 | tlb));
    repeat(&mut story, 2, load(HEAP).with_events(far | tlb));
    repeat(&mut story, 1, load(HEAP).with_events(far | Events::LLC_MISS | Events::TLB_WALK));
    repeat(&mut story, 4, op::other(app().address("get")).with_events(Events::RETIRED));
    repeat(&mut story, 1, op::other(app().address("put")));
    let (recording, _disk) = open(story);
    let rates = Vec::from_iter(profiler(&recording).functions().map(|it| misses(it.totals())));
    assert_eq!(rates, [[Some((3, 8)), Some((1, 3)), Some((1, 8))], [None; 3]]);
}

#[test]
fn the_view_of_branches_seeks_no_binary_that_has_none() {
    let mut story = story(Setup::default(), &app());
    story.map_range(SERVER, "/lib/gone.so", 0x7000..0x8000);
    story.map_range(CLIENT, "/lib/gone.so", 0x9000..0xa000).at(300).spe(op::other(0x7010));
    story.spe(op::branch(app().address("put"), 0)).on(1).spe(op::other(0x9010));
    let (recording, _disk) = open(story);
    assert_eq!(profiler(&recording).branches().len(), 1);
    assert!(recording.warnings().is_empty(), "{:?}", recording.warnings());
}

#[test]
fn narrow_counts_do_not_overflow() {
    const RECORDS: u64 = 70_000;
    let all = Events::L1D_REFILL | Events::LLC_MISS | Events::TLB_WALK | Events::MISPREDICTED;
    let mut story = story(Setup::default(), &app());
    let branch =
        op::branch(app().address("put"), 0).with_events(all).with_total_latency(u16::MAX - 1);
    repeat(&mut story, RECORDS as usize, branch.with_data_address(DataAddress::new(HEAP)));
    let (recording, _disk) = open(story);
    let views = Profiler::new(&recording.query().threads(NonZeroUsize::MIN));
    let latency = RECORDS * u64::from(u16::MAX - 1);
    for totals in [
        *views.functions().next().unwrap().totals(),
        *views.cpus().next().unwrap().totals(),
        *views.fields().next().unwrap().totals(),
        *views.pages().next().unwrap().totals(),
    ] {
        assert_eq!((totals.samples(), totals.total_latency()), (RECORDS, Some(latency)));
        assert_eq!(misses(&totals), [Some((RECORDS, RECORDS)); 3]);
    }
    assert_eq!(views.branches().next().unwrap().totals().mispredicted(), Some(RECORDS));
    let total = Overview::of(&recording.query()).unwrap().total;
    assert_eq!((total.samples, total.latency, total.mispredicted), (RECORDS, latency, RECORDS));
}

#[test]
fn memory_samples_count_by_period_in_rates_weights_and_nodes() {
    const L1_HIT: u64 = 0x2 | 0xa << 5 | 0x2 << 26;
    const DRAM_AFTER_WALK: u64 = 0x2 | 0x82 << 5 | 0x4 << 26;
    let fields = SampleType::ADDR | SampleType::WEIGHT | SampleType::DATA_SRC;
    let setup = Setup::without_trace().sampling(
        "loads",
        1,
        fields | SampleType::PERIOD | SampleType::PHYS_ADDR,
    );
    let memory = Some(MemoryTopology::new(1 << 20).with_node(0, [0]).with_node(1, [1]));
    let mut story = story(Setup { memory, ..setup }, &app());
    for (function, period, weight, source, physical) in [
        ("put", 900, 4, L1_HIT, 0x100),
        ("get", 30, 4, L1_HIT, 0x100),
        ("get", 10, 400, DRAM_AFTER_WALK, 0x10_0100),
    ] {
        story.sample_with("loads", SERVER, app().address(function), |it| {
            (it.addr, it.phys_addr, it.data_source) = (Some(HEAP), Some(physical), Some(source));
            (it.period, it.weight) = (Some(period), Some(weight));
        });
    }
    let (recording, _disk) = open(story);
    let by = |weight| {
        weights(profiler(&recording).weight(weight).functions(), |it| it.symbol().unwrap())
    };
    assert_eq!(by(Weight::Period), [("put", 900), ("get", 40)]);
    assert_eq!(by(Weight::Samples), [("get", 2), ("put", 1)]);
    assert_eq!(by(Weight::Latency), [("get", 4120), ("put", 3600)]);

    let get = *profiler(&recording).functions().nth(1).unwrap().totals();
    assert_eq!(misses(&get), [Some((10, 40)), Some((10, 10)), Some((10, 40))]);
    assert_eq!((get.total_latency(), get.mean_latency()), (Some(404), Some(103.0)));
    assert_eq!(weights(profiler(&recording).nodes(), |&it| it), [(Some(0), 930), (Some(1), 10)]);
}

#[test]
fn accesses_go_to_their_variable_and_their_page() {
    let (table, hits) = (app().address("table"), app().address("hits"));
    let mut story = story(Setup::default(), &app());
    story.map_range(SERVER, "[heap]", HEAP..HEAP + 0x10_0000).at(300);
    for (times, address, latency) in [
        (4, table, 1),
        (3, table + 63, 1),
        (2, hits, 50),
        (5, HEAP + 0xfff, 2),
        (1, HEAP + 0x1000, 9),
    ] {
        repeat(&mut story, times, load(address).with_total_latency(latency));
    }
    story
        .spe(op::other(app().address("put")))
        .on(1)
        .spe(load(hits).with_total_latency(50))
        .spe(load(HEAP));
    let (recording, _disk) = open(story);
    let views = profiler(&recording);

    let variables = weights(views.variables(), |it| (it.name, it.dso));
    let named = |name| (Some(name), Some("/bin/app"));
    let expected =
        [(named("table"), 7), ((None, Some("[heap]")), 6), (named("hits"), 3), ((None, None), 1)];
    assert_eq!(variables, expected);
    let slowest = views.clone().weight(Weight::Latency).top(1).variables();
    assert_eq!(weights(slowest, |it| it.name), [(Some("hits"), 150)]);

    let mut pages = weights(views.pages(), |it| (it.address, it.pid.unwrap().0));
    pages.retain(|&((address, _), _)| address >= HEAP);
    assert_eq!(pages, [((HEAP, 10), 5), ((HEAP, 20), 1), ((HEAP + 0x1000, 10), 1)]);
}

#[test]
fn pages_are_exact_when_they_spill() {
    const PAGES: u64 = 50_000;
    let (mut story, get) = (story(Setup::default(), &app()), app().address("get"));
    for index in 0..2 * PAGES {
        story.spe(op::load(get, HEAP + index % PAGES * 4096).with_total_latency(1));
    }
    story.spe(op::load(get, HEAP + 777 * 4096).with_total_latency(40));
    let (recording, _disk) = open(story);
    let mut pages = Profiler::new(&recording.query()).pages();
    assert_eq!(pages.len() as u64, PAGES);
    let top = pages.next().unwrap();
    assert_eq!((top.key().address, top.totals().total_latency()), (HEAP + 777 * 4096, Some(42)));
    assert!(pages.by_ref().all(|it| it.weight() == 2) && pages.check().is_ok());
}

#[test]
fn a_node_is_known_only_in_a_block_that_is_its_alone() {
    let memory = MemoryTopology::new(1 << 27).with_node(0, [0, 5]).with_node(3, [5, 64]);
    let mut story = story(Setup { memory: Some(memory), ..Setup::default() }, &app());
    for (times, block) in [(9, 64), (7, 0), (2, 5), (1, 900)] {
        repeat(
            &mut story,
            times,
            load(HEAP).with_physical_address(PhysicalAddress::new(block << 27 | 8)),
        );
    }
    story.spe(load(HEAP)).spe(op::other(0));
    let (recording, _disk) = open(story);
    assert_eq!(
        weights(profiler(&recording).nodes(), |&it| it),
        [(Some(3), 9), (Some(0), 7), (None, 4)]
    );
}

#[test]
fn filters_keep_a_function_and_a_source() {
    let mut story = story(Setup::default(), &app());
    repeat(&mut story, 3, load(HEAP).with_data_source(DRAM));
    repeat(&mut story, 2, load(HEAP).with_data_source(PEER));
    repeat(&mut story, 4, op::load(app().address("put"), HEAP).with_data_source(DRAM));
    let (recording, _disk) = open(story);
    let query = |filter| recording.query().filter(filter);
    let sources = Profiler::new(&query(Filter::new().symbols(["get"]))).sources();
    assert_eq!(weights(sources, |it| it.name()), [("dram", 3), ("peer-core", 2)]);
    let functions = Profiler::new(&query(Filter::new().sources([MemorySource::Dram]))).functions();
    assert_eq!(weights(functions, |it| it.symbol()), [(Some("put"), 4), (Some("get"), 3)]);

    assert_eq!(query(Filter::new().symbols(["ge"])).why_empty()[0].values(), ["get", "put"]);
    let no_l2 = query(Filter::new().sources([MemorySource::L2]));
    assert_eq!(no_l2.why_empty()[0].values(), ["dram", "peer-core"]);
}

#[test]
fn memory_that_two_processes_share_is_one_line() {
    const SHARED: u32 = 1;
    const PRIVATE: u32 = 2;
    for (path, inodes, flags, is_one) in [
        ("/dev/shm/ring", [7, 7], SHARED, true),
        ("/SYSV00000000 (deleted)", [0, 0], SHARED, true),
        ("/dev/zero (deleted)", [7, 8], SHARED, false),
        ("/data/table", [7, 7], PRIVATE, false),
    ] {
        let mut story = story(Setup::default(), &app());
        // The client maps only the second page, and at another address.
        for (Task { pid, tid }, start, offset, inode) in
            [(SERVER, HEAP, 0, inodes[0]), (CLIENT, 2 * HEAP, 0x1000, inodes[1])]
        {
            let file = FileIdentity::Inode { major: 0, minor: 1, inode, generation: 0 };
            let details = Some(MmapDetails { file, protection: 3, flags });
            let mmap =
                Mmap { pid, tid, start, length: 0x2000, offset, details, path: path.as_bytes() };
            story.record(
                Task { pid, tid },
                Misc::from(CpuMode::USER) | Misc::MMAP_DATA,
                Body::Mmap(mmap),
            );
        }
        repeat(story.at(300), 3, op::store(app().address("put"), HEAP + 0x1040));
        repeat(story.on(1), 5, load(2 * HEAP + 0x48).with_data_source(PEER));
        let (recording, _disk) = open(story);

        let lines = Vec::from_iter(profiler(&recording).sharing());
        let found =
            Vec::from_iter(lines.iter().map(|it| (it.address, it.pid, it.processes, it.verdict)));
        let one = (HEAP + 0x1040, None, 2, Verdict::FalseSharing);
        let apart = (2 * HEAP + 0x40, Some(Pid(20)), 1, Verdict::OneThread);
        assert_eq!(found, [if is_one { one } else { apart }], "{path}");
        assert_eq!(Overview::of(&recording.query()).unwrap().lines, lines, "{path}");
    }
}

#[test]
fn a_diff_matches_a_rebuild_and_marks_what_chance_explains() {
    let run = |path, bias, functions: &[(&str, usize)]| {
        let program = Program::new(path, bias, &Vec::from_iter(functions.iter().map(|it| it.0)));
        let mut story = story(Setup::default(), &program);
        functions
            .iter()
            .for_each(|&(name, times)| repeat(&mut story, times, op::other(program.address(name))));
        open(story)
    };
    let old = [("parse", 100), ("steady", 400), ("rare", 1), ("gone", 30)];
    let new = [
        ("added", 2),
        ("rare", 4),
        ("steady", 420),
        ("parse.constprop.0", 250),
        ("parse.cold", 50),
    ];
    let (old, new) = (run("/old/app-1", 0, &old), run("/srv/app-2", 0x5000_0000, &new));
    let diff = Diff::new(profiler(&old.0).functions(), profiler(&new.0).functions());
    let rows = diff
        .changes
        .iter()
        .map(|it| (it.key.symbol().unwrap(), it.old.weight, it.new.weight, it.is_significant));
    let expected = [
        ("parse.constprop.0", 100, 300, true),
        ("gone", 30, 0, true),
        ("steady", 400, 420, false),
        ("rare", 1, 4, false),
        ("added", 0, 2, false),
    ];
    assert_eq!(Vec::from_iter(rows), expected);
}

#[test]
fn a_diff_pairs_events_by_name() {
    let run = |events: &[(&str, u64)]| {
        let add = |setup: Setup, &(name, period): &(&str, u64)| {
            setup.sampling(name, period, SampleType::empty())
        };
        let mut story = story(events.iter().fold(Setup::without_trace(), add), &app());
        events.iter().for_each(|(name, _)| _ = story.sample(name, SERVER, app().address("put")));
        open(story)
    };
    let (old, new) =
        (run(&[("cycles:u", 10), ("faults", 20)]), run(&[("branches", 30), ("cycles:P", 40)]));
    let diff = Diff::new(profiler(&old.0).dsos(), profiler(&new.0).dsos());
    let rows = diff.changes.iter().map(|it| (it.event, it.old.weight, it.new.weight));
    assert_eq!(Vec::from_iter(rows), [(Some("cycles:P"), 10, 40)]);
    let unpaired = [diff.unpaired[0][0].name(&old.0), diff.unpaired[1][0].name(&new.0)];
    assert_eq!(unpaired, [Some("faults"), Some("branches")]);
}

#[test]
fn flow_gives_each_instruction_to_its_own_line() {
    use hwtrace::data::PtSwitches;
    use hwtrace::pt::Ip;
    use hwtrace::pt::Packet::{Psb, PsbEnd, TipPgd, TipPge, Tnt, Tsc};

    // xor eax, eax; nop; nop; jne back to the first nop; syscall
    let elf = ElfBuilder::new(Machine::X86_64)
        .code("main", &[0x31, 0xc0, 0x90, 0x90, 0x75, 0xfc, 0x0f, 0x05]);
    let elf = elf
        .line("main", 0, "a.c", 1)
        .line("main", 2, "a.c", 2)
        .line("main", 4, "a.c", 3)
        .line("main", 6, "a.c", 4);
    let app = Program::from_elf("/bin/app", 0, elf);
    let (start, loops) =
        (Ip::Low32(app.address("main") as u32), [true, true, false].into_iter().collect());
    let mut trace = Vec::new();
    for packet in [Psb, Tsc(1_005_000), PsbEnd, TipPge(start), Tnt(loops), TipPgd(Ip::Suppressed)] {
        packet.encode(&mut trace);
    }
    let setup = Setup::pt(Default::default(), PtSwitches::PER_TASK);
    let mut story = Story::new(Setup { target: Some(SERVER), ..setup });
    story.name(SERVER, "server").map(SERVER, &app).trace(&trace);
    let (recording, _disk) = open(story);
    let views = profiler(&recording);
    assert_eq!(weights(views.lines(), |it| it.line.unwrap()), [(2, 6), (3, 3), (1, 1), (4, 1)]);
    assert_eq!(weights(views.dsos(), |&it| it), [(Some("/bin/app"), 11)]);
    assert_eq!(weights(views.cpus(), |&it| it), [(Some(Cpu(0)), 11)]);
    let instructions = |entry: Entry<_>| entry.totals().instructions();
    let kept = recording.query().filter(Filter::new().symbols(["main"]));
    assert_eq!(Profiler::new(&kept).functions().next().and_then(instructions), Some(11));
}
