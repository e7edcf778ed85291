//! Ranked tables.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hwtrace::spe::{Events, OperationKind, Record};
use hwtrace::{Filter, GapReason};
use hwtrace_report::{Cell, Format, View};
use hwtrace_testkit::{Program, Setup, Simulation, Story, Truth, op};
use serde_json::{Value, json};

use crate::support::*;

/// The rows that a report should have: most samples first, and ties in the order of their keys.
fn ranked<'t, K: Ord>(
    truths: impl IntoIterator<Item = &'t Truth>,
    key: impl Fn(&Truth) -> K,
    names: impl Fn(K) -> Value,
) -> Vec<Value> {
    let mut groups = BTreeMap::<K, Vec<_>>::new();
    truths.into_iter().for_each(|it| groups.entry(key(it)).or_default().push(it.record));
    let mut totals: Vec<_> = groups.into_iter().collect();
    totals.sort_by_key(|(_, records)| Reverse(records.len()));
    let row = |(key, records): (K, Vec<Record>)| {
        let mut row = names(key);
        let latency: u64 = records.iter().map(|it| u64::from(it.total_latency().unwrap())).sum();
        (row["samples"], row["total_latency"]) = (records.len().into(), latency.into());
        let with = |any| records.iter().filter(|it| it.events().unwrap().intersects(any)).count();
        for (key, access, miss) in [
            ("l1_miss_rate", Events::L1D_ACCESS, Events::L1D_REFILL),
            ("llc_miss_rate", Events::LLC_ACCESS, Events::LLC_MISS),
            ("tlb_miss_rate", Events::TLB_ACCESS, Events::TLB_WALK),
        ] {
            if let all @ 1.. = with(access | miss) {
                row[key] = ((1e4 * with(miss) as f64 / all as f64).round() / 1e4).into();
            }
        }
        row["event"] = "arm_spe_0//".into();
        row
    };
    totals.into_iter().map(row).collect()
}

fn by_function<'t>(truths: impl IntoIterator<Item = &'t Truth>) -> Vec<Value> {
    ranked(truths, |it| (it.dso, it.symbol), |(dso, symbol)| json!({"dso": dso, "symbol": symbol}))
}

#[test]
fn functions_are_ranked_by_their_true_counts() {
    let (recorded, truths) = Simulation::default().run();
    let rows = json_lines(&report(&open(recorded).query(), View::Function, Format::Jsonl));
    assert_eq!(rows, by_function(&truths));
}

#[test]
fn threads_are_ranked_under_each_of_their_names() {
    let (recorded, truths) = Simulation::default().run();
    let rows = json_lines(&report(&open(recorded).query(), View::Thread, Format::Jsonl));
    let key = |truth: &Truth| (truth.task.pid.0, truth.task.tid.0, truth.comm);
    let names = |(pid, tid, comm)| json!({"pid": pid, "tid": tid, "comm": comm});
    assert_eq!(rows, ranked(&truths, key, names));
}

#[test]
fn a_filter_decides_what_is_counted() {
    let (recorded, truths) = Simulation::default().run();
    let recording = open(recorded);
    let query = recording.query().filter(Filter::new().ops([OperationKind::Load]).min_latency(100));
    let slow = truths.iter().filter(|truth| truth.record.total_latency() >= Some(100));
    assert_eq!(json_lines(&report(&query, View::Function, Format::Jsonl)), by_function(slow));
}

#[test]
fn events_are_counted_apart_and_unknown_code_is_counted_too() {
    let recording = open(one_of_each(Setup::default()).0);
    let spe = "arm_spe_0//";
    assert_eq!(
        json_lines(&report(&recording.query(), View::Function, Format::Jsonl)),
        [
            json!({
                "dso": "/bin/app", "symbol": "main", "samples": 2, "total_latency": 309,
                "event": spe, "l1_miss_rate": 1.0,
            }),
            json!({"samples": 1, "event": spe}),
            json!({
                "dso": "/lib/gone.so", "dso_offset": "0x10", "samples": 1, "period": 500,
                "total_latency": 77, "event": "faults",
            }),
        ]
    );
    assert_eq!(
        squeezed(&report(&recording.query(), View::Function, Format::Text)),
        [
            "share period samples mean latency L1 miss event dso symbol",
            "66.67% - 2 154.5 100.0% arm_spe_0// /bin/app main",
            "33.33% - 1 - - arm_spe_0// - -",
            "100.00% 500 1 77.0 - faults /lib/gone.so [unknown] (busiest at +0x10)",
        ]
    );
}

#[test]
fn every_view_tells_of_the_gaps_even_if_it_has_no_rows() {
    let recording = open(one_of_each(Setup::default()).0);
    for view in View::NAMES.iter().map(|name| name.parse::<View>().unwrap()) {
        let gaps = hwtrace_report::Report::new(view).table(&recording.query()).1;
        let expected = [(GapReason::Truncated, 1), (GapReason::LostRecords, 1)];
        assert_eq!(Vec::from_iter(gaps.iter()), expected, "{view}");
    }
}

#[test]
fn csv_agrees_with_json_key_by_key() {
    let recording = open(one_of_each(Setup::default()).0);
    for view in [View::Function, View::Thread] {
        assert_csv_matches_json(|format| report(&recording.query(), view, format));
    }
}

#[test]
fn ties_go_by_name_and_a_shortened_table_keeps_its_shares() {
    let app = Program::new("/bin/app", 0, &["zip", "hot", "add"]);
    let mut story = Story::default();
    story.map(SERVER, &app).at(100).switch_in(SERVER);
    for function in ["zip", "hot", "add", "hot"] {
        story.spe(op::other(app.address(function)));
    }
    let (mut table, _) =
        hwtrace_report::Report::new(View::Function).table(&open(story.finish()).query());
    assert_eq!(table.get(2, "symbol"), Some(&Cell::from("zip")));
    table.truncate(2);
    assert_eq!(
        squeezed(&written(|out| table.write(Format::Text, out)))[1..],
        ["50.00% 2 /bin/app hot", "25.00% 1 /bin/app add", "... and 1 more"]
    );
}

#[test]
fn an_empty_table_says_so_only_in_text() {
    let recording = open(Story::default().finish());
    let [text, json, csv] = FORMATS.map(|format| report(&recording.query(), View::Thread, format));
    assert_eq!((text.as_str(), json.as_str()), ("(no rows)\n", ""));
    let rates = "l1_miss_rate,llc_miss_rate,tlb_miss_rate";
    assert_eq!(csv, format!("pid,tid,comm,samples,period,total_latency,event,{rates}\n"));
}
