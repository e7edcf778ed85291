//! A recording at a glance.

use hwtrace::abi::Endian;
use hwtrace::{Conversion, Counter};
use hwtrace_report::Format;
use hwtrace_testkit::{Clock, Container, Setup, Story, Task};
use serde_json::{Value, json};

use crate::support::*;

/// The JSON rows of one kind, each as a list of the values of these keys.
pub(crate) fn section(recording: &Opened, kind: &str, keys: &[&str]) -> Value {
    let rows = json_lines(&info(recording, Format::Jsonl));
    let rows = rows.iter().filter(|row| row["kind"] == kind);
    rows.map(|row| keys.iter().map(|&key| row[key].clone()).collect::<Value>()).collect()
}

#[test]
fn it_describes_the_machine_events_clock_threads_trace_losses_and_binaries() {
    let recording = open(one_of_each(Setup::default()).0);
    let check = |kind, keys: &[&str], rows| assert_eq!(section(&recording, kind, keys), rows);
    check("recording", &["form", "byte_order", "trace"], json!([["file", "little", "arm-spe"]]));
    check("machine", &["hostname", "arch"], json!([["simulated", "aarch64"]]));
    check(
        "clock",
        &["clock", "first_time", "last_time", "counter_hz"],
        json!([["perf", 2_000_000_100, 2_000_000_600, 1_000_000_000]]),
    );
    check(
        "event",
        &["event", "period", "samples"],
        json!([["arm_spe_0//", 1024, 0], ["faults", 500, 1]]),
    );
    check(
        "buffer",
        &["cpu", "bytes", "truncated", "collisions", "mode"],
        json!([[0, 24, 0, 1, "stream"], [1, 88, 1, 0, "stream"]]),
    );
    check("thread", &["pid", "tid", "comm"], json!([[10, 10, "server"], [10, 11, "worker"]]));
    check(
        "loss",
        &["reason", "gaps", "count"],
        json!([["truncated", 1, null], ["lost-records", 1, 3]]),
    );
    check("missing-binary", &["dso"], json!([["/lib/gone.so"]]));
}

#[test]
fn a_process_with_generated_code_and_no_map_of_it_is_listed_once() {
    let (mut story, client) = (Story::default(), Task::process(20));
    story.map_range(SERVER, "//anon", 0x7000..0x8000).map_range(client, "//anon", 0x7000..0x8000);
    story.map_range(client, "/memfd:code", 0x9000..0xa000);
    let recording = open(story.finish().with_file("/tmp/perf-10.map", "7000 40 fib\n"));
    assert_eq!(section(&recording, "missing-binary", &["dso"]), json!([["//anon"]]));
    assert!(info(&recording, Format::Text).contains("perf-20.map"));
    let found = section(&recording, "binary", &["dso", "evidence", "path"]);
    let [map] = &found.as_array().unwrap()[..] else { panic!("{found}") };
    assert_eq!([&map[0], &map[1]], ["//anon", "given"]);
    assert!(map[2].as_str().unwrap().ends_with("perf-10.map"));
}

#[test]
fn it_tells_of_a_pipe_another_byte_order_another_clock_and_a_short_counter() {
    let conversion = Conversion::new(21, 40 << 21, 0).unwrap();
    let mut story = Story::new(Setup {
        container: Container::Pipe,
        endian: Endian::Big,
        clock: Clock::Monotonic,
        conversion: conversion.with_short_counter(Counter(5), (1 << 56) - 1).unwrap(),
        ..Setup::default()
    });
    story.at(100).name(SERVER, "server");
    let recording = open(story.finish());
    assert_eq!(section(&recording, "recording", &["form", "byte_order"]), json!([["pipe", "big"]]));
    assert_eq!(
        section(&recording, "clock", &["clock", "counter_hz", "counter_bits"]),
        json!([["monotonic", 25_000_000, 56]])
    );
}

#[test]
fn text_and_csv_hold_the_same_facts() {
    let recording = open(one_of_each(Setup::default()).0);
    let text = squeezed(&info(&recording, Format::Text));
    for line in ["hostname simulated", "first time 2.000000100 s", "faults 500 1", "10 11 worker"] {
        assert!(text.iter().any(|found| found == line), "{line} in {text:#?}");
    }

    let (json, csv) = (info(&recording, Format::Jsonl), info(&recording, Format::Csv));
    let (json, csv) = (json_lines(&json), csv_rows(&csv));
    assert_eq!(csv.len(), json.iter().map(|row| row.as_object().unwrap().len() - 1).sum::<usize>());
    for fact in csv {
        let mut rows = json.iter().filter(|row| row["kind"] == fact["kind"]);
        let value = &rows.nth(fact["index"].parse().unwrap()).unwrap()[&fact["key"]];
        assert_eq!(value.as_str().map_or_else(|| value.to_string(), Into::into), fact["value"]);
    }
}

#[test]
fn text_lists_twenty_threads_and_json_lists_all() {
    let mut story = Story::default();
    (100..130).for_each(|tid| _ = story.name(SERVER.thread(tid), "pool"));
    let recording = open(story.finish());
    let text = info(&recording, Format::Text);
    assert_eq!(text.matches("pool").count(), 20);
    assert!(text.contains("... and 10 more") && text.contains("Losses: none"), "{text}");
    assert_eq!(info(&recording, Format::Jsonl).matches("pool").count(), 30);
}
