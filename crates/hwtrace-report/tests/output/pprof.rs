//! The pprof export, as Go's own tool reads it.

use std::collections::BTreeMap;
use std::process::Command;

use hwtrace::Query;
use hwtrace::abi::{Endian, SampleType, Words};
use hwtrace::symbols::Binary;
use hwtrace_analysis::Weight;
use hwtrace_report::{Export, ExportFormat, Format, View};
use hwtrace_testkit::elf::{ElfBuilder, Machine};
use hwtrace_testkit::live::{Need, or_skip};
use hwtrace_testkit::{Program, Setup, Simulation, Story, Task, op};

use crate::support::*;

const MAIN: u64 = 0x40_1000;
const PARSE: u64 = 0x40_1040;

fn app() -> Program {
    let elf = ElfBuilder::new(Machine::Aarch64).function("main", 0x40).function("_Z5parsev", 0x40);
    let elf = elf.line("main", 0, "/src/app.c", 5).line("main", 8, "/src/app.c", 6);
    let elf = elf.line("_Z5parsev", 0, "/src/app.c", 20).line("_Z5parsev", 0x10, "/src/peek.h", 3);
    Program::from_elf("/bin/app", 0, elf.inlined("_Z5parsev", 0x10..0x20, "peek", "/src/app.c", 21))
}

fn story(setup: Setup) -> Story {
    let mut story = Story::new(setup);
    story.name(SERVER, "server").name(WORKER, "worker").map(SERVER, &app());
    story.map_range(SERVER, "/lib/gone.so", 0x7000..0x8000).at(100).switch_in(SERVER).at(200);
    story
}

/// What `go tool pprof` prints, or `None` if the test is to be skipped.
fn pprof(export: Export, query: &Query<'_>, options: &str) -> Option<Vec<String>> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("profile.pb.gz");
    export.save(query, &path).unwrap();
    let mut go = Command::new("go");
    go.args(["tool", "pprof"]).args(options.split(' ')).arg(path);
    let output = or_skip(Need::Go, go.output())?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Some(squeezed(&String::from_utf8(output.stdout).unwrap()))
}

/// Each node's own and inclusive value, as `NAME OWN INCLUSIVE`.
fn top(query: &Query<'_>, options: &str) -> Option<Vec<String>> {
    let options = format!("-top -nodefraction=0 -unit=ns {options}");
    let lines = pprof(Export::new(ExportFormat::Pprof), query, options.trim())?;
    let nodes = lines.iter().skip_while(|line| !line.starts_with("flat")).skip(1);
    let mut nodes = Vec::from_iter(nodes.map(|line| {
        let cells = Vec::from_iter(line.splitn(6, ' '));
        let [own, all] = [0, 3].map(|at| cells[at].trim_end_matches(char::is_alphabetic));
        format!("{} {own} {all}", cells[5])
    }));
    nodes.sort();
    Some(nodes)
}

fn with_stacks() -> Opened {
    let setup = Setup::without_trace().sampling("cycles", 9, SampleType::CALLCHAIN);
    let mut story = story(setup.sampling("faults", 500, SampleType::empty()));
    let chains =
        [(SERVER, PARSE + 0x14), (WORKER, PARSE + 0x14), (SERVER, PARSE), (SERVER, 0x7010)];
    for (task, ip) in chains {
        let chain = Words::new(words([ip, MAIN + 8]), Endian::Little);
        story.sample_with("cycles", task, ip, |sample| sample.callchain = Some(chain));
    }
    story.sample("faults", SERVER, MAIN + 8);
    open(story.finish())
}

#[test]
fn samples_have_their_periods_lines_and_inlined_calls() {
    let recording = with_stacks();
    let Some(lines) = top(&recording.query(), "-lines") else { return };
    let expected = [
        "[gone.so] 9 9",
        // The call, and not the line that it returns to.
        "main /src/app.c:5 0 36",
        "parse() /src/app.c:20 9 9",
        "parse() /src/app.c:21 0 18",
        "peek /src/peek.h:3 (inline) 18 18",
    ];
    assert_eq!(lines, expected);
    let top = |options| top(&recording.query(), options).unwrap();
    assert_eq!(top("-sample_index=faults"), ["main 500 500"]);
    assert_eq!(
        top("-sample_index=cycles_samples -tagfocus=comm=worker"),
        ["main 0 1", "parse() 0 1", "peek (inline) 1 1"]
    );
}

#[test]
fn mappings_have_build_ids_and_inlined_calls_can_be_left_out() {
    let export = Export::new(ExportFormat::Pprof).inlined(false);
    let Some(raw) = pprof(export, &with_stacks().query(), "-raw") else { return };
    let id = Binary::from_elf(app().elf().bytes().to_vec()).unwrap().build_id().unwrap();
    let mappings = Vec::from_iter(raw.iter().skip_while(|line| *line != "Mappings").skip(1));
    assert!(mappings[0].contains(&format!(" /bin/app {id} [FN][FL][LN]")), "{mappings:?}");
    // Nothing says that a file of this name on pprof's host is the one that ran.
    assert!(mappings[1].ends_with(" /lib/gone.so [FN]"), "{mappings:?}");
    assert!(raw.iter().any(|line| line.contains("parse() /src/app.c:21")));
    assert!(!raw.iter().any(|line| line.contains("peek")));
}

#[test]
fn spe_has_each_latency_as_a_value() {
    let mut story = story(Setup::default());
    for (ip, total) in [(MAIN, 300), (MAIN + 4, 50), (PARSE, 7)] {
        let load = op::load(ip, 0x9000).with_total_latency(total);
        story.spe(load.with_issue_latency(total / 10).with_translation_latency(2));
    }
    let recording = open(story.finish());
    let Some(samples) = top(&recording.query(), "") else { return };
    assert_eq!(samples, ["main 2 2", "parse() 1 1"]);
    let top = |value| top(&recording.query(), &format!("-sample_index={value}")).unwrap();
    assert_eq!(top("total_latency"), ["main 350 350", "parse() 7 7"]);
    let by_latency = Export::new(ExportFormat::Pprof).weight(Weight::Latency);
    let header = pprof(by_latency, &recording.query(), "-top").unwrap();
    assert!(header.contains(&"Type: total_latency".to_owned()), "{header:?}");
    assert_eq!(top("issue_latency"), ["main 35 35"]);
    assert_eq!(top("translation_latency"), ["main 4 4", "parse() 2 2"]);
}

#[test]
fn processes_that_load_a_library_apart_share_its_stacks() {
    let mut story = story(Setup::without_trace().sampling("cycles", 9, SampleType::empty()));
    for (task, bias) in [(Task::process(20), 0x7000_0000), (Task::process(30), 0x8000_0000)] {
        let library = Program::new("/lib/libz.so", bias, &["pack"]);
        story.name(task, "zip").map(task, &library).sample("cycles", task, library.address("pack"));
    }
    let (export, recording) = (Export::new(ExportFormat::Pprof), open(story.finish()));
    let Some(raw) = pprof(export, &recording.query(), "-raw") else { return };
    assert!(raw.contains(&"2 18: 1".to_owned()), "{raw:?}");
}

/// Requires each named function's own value to be its weight in the report.
#[track_caller]
fn assert_agrees_with_report(recording: &Opened, weight: &str) {
    let Some(nodes) = top(&recording.query(), "-noinlines") else { return };
    let own = nodes.iter().filter_map(|node| node.rsplit_once(' ')?.0.rsplit_once(' '));
    let own = own.map(|(name, value)| (name, value.parse::<u64>().unwrap()));
    let rows = json_lines(&report(&recording.query(), View::Function, Format::Jsonl));
    let total: u64 = rows.iter().map(|row| row[weight].as_u64().unwrap()).sum();
    assert_eq!(own.clone().map(|it| it.1).sum::<u64>(), total);

    let mut expected = BTreeMap::<&str, u64>::new();
    for row in rows.iter().filter(|row| row["symbol"].is_string() && row[weight] != 0) {
        let name = row["symbol"].as_str().unwrap();
        *expected.entry(name).or_default() += row[weight].as_u64().unwrap();
    }
    let named = own.filter(|&(name, value)| value > 0 && !name.starts_with(['[', '<']));
    assert!(expected.len() > 1);
    assert_eq!(BTreeMap::from_iter(named), expected);
}

#[test]
fn totals_agree_with_reports() {
    let spe = Simulation { records: 20_000, ..Simulation::default() };
    assert_agrees_with_report(&open(spe.run().0), "samples");
    assert_agrees_with_report(&open(hwtrace_testkit::pt::demo()), "instructions");
    assert_agrees_with_report(&open(hwtrace_testkit::etm::demo()), "instructions");
}

#[test]
fn a_recording_with_no_rows_is_an_empty_profile() {
    let recording = open(Story::default().finish());
    let Some(raw) = pprof(Export::new(ExportFormat::Pprof), &recording.query(), "-raw") else {
        return;
    };
    assert!(raw.iter().any(|line| line.starts_with("samples/count")), "{raw:?}");
}
