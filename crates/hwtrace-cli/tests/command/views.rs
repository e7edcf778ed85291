//! The views of `report` and `diff`, as keys and as text.

use hwtrace::abi::SampleType;
use hwtrace::spe::{DataSource, Events, Midr};
use hwtrace_testkit::elf::{ElfBuilder, Machine};
use hwtrace_testkit::{Program, Recorded, Setup, Story, Task, op};
use serde_json::json;

use crate::support::{put, run};

const SERVER: Task = Task::process(10);

/// `get` loads `table` from memory this many times, and `put` does twenty quick things.
fn recorded(loads: usize) -> Recorded {
    let elf = ElfBuilder::new(Machine::Aarch64).function("put", 0x40).function("get", 0x40);
    let app =
        Program::from_elf("/bin/app", 0, elf.line("get", 0, "/src/app.c", 12).variable("table", 8));
    let mut story = Story::new(Setup { cores: vec![Midr::NEOVERSE_N1], ..Setup::default() });
    story.name(SERVER, "server").map(SERVER, &app).at(100).switch_in(SERVER).at(200);
    let load = op::load(app.address("get"), app.address("table")).with_total_latency(300);
    let load = load.with_data_source(DataSource(14)).with_events(Events::L1D_REFILL);
    (0..loads).for_each(|_| _ = story.spe(load));
    (0..20).for_each(|_| _ = story.spe(op::other(app.address("put")).with_total_latency(1)));
    story.finish()
}

#[test]
fn each_view_has_its_keys() {
    let disk = recorded(2).write();
    for (words, expected) in [
        ("--by function", json!({"symbol": "put", "l1_miss_rate": null})),
        ("--weight latency", json!({"symbol": "get", "l1_miss_rate": 1.0})),
        ("--by line --source dram", json!({"file": "/src/app.c", "line": 12, "samples": 2})),
        ("--by dso --symbol put", json!({"dso": "/bin/app", "samples": 20})),
        ("--by cpu", json!({"cpu": 0, "samples": 22})),
        ("--by variable", json!({"variable": "table", "samples": 2, "total_latency": 600})),
        ("--by page", json!({"pid": 10, "samples": 2, "total_latency": 600})),
    ] {
        let rows = run(&disk, &format!("report --symfs symfs --format jsonl {words}")).rows();
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(&rows[0][key], value, "{key} of {words}");
        }
    }
}

#[test]
fn a_view_that_lacks_its_data_says_what_to_record() {
    let mut story = Story::new(Setup::without_trace().sampling("cycles", 1, SampleType::empty()));
    story.at(100).sample("cycles", SERVER, 0x1000);
    let (samples, spe) = (story.finish().write(), recorded(2).write());
    for (disk, words, phrase) in [
        (&samples, "--by variable", "perf mem record"),
        (&samples, "--by page", "perf mem record"),
        (&samples, "--by node", "perf mem record"),
        (&samples, "--by line", "`-g`"),
        (&samples, "--weight latency", "no latencies"),
        (&spe, "--by node", "which node has which memory"),
        (&spe, "--by branch --weight latency", "no effect"),
    ] {
        let outcome = run(disk, &format!("report --symfs symfs {words}"));
        assert!(outcome.code == Some(0) && outcome.err.contains(phrase), "{words}: {outcome:?}");
    }
}

#[test]
fn a_diff_has_the_largest_change_first_and_marks_noise() {
    let disk = recorded(100).write();
    put(&disk, "old.data", recorded(10).bytes());
    put(&disk, "near.data", recorded(95).bytes());
    let rows = run(&disk, "diff old.data perf.data --symfs symfs --format jsonl").rows();
    let first = ["symbol", "dso", "old", "new", "significant"].map(|key| &rows[0][key]);
    assert_eq!(json!(first), json!(["get", "/bin/app", 10, 100, true]));
    let text = |words: &str| run(&disk, &format!("diff --symfs symfs {words}")).quiet();
    assert!(text("old.data --by source").contains("+90  +900.0%"));
    assert!(text("near.data --old-symfs symfs").contains("+5  (noise)"));
    assert_eq!(run(&disk, "diff old.data --by page").code, Some(2));
    run(&disk, "diff absent.data").assert_fails_with(&["absent.data"]);
}
