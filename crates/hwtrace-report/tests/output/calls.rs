//! The views and the script of calls. Their counting is tested in hwtrace-analysis.

use hwtrace::{Filter, Query, Time};
use hwtrace_report::{Export, ExportFormat, Format, Remedy, Report, Script, View};
use hwtrace_testkit::pt::{self, Options, Simulation};
use serde_json::Value;

use crate::support::*;

fn calls(query: &Query<'_>, format: Format) -> String {
    written(|out| Script::new(format).calls(true).write(query, out))
}

fn sum(rows: &[Value], key: &str) -> u64 {
    rows.iter().map(|row| row[key].as_u64().unwrap()).sum()
}

fn timed() -> Opened {
    let options = Options { cyc: true, ..Simulation::default().options };
    open(Simulation { options, ..Simulation::default() }.run().recorded)
}

#[test]
fn the_outermost_calls_hold_every_instruction_in_each_format() {
    let outcome = Simulation::default().run();
    let recording = open(outcome.recorded);
    let query = recording.query();
    let rows = json_lines(&calls(&query, Format::Jsonl));
    let outermost = Vec::from_iter(rows.iter().filter(|row| row["depth"] == 0).cloned());
    assert!(outermost.iter().all(|row| row["symbol"] == "main" && row["partial"] == true));
    assert_eq!(sum(&outermost, "instructions"), outcome.instructions);
    assert_csv_matches_json(|format| calls(&query, format));
    let text = calls(&query, Format::Text);
    assert_eq!(text.matches(" {\n").count(), text.matches("} ").count());
    assert_eq!(calls(&query.clone().piece_rows(1), Format::Text), text);
}

#[test]
fn the_slowest_call_is_shown_by_its_time_and_thread() {
    let recording = timed();
    let all = json_lines(&calls(&recording.query(), Format::Jsonl));
    for function in
        json_lines(&report(&recording.query(), View::Duration, Format::Jsonl)).iter().take(5)
    {
        let is_its = |row: &&Value| ["symbol", "dso"].iter().all(|&key| row[key] == function[key]);
        let whole =
            Vec::from_iter(all.iter().filter(is_its).filter(|it| it["partial"] != true).cloned());
        assert_eq!(function["calls"], whole.len());
        assert_eq!(function["total_duration"], sum(&whole, "duration"));

        let [start, end, tid] = ["slowest_time", "slowest_end", "slowest_tid"]
            .map(|key| function[key].as_u64().unwrap());
        let filter = Filter::new().tids([hwtrace::Tid(tid as u32)]).time(Time(start)..=Time(end));
        let shown = json_lines(&calls(&recording.query().filter(filter), Format::Jsonl));
        assert!(shown.len() < all.len() && shown.iter().all(|row| all.contains(row)));
        assert!(shown.iter().filter(is_its).any(|row| row["duration"] == function["duration_max"]));
        assert_eq!(shown.last().unwrap()["symbol"], "main");
    }
}

#[test]
fn callers_callees_and_the_tree_agree_with_the_functions() {
    let recording = open(pt::demo());
    let view = |query: &Query<'_>, view| json_lines(&report(query, view, Format::Jsonl));
    let functions = view(&recording.query(), View::Function);
    for function in functions.iter().filter(|row| row["symbol"] != "main").take(4) {
        let [symbol, dso] = ["symbol", "dso"].map(|key| function[key].as_str().unwrap());
        let query = recording.query().filter(Filter::new().symbols([symbol]).dsos([dso]));
        let (callers, callees) = (view(&query, View::Caller), view(&query, View::Callee));
        assert_eq!(function["inclusive"], sum(&callers, "inclusive"));
        assert_eq!(function["calls"], sum(&callers, "calls"));
        let own = function["instructions"].as_u64().unwrap();
        assert_eq!(function["inclusive"], own + sum(&callees, "inclusive"));
    }
    assert_eq!(
        sum(&view(&recording.query(), View::Tree), "weight"),
        sum(&functions, "instructions")
    );
}

#[test]
fn a_filter_on_code_leaves_its_functions_their_calls() {
    let recording = open(pt::demo());
    let view = |filter| {
        json_lines(&report(&recording.query().filter(filter), View::Function, Format::Jsonl))
    };
    let all = view(Filter::new());
    let only = |key: &str, row: &Value| {
        Vec::from_iter(all.iter().filter(|it| it[key] == row[key]).cloned())
    };
    let called = Vec::from_iter(all.iter().filter(|row| row["calls"] != 0));
    for row in &called[..3] {
        let [symbol, dso] = ["symbol", "dso"].map(|key| row[key].as_str().unwrap());
        assert_eq!(view(Filter::new().symbols([symbol])), only("symbol", row));
        assert_eq!(view(Filter::new().dsos([dso])), only("dso", row));
    }
}

#[test]
fn a_view_of_calls_says_what_it_needs() {
    let (spe, flow) = (open(hwtrace_testkit::demo()), open(pt::demo()));
    let remedy = |recording: &Opened, view| {
        let written = Report::new(view).write(&recording.query(), Format::Text, Vec::new());
        remedies(&written.unwrap().notes)
    };
    assert!(remedy(&spe, View::Duration).contains(&Remedy::RecordTimedFlow));
    assert!(remedy(&spe, View::Tree).contains(&Remedy::RecordStacks));
    assert!(remedy(&flow, View::Caller).contains(&Remedy::ChooseFunction));
    let remarks = Script::new(Format::Text).calls(true).write(&spe.query(), Vec::new()).unwrap();
    assert_eq!(remedies(&remarks.notes), [Remedy::RecordFlow]);
    assert_eq!(
        remarks.notes[0].to_string(),
        "calls and returns need control flow; record Intel PT or CoreSight"
    );
}

#[test]
fn folded_stacks_can_weigh_latency() {
    let recording = open(hwtrace_testkit::demo());
    let export = Export::new(ExportFormat::Folded).weight(hwtrace_analysis::Weight::Latency);
    let folded = String::from_utf8(exported(export, &recording.query())).unwrap();
    let counts =
        folded.lines().map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap());
    let latencies = recording.rows().filter_map(|row| row.as_spe()?.total_latency());
    assert_eq!(counts.sum::<u64>(), latencies.map(u64::from).sum::<u64>());
    assert!(folded.lines().map(|line| line.rsplit_once(' ').unwrap().0).is_sorted());
}
