//! A sample weighs its period, and no two events or functions are added up.

use hwtrace::Filter;
use hwtrace::abi::{BranchSampleType, BranchStack, Endian, Reader, SampleType, Words};
use hwtrace::data::PtSwitches;
use hwtrace::pt::{Ip, Packet};
use hwtrace_analysis::Weight;
use hwtrace_report::{Export, ExportFormat, Format, Remedy, Report, View};
use hwtrace_testkit::elf::{ElfBuilder, Machine};
use hwtrace_testkit::{Program, Setup, Story, pt};
use serde_json::json;

use crate::support::*;

const MAIN: u64 = 0x40_1000;
const PARSE: u64 = 0x40_1040;
const MISPREDICTED: u64 = 1;
const PREDICTED: u64 = 2;

fn story(events: &[&str]) -> Story {
    let fields = SampleType::PERIOD | SampleType::BRANCH_STACK | SampleType::WEIGHT;
    let mut setup =
        events.iter().fold(Setup::without_trace(), |it, name| it.sampling(name, 1, fields));
    setup.sampled.iter_mut().for_each(|it| it.attr.branch_sample_type = BranchSampleType::ANY);
    let parse = [[0x90; 8].as_slice(), &[0xc3], &[0x90; 7]].concat();
    let elf = ElfBuilder::new(Machine::X86_64).function("main", 0x40).code("parse", &parse);
    let mut story = Story::new(setup);
    story.name(SERVER, "server").map(SERVER, &Program::from_elf("/bin/app", 0, elf)).at(100);
    story
}

/// Each branch is its source, target and flags, newest first.
fn sample(story: &mut Story, event: &str, ip: u64, period: u64, branches: &[[u64; 3]]) {
    let words = words([branches.len() as u64].iter().chain(branches.as_flattened()).copied());
    let stack = BranchStack::parse(&mut Reader::new(words, Endian::Little), BranchSampleType::ANY);
    story.sample_with(event, SERVER, ip, |it| {
        (it.period, it.branches) = (Some(period), Some(stack.unwrap()));
    });
}

/// `main` has three light samples, and `parse` one heavy one.
fn uneven(story: &mut Story, event: &str) {
    (0..3).for_each(|_| sample(story, event, MAIN, 10, &[[MAIN + 4, MAIN, MISPREDICTED]]));
    sample(story, event, PARSE, 90, &[[PARSE + 4, PARSE, MISPREDICTED]]);
}

fn export(format: ExportFormat, recording: &Opened) -> (Vec<String>, Vec<String>) {
    let mut bytes = Vec::new();
    let remarks = Export::new(format).write(&recording.query(), &mut bytes).unwrap();
    (String::from_utf8(bytes).unwrap().lines().map(Into::into).collect(), causes(&remarks.notes))
}

#[test]
fn every_view_and_export_goes_by_period() {
    let mut story = story(&["cycles"]);
    uneven(&mut story, "cycles");
    let recording = open(story.finish());
    for view in [View::Function, View::Instruction, View::Branch] {
        let rows = columns(&recording.query(), view, &["symbol", "samples", "period"]);
        assert_eq!(rows, json!([["parse", 1, 90], ["main", 3, 30]]), "{view}");
    }
    for view in [View::Function, View::Instruction] {
        assert!(squeezed(&report(&recording.query(), view, Format::Text))[1].starts_with("75.0"));
    }
    assert_eq!(export(ExportFormat::Folded, &recording).0, ["server;main 30", "server;parse 90"]);
    assert_eq!(
        export(ExportFormat::Bolt, &recording).0,
        ["B 401004 401000 1 1", "B 401044 401040 3 3"]
    );
    let autofdo = export(ExportFormat::AutoFdo, &recording).0.join(" ");
    assert_eq!(autofdo, "0 2 1000:1 1040:3 2 1004->1000:1 1044->1040:3");
}

#[test]
fn events_are_kept_apart_or_the_first_is_taken_and_named() {
    let mut story = story(&["cycles", "faults"]);
    sample(&mut story, "faults", MAIN, 5000, &[[MAIN + 4, MAIN, PREDICTED]]);
    uneven(&mut story, "cycles");
    let recording = open(story.finish());
    for view in [View::Function, View::Instruction, View::Branch] {
        let rows = columns(&recording.query(), view, &["event", "period"]);
        assert_eq!(rows, json!([["cycles", 90], ["cycles", 30], ["faults", 5000]]), "{view}");
    }
    let (bolt, notes) = export(ExportFormat::Bolt, &recording);
    assert_eq!(bolt, ["B 401004 401000 1 1", "B 401044 401040 3 3"]);
    assert!(notes[0].starts_with("counted cycles and left out faults"));
    #[cfg(feature = "flamegraph")]
    {
        let (svg, said) = export(ExportFormat::Flamegraph, &recording);
        assert!(svg.concat().contains("all (120 cycles, 100%)") && said == notes);
    }
}

#[test]
fn a_hybrid_cpus_event_answers_to_its_plain_name() {
    let events = ["cpu_atom/cycles:u/", "cpu_core/cycles/u", "cpu_core/instructions/"];
    let mut story = story(&events);
    for (event, period) in events.into_iter().zip([10, 30, 20]) {
        sample(&mut story, event, MAIN, period, &[[MAIN + 4, MAIN, PREDICTED]]);
    }
    let recording = open(story.finish());
    let query = recording.query().filter(Filter::new().events(["cycles"]));
    assert_eq!(columns(&query, View::Thread, &["event"]), json!([[events[1]], [events[0]]]));
    assert_eq!(export(ExportFormat::Bolt, &recording).0, ["B 401004 401000 2 0"]);
}

#[test]
fn latencies_have_no_limit_and_their_percentiles_go_by_period() {
    let mut story = story(&["loads"]);
    for (latency, period) in [(7, 1), (8, 1), (1 << 20, 98)] {
        story.sample_with("loads", SERVER, MAIN, |it| {
            (it.weight, it.period) = (Some(latency), Some(period));
        });
    }
    let keys = ["total_latency", "total_latency_p50", "total_latency_max"];
    let rows = columns(&open(story.finish()).query(), View::Instruction, &keys);
    assert_eq!(rows, json!([[(1 << 20) + 15, 1 << 20, 1 << 20]]));
}

#[test]
fn only_an_impossible_repeat_and_an_entry_with_no_source_are_left_out() {
    let bolt = |branches: &[[u64; 3]]| {
        let mut story = story(&["cycles"]);
        sample(&mut story, "cycles", MAIN, 9, branches);
        export(ExportFormat::Bolt, &open(story.finish())).0
    };
    let (jump, turn) = ([MAIN + 4, MAIN + 8, PREDICTED], [MAIN + 4, MAIN, PREDICTED]);
    assert_eq!(bolt(&[jump, jump]), ["B 401004 401008 1 0"]);
    assert_eq!(bolt(&[turn, turn]), ["B 401004 401000 2 0", "F 401000 401004 1"]);
    assert_eq!(
        bolt(&[jump, [0, MAIN, PREDICTED], turn]),
        ["B 401004 401000 1 0", "B 401004 401008 1 0"]
    );
}

#[test]
fn a_run_after_a_return_is_marked_for_bolt_alone() {
    let mut story = story(&["cycles"]);
    for source in [PARSE + 8, MAIN + 0x20] {
        let branches = [[MAIN + 0x10, MAIN, PREDICTED], [source, MAIN + 8, PREDICTED]];
        sample(&mut story, "cycles", MAIN, 9, &branches);
    }
    let recording = open(story.finish());
    assert_eq!(
        export(ExportFormat::Bolt, &recording).0[3..],
        ["F 401008 401010 1", "f 401008 401010 1"]
    );
    assert_eq!(export(ExportFormat::AutoFdo, &recording).0[..2], ["1", "1008-1010:2"]);
}

#[test]
fn two_functions_of_one_name_are_told_apart() {
    let elf =
        ElfBuilder::new(Machine::Aarch64).function("step", 0x40).line("step", 0, "/src/a.c", 3);
    let app = Program::from_elf("/bin/app", 0, elf.function("step", 0x40).function("main", 0x40));
    let mut story = Story::new(Setup::without_trace().sampling("cycles", 1, SampleType::empty()));
    story.name(SERVER, "server").map(SERVER, &app).at(100);
    for ip in [MAIN, MAIN + 4, MAIN + 8, MAIN + 0x40, MAIN + 0x44, MAIN + 0x80] {
        story.sample("cycles", SERVER, ip);
    }
    let recording = open(story.finish());
    let rows = columns(&recording.query(), View::Function, &["symbol", "link_address", "samples"]);
    assert_eq!(rows, json!([["step", "0x401000", 3], ["step", "0x401040", 2], ["main", null, 1]]));
    assert!(report(&recording.query(), View::Function, Format::Text).contains("step (0x401040"));
    assert_eq!(
        export(ExportFormat::Folded, &recording).0,
        ["server;main 1", "server;step (app+0x401000) 3", "server;step (app+0x401040) 2"]
    );
}

#[test]
fn code_with_no_name_has_its_binary_and_offset_wherever_it_was_loaded() {
    let (mut story, other) = (story(&["cycles"]), hwtrace_testkit::Task::process(20));
    story.map_range(SERVER, "/lib/gone.so", 0x7000..0x8000);
    story.map_range(other, "/lib/gone.so", 0x9000..0xa000).at(200);
    for (task, ip) in [(SERVER, 0x7010), (SERVER, 0x7020), (other, 0x9020)] {
        story.sample_with("cycles", task, ip, |it| it.period = Some(1));
    }
    let (recording, keys) = (open(story.finish()), ["dso_offset", "samples"]);
    let query = recording.query();
    assert_eq!(columns(&query, View::Function, &keys), json!([["0x20", 3]]));
    assert_eq!(columns(&query, View::Instruction, &keys), json!([["0x20", 2], ["0x10", 1]]));
    assert!(report(&query, View::Instruction, Format::Text).contains("[gone.so]+0x20"));
    assert!(script(&query, Format::Text).contains("7010 [unknown]+0x10 (/lib/gone.so)"));
}

#[test]
fn trace_with_no_code_is_not_replaced_by_its_samples() {
    let setup =
        Setup { target: Some(SERVER), ..Setup::pt(pt::Options::default(), PtSwitches::PER_TASK) };
    let (mut story, mut trace) =
        (Story::new(setup.sampling("cycles", 9, SampleType::empty())), Vec::new());
    let start = Packet::TipPge(Ip::Low32(0x7010));
    let packets = [
        Packet::Psb,
        Packet::Tsc(1_005_000),
        Packet::PsbEnd,
        start,
        Packet::TipPgd(Ip::Suppressed),
    ];
    packets.iter().for_each(|packet| packet.encode(&mut trace));
    story.map_range(SERVER, "/lib/gone.so", 0x7000..0x8000).at(100);
    story.sample("cycles", SERVER, 0x7010).trace(&trace);
    let recording = open(story.finish());

    let (table, _) = Report::new(View::Function).table(&recording.query());
    assert_eq!(table.rows().len(), 0);
    assert!(table.notes()[1].cause().contains("1 ordinary samples"));
    assert_eq!(remedies(table.notes()), [Remedy::ProvideBinaries, Remedy::ChooseEvent]);
    assert_eq!(export(ExportFormat::Folded, &recording), (vec![], causes(table.notes())));
    let samples = recording.query().filter(Filter::new().events(["cycles"]));
    assert_eq!(columns(&samples, View::Function, &["period"]), json!([[9]]));
}

#[test]
fn stacks_weigh_what_their_functions_do() {
    let fields = SampleType::PERIOD | SampleType::WEIGHT | SampleType::CALLCHAIN;
    let setup = Setup::without_trace().sampling("stores", 1, fields).sampling("loads", 1, fields);
    let elf = ElfBuilder::new(Machine::X86_64).function("main", 0x40).function("parse", 0x40);
    let mut story = Story::new(setup);
    story.name(SERVER, "server").map(SERVER, &Program::from_elf("/bin/app", 0, elf)).at(100);
    for (event, latency) in [("stores", 0), ("loads", 7)] {
        story.sample_with(event, SERVER, PARSE, |it| {
            (it.period, it.weight) = (Some(10), Some(latency));
            it.callchain = Some(Words::new(words([PARSE, MAIN + 8]), Endian::Little));
        });
    }
    let recording = open(story.finish());
    let write = |view, weight, symbol: &str| {
        let (query, mut out) = (recording.query().filter(Filter::new().symbols([symbol])), vec![]);
        let remarks = Report::new(view).weight(weight).write(&query, Format::Jsonl, &mut out);
        let rows = json_lines(std::str::from_utf8(&out).unwrap());
        let weights = Vec::from_iter(rows.iter().map(|row| row["inclusive"].as_u64().unwrap()));
        (weights, causes(&remarks.unwrap().notes).concat())
    };
    for (weight, expected) in [(Weight::Latency, [10, 70]), (Weight::Samples, [1, 1])] {
        assert_eq!(write(View::Function, weight, "main").0, expected);
        assert_eq!(write(View::Caller, weight, "parse").0, expected);
        assert_eq!(write(View::Tree, weight, "main").0, [expected[0]; 2]);
    }
    assert!(write(View::Callee, Weight::Period, "parse").1.contains("none of them shows a callee"));
}
