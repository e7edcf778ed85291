//! The views of instructions, sources, cache lines and branches, and the summary of them.

use std::collections::BTreeMap;

use hwtrace::Filter;
use hwtrace::spe::{DataSource, Events, Midr, Operation, OperationKind, Record};
use hwtrace_report::{Format, Remedy, Report, Summary, View};
use hwtrace_testkit::elf::{ElfBuilder, Machine};
use hwtrace_testkit::{Program, Setup, Simulation, Story, Task, op};
use serde_json::{Value, json};

use crate::support::*;

const L1: u64 = 0;
const PEER: u64 = 9;
const HEAP: u64 = 0x7000_0000;
const VIEWS: [View; 4] = [View::Instruction, View::Source, View::Sharing, View::Branch];

fn app(bias: u64) -> Program {
    let elf =
        ElfBuilder::new(Machine::Aarch64).pie(true).function("put", 0x40).function("get", 0x40);
    let elf = elf.line("put", 0, "/src/app.c", 7).line("get", 0, "/src/app.c", 12);
    Program::from_elf("/bin/app", bias, elf)
}

fn story(core: Midr) -> Story {
    let mut story = Story::new(Setup { cores: vec![core; 2], ..Setup::default() });
    story.name(SERVER, "server").name(WORKER, "worker").map(SERVER, &app(0));
    story.at(100).on(1).switch_in(WORKER).on(0).switch_in(SERVER).at(200);
    story
}

fn load(address: u64, source: u64) -> Record {
    op::load(app(0).address("get"), address).with_data_source(DataSource(source))
}

fn store(address: u64) -> Record {
    op::store(app(0).address("put"), address)
}

fn rows(recording: &Opened, view: View) -> Vec<Value> {
    json_lines(&report(&recording.query(), view, Format::Jsonl))
}

fn summary(recording: &Opened) -> String {
    written(|out| Summary::new().write(&recording.query(), out))
}

#[track_caller]
fn assert_has(row: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&row[key], value, "{key} in {row}");
    }
}

#[test]
fn an_instruction_has_its_line_and_the_percentiles_of_each_latency() {
    let mut story = story(Midr::NEOVERSE_N1);
    for cycles in 1..=100 {
        story.spe(load(HEAP, L1).with_total_latency(10 * cycles).with_issue_latency(cycles));
        story.spe(store(HEAP).with_total_latency(2)).spe(store(HEAP).with_total_latency(2));
    }
    let rows = rows(&open(story.finish()), View::Instruction);
    let expected = json!({
        "symbol": "get", "offset": 0, "file": "/src/app.c", "line": 12, "op": "load", "samples": 100,
        "total_latency": 50_500, "total_latency_p50": 500, "total_latency_p90": 900,
        "total_latency_p99": 990, "total_latency_max": 1000,
        "issue_latency": 5050, "issue_latency_p50": 50, "translation_latency": null,
    });
    assert_has(&rows[0], expected);
    assert_has(&rows[1], json!({"symbol": "put", "samples": 200, "total_latency": 400}));
}

#[test]
fn an_instruction_is_one_row_wherever_it_was_loaded() {
    let (other, moved) = (Task::process(20), app(0x5000_0000));
    let mut story = story(Midr::NEOVERSE_N1);
    story.spe(store(HEAP)).map(other, &moved).at(300).switch_in(other);
    story.at(400).spe(op::load(moved.address("put"), HEAP)).spe(op::other(0x9999_0000));
    let rows = rows(&open(story.finish()), View::Instruction);
    let address = format!("{:#x}", app(0).address("put"));
    assert_has(
        &rows[0],
        json!({"samples": 2, "op": "load store", "link_address": address, "ip": null}),
    );
    assert_has(&rows[1], json!({"samples": 1, "link_address": null, "ip": "0x99990000"}));
}

#[test]
fn every_view_adds_up_to_the_simulation() {
    let (recorded, truths) = Simulation::default().run();
    let recording = open(recorded);
    let sum =
        |view, key| rows(&recording, view).iter().filter_map(|row| row[key].as_u64()).sum::<u64>();
    let truly =
        |value: &dyn Fn(&Record) -> u64| truths.iter().map(|it| value(&it.record)).sum::<u64>();
    let mispredicted = |it: &Record| it.events().unwrap().contains(Events::MISPREDICTED).into();
    assert_eq!(
        sum(View::Instruction, "total_latency"),
        truly(&|it| it.total_latency().unwrap().into())
    );
    assert_eq!(sum(View::Source, "samples"), truly(&|it| it.data_source().is_some().into()));
    assert_eq!(
        sum(View::Sharing, "peer_loads"),
        truly(&|it| (it.data_source() == Some(DataSource(PEER))).into())
    );
    assert_eq!(sum(View::Branch, "mispredicted"), truly(&mispredicted));

    let mut slowest = BTreeMap::new();
    for record in truths.iter().map(|it| it.record) {
        let Some(source) = record.data_source() else { continue };
        let known = slowest.entry(source.decode(Midr::NEOVERSE_N1).unwrap().name()).or_default();
        *known = record.total_latency().max(*known);
    }
    for row in rows(&recording, View::Source) {
        assert_eq!(row["total_latency_max"], slowest[row["source"].as_str().unwrap()].unwrap());
    }
}

#[test]
fn the_top_of_a_view_is_the_start_of_all_of_it() {
    let recording = open(Simulation::default().run().0);
    for view in VIEWS {
        let top =
            written(|out| Report::new(view).top(3).write(&recording.query(), Format::Jsonl, out));
        assert_eq!(json_lines(&top), rows(&recording, view)[..3], "{view}");
    }
}

/// The server and the worker each do these things to one line.
fn shared(server: &[Record], worker: &[Record]) -> Opened {
    let mut story = story(Midr::NEOVERSE_N1);
    for (cpu, records) in [(0, server), (1, worker)] {
        records.iter().for_each(|&record| _ = story.on(cpu).spe(record));
    }
    open(story.finish())
}

#[test]
fn sharing_is_true_only_where_threads_meet_at_an_address_that_is_stored_to() {
    let atomic = load(HEAP, PEER).with_operation(Operation::ATOMIC_LOAD);
    let cases: [(&[Record], &[Record], _, _); 6] = [
        (&[store(HEAP)], &[load(HEAP, PEER)], "true", "true sharing"),
        (&[atomic], &[atomic], "true", "true sharing"),
        (&[store(HEAP)], &[load(HEAP + 63, PEER)], "false", "false sharing"),
        (&[store(HEAP), load(HEAP + 8, L1)], &[load(HEAP + 8, PEER)], "false", "false sharing"),
        (&[load(HEAP, PEER)], &[load(HEAP, PEER)], "false", "no stores seen"),
        (&[store(HEAP + 64)], &[store(HEAP), load(HEAP, PEER)], "false", "one thread seen"),
    ];
    for (server, worker, sharing, verdict) in cases {
        let recording = shared(&server.repeat(2), &worker.repeat(2));
        assert_has(
            &rows(&recording, View::Sharing)[0],
            json!({"cache_line": "0x70000000", "sharing": sharing}),
        );
        assert!(report(&recording.query(), View::Sharing, Format::Text).contains(verdict));
        assert!(summary(&recording).contains(verdict), "{verdict}");
    }
}

#[test]
fn a_line_lists_who_touches_which_offset() {
    let recording =
        shared(&[store(HEAP), store(HEAP)], &[load(HEAP + 8, PEER), load(HEAP + 8, L1)]);
    let accesses = json!([
        {"offset": 0, "tid": 10, "comm": "server", "symbol": "put", "peer_loads": 0, "loads": 0, "stores": 2},
        {"offset": 8, "tid": 11, "comm": "worker", "symbol": "get", "peer_loads": 1, "loads": 2, "stores": 0},
    ]);
    assert_has(
        &rows(&recording, View::Sharing)[0],
        json!({"threads": 2, "pid": 10, "accesses": accesses}),
    );
    let csv = csv_rows(&report(&recording.query(), View::Sharing, Format::Csv));
    assert_eq!(serde_json::from_str::<Value>(&csv[0]["accesses"]).unwrap(), accesses);
}

#[test]
fn variables_are_named_with_no_mapping_of_data() {
    let elf = ElfBuilder::new(Machine::Aarch64).pie(true).function("count", 0x40);
    let elf = elf
        .zeroed_variable("buffer", 0x10_0000)
        .zeroed_variable("hits", 8)
        .zeroed_variable("misses", 8);
    let library = Program::from_elf("/lib/libcount.so", 0x5000_0000, elf);
    let [count, hits, misses] = ["count", "hits", "misses"].map(|name| library.address(name));
    let mut story = story(Midr::NEOVERSE_N1);
    story.map(SERVER, &library).at(300).spe(op::store(count, misses));
    story.on(1).spe(load(hits + 4, PEER)).spe(load(hits + 4, PEER));
    let row = rows(&open(story.finish()), View::Sharing).remove(0);
    assert_has(
        &row,
        json!({"variable": "hits", "variable_count": 2, "dso": "/lib/libcount.so", "sharing": "false"}),
    );
    assert_has(&row["accesses"][0], json!({"variable": "hits", "variable_offset": 4}));
}

#[test]
fn processes_share_the_kernels_lines_and_no_others() {
    const KERNEL_HEAP: u64 = 0xffff_0000_1000_0000;
    let mut story = story(Midr::NEOVERSE_N1);
    story.spe(store(HEAP)).spe(store(KERNEL_HEAP));
    story.name(Task::process(20), "other").at(300).switch_in(Task::process(20)).at(400);
    story.spe(load(HEAP, PEER)).spe(load(KERNEL_HEAP, PEER));
    let rows = rows(&open(story.finish()), View::Sharing);
    assert_has(&rows[0], json!({"pid": 20, "threads": 1, "sharing": "false"}));
    assert_has(&rows[1], json!({"pid": null, "threads": 2, "sharing": "true"}));
}

#[test]
fn a_snoop_marks_a_peer_on_a_core_whose_sources_are_unknown() {
    let mut story = story(Midr(0x990f_0010));
    story.spe(load(HEAP, PEER)).spe(load(HEAP + 64, L1).with_events(Events::SNOOPED));
    let rows = rows(&open(story.finish()), View::Sharing);
    assert_eq!((rows.len(), &rows[0]["cache_line"]), (1, &json!("0x70000040")));
}

#[test]
fn the_summary_judges_a_line_that_grows_hot_late_by_all_its_accesses() {
    let mut story = story(Midr::NEOVERSE_N1);
    story.spe(store(HEAP));
    let (quiet, early, late) = (load(HEAP + 128, L1), load(HEAP + 64, PEER), load(HEAP, PEER));
    (0..20_000).for_each(|index| _ = story.spe(if index < 10 { early } else { quiet }));
    story.at(300).switch_in(WORKER).at(400);
    (0..50).for_each(|_| _ = story.spe(late));
    let screen = summary(&open(story.finish()));
    assert!(screen.contains("line 0x70000000: true sharing, 50 loads"), "{screen}");
}

#[test]
fn a_filtered_summary_is_that_of_a_recording_of_the_rows_kept() {
    let record = |index: u64| match index % 3 {
        0 => store(HEAP + index % 16),
        _ => load(HEAP + index % 7 * 32, [L1, PEER][index as usize % 2])
            .with_total_latency(index as u16),
    };
    let all = Vec::from_iter((0..900).map(record));
    let loads = Vec::from_iter(all.iter().copied().filter(|it| it.data_source().is_some()));
    let recording = shared(&all, &all);
    let query = recording.query().filter(Filter::new().ops([OperationKind::Load]));
    let screen = written(|out| Summary::new().write(&query, out));
    assert!(screen.contains("1200 SPE records"), "{screen}");
    assert_eq!(screen, summary(&shared(&loads, &loads)));
}

#[test]
fn branches_have_their_miss_rates() {
    let (put, get) = (app(0).address("put"), app(0).address("get"));
    let mut story = story(Midr::NEOVERSE_N1);
    for events in [Events::MISPREDICTED, Events::NOT_TAKEN, Events::RETIRED] {
        story.spe(op::branch(put + 4, get).with_events(events));
    }
    (0..9).for_each(|_| _ = story.spe(op::branch(get, put)));
    let recording = open(story.finish());
    let rows = rows(&recording, View::Branch);
    let expected = json!({"symbol": "put", "offset": 4, "samples": 3, "mispredicted": 1, "miss_rate": 0.3333, "taken": 2});
    assert_has(&rows[0], expected);
    assert_has(&rows[1], json!({"samples": 9, "mispredicted": null, "miss_rate": null}));
    assert!(summary(&recording).contains("put+0x4 (app.c:7): 1 of 3 mispredicted (33%)"));
}

#[test]
fn the_summary_fits_one_screen_and_agrees_with_each_view() {
    let recording = open(Simulation::default().run().0);
    let summary = Summary::new().commands(|view| format!("hwtrace report --by {view}"));
    let screen = written(|out| summary.width(80).write(&recording.query(), out));
    assert!(
        screen.lines().count() < 24 && screen.lines().all(|it| it.chars().count() <= 80),
        "{screen}"
    );
    let top = |view| rows(&recording, view).remove(0);
    let text = |row: &Value, key: &str| row[key].as_str().unwrap().to_owned();
    let site =
        |row: Value| format!("{}+{:#x}", text(&row, "symbol"), row["offset"].as_u64().unwrap());
    let function = top(View::Function);
    assert!(squeezed(&screen)[4].contains(&format!(" {} ", function["samples"])));
    for words in [
        format!(" {}\n", text(&function, "symbol")),
        format!("Latency   {}", site(top(View::Instruction))),
        format!("Memory    {} served", text(&top(View::Source), "source")),
        format!("Branches  {}", site(top(View::Branch))),
        format!("(tid {})", top(View::Thread)["tid"]),
    ] {
        assert!(screen.contains(&words), "{words} in {screen}");
    }
}

#[test]
fn with_no_spe_the_summary_is_the_functions_and_views_say_what_to_record() {
    let setup = Setup::without_trace().sampling("cycles", 1, hwtrace::abi::SampleType::empty());
    let mut story = Story::new(setup);
    story.at(100).sample("cycles", SERVER, 0x1000);
    let recording = open(story.finish());
    assert_eq!(summary(&recording), report(&recording.query(), View::Function, Format::Text));
    for view in VIEWS {
        let (table, _) = hwtrace_report::Report::new(view).table(&recording.query());
        let remedy = table.notes()[0].remedy().map(Remedy::to_string).unwrap_or_default();
        assert!(remedy.starts_with("record Arm SPE"), "{view}");
    }
}

#[test]
fn a_view_that_a_filter_emptied_blames_no_option() {
    let recording = open(Simulation::default().run().0);
    let query = recording.query().filter(Filter::new().ops([OperationKind::Load]));
    assert_eq!(
        causes(hwtrace_report::Report::new(View::Branch).table(&query).0.notes()),
        ["there is no branch among the rows"]
    );
}

#[test]
fn text_is_cut_to_a_width_and_keeps_both_ends_of_a_name() {
    let name = format!("start{}end", "服务".repeat(60));
    let program = Program::new("/a/very/long/path/that/leads/to/the/app", 0x9000_0000, &[&name]);
    let mut story = story(Midr::NEOVERSE_N1);
    story
        .map(SERVER, &program)
        .at(300)
        .spe(op::branch(program.address(&name), 0).with_total_latency(9));
    let recording = open(story.finish());
    let columns =
        |line: &str| line.chars().map(|c| 1 + usize::from("服务".contains(c))).sum::<usize>();
    for (view, width) in [View::Function, View::Instruction, View::Branch]
        .into_iter()
        .flat_map(|it| [(it, 60), (it, 120)])
    {
        let text = written(|out| {
            Report::new(view).width(width).write(&recording.query(), Format::Text, out)
        });
        assert!(text.lines().all(|line| columns(line) <= width), "{text}");
        assert!(["start", "…", "end"].iter().all(|part| text.contains(part)), "{text}");
    }
}
