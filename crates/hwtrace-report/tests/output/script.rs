//! One line for each row.

use hwtrace::{Counter, GapReason};
use hwtrace_report::{Format, Script};
use hwtrace_testkit::{Clock, Setup, Simulation, Story, op};
use serde_json::json;

use crate::support::*;

#[test]
fn json_lines_have_every_known_value_and_no_other_key() {
    let (recorded, [truncated, lost]) = one_of_each(Setup::default());
    let expected = [
        json!({
            "kind": "spe", "time": 2_000_000_100, "cpu": 1, "pid": 10, "tid": 11, "comm": "worker",
            "ip": "0x401008", "symbol": "main", "offset": 8, "dso": "/bin/app", "el": 0,
            "op": "load", "details": ["general-register"],
            "events": ["retired", "l1d-refill"], "event_bits": 10,
            "total_latency": 300, "issue_latency": 20, "translation_latency": 0,
            "addr": "0xffff1230", "addr_tag": 42, "phys_addr": "0x81230",
            "raw_source": 14, "source": "dram", "counter": 2_001_000_100,
        }),
        json!({
            "kind": "spe", "time": 2_000_000_200, "cpu": 1, "pid": 10, "tid": 11, "comm": "worker",
            "ip": "0x401010", "symbol": "main", "offset": 16, "dso": "/bin/app", "el": 0,
            "op": "branch", "details": ["conditional"], "events": ["mispredicted"],
            "event_bits": 128, "total_latency": 9, "target": "0x401044", "target_symbol": "parse",
            "counter": 2_001_000_200,
        }),
        json!({
            "kind": "spe", "time": 2_000_000_300, "cpu": 0, "ip": "0x1234", "el": 0,
            "op": "other", "details": [], "counter": 2_001_000_300,
        }),
        json!({
            "kind": "sample", "time": 2_000_000_400, "cpu": 0, "pid": 10, "tid": 10,
            "comm": "server", "ip": "0x7010", "dso": "/lib/gone.so", "addr": "0x9000",
            "event": "faults", "period": 500, "weight": 77, "dso_offset": "0x10",
        }),
        json!({
            "kind": "gap", "time": 2_000_000_500, "cpu": 1, "reason": "truncated",
            "file_offset": truncated,
        }),
        json!({
            "kind": "gap", "time": 2_000_000_600, "cpu": 1, "reason": "lost-records",
            "file_offset": lost, "count": 3,
        }),
    ];
    let rows = json_lines(&script(&open(recorded).query(), Format::Jsonl));
    assert_eq!(rows.len(), expected.len());
    rows.iter().zip(&expected).for_each(|(row, expected)| assert_eq!(row, expected));
}

#[test]
fn text_opens_as_perfs_does_and_shows_gaps_as_comments() {
    let (recorded, [truncated, _]) = one_of_each(Setup::default());
    let lines = squeezed(&script(&open(recorded).query(), Format::Text));
    let openings = [
        "worker 10/11 [001] 2.000000100: load 401008 main+0x8 (/bin/app) latency=300 issue=20 \
         translation=0 addr=0xffff1230 phys=0x81230 source=dram",
        "worker 10/11 [001] 2.000000200: branch 401010 main+0x10 (/bin/app) latency=9 \
         target=0x401044 <parse+0x4> details=conditional events=mispredicted",
        "[unknown] ?/? [000] 2.000000300: other 1234 [unknown] ([unknown])",
        "server 10/10 [000] 2.000000400: 500 faults: 7010 [unknown]+0x10 (/lib/gone.so) \
         addr=0x9000 weight=77",
        "# gap: ",
        "# gap: ",
    ];
    assert_eq!(lines.len(), openings.len());
    lines.iter().zip(openings).for_each(|(line, start)| assert!(line.starts_with(start), "{line}"));
    assert!(lines[4].ends_with(&format!("on CPU 1 at 2.000000500 s, at byte {truncated}")));
}

#[test]
fn csv_agrees_with_json_key_by_key() {
    let busy = Simulation { records: 500, ..Simulation::default() }.run().0;
    for recording in [one_of_each(Setup::default()).0, busy].map(open) {
        let write = |format| Script::new(format).lines(true);
        assert_csv_matches_json(|format| {
            written(|out| write(format).write(&recording.query(), out))
        });
    }
}

#[test]
fn every_line_of_a_busy_machine_tells_the_truth() {
    let (recorded, truths) = Simulation::default().run();
    let rows = json_lines(&script(&open(recorded).query(), Format::Jsonl));
    assert_eq!(rows.len(), truths.len());
    for (row, truth) in rows.iter().zip(truths) {
        let (record, hex) = (truth.record, |address| format!("{address:#x}"));
        let expected = json!({
            "time": truth.time.0, "cpu": truth.cpu.0, "pid": truth.task.pid.0,
            "tid": truth.task.tid.0, "comm": truth.comm, "dso": truth.dso,
            "symbol": truth.symbol, "offset": truth.offset,
            "ip": record.pc().map(|pc| hex(pc.address())),
            "el": record.pc().map(|pc| pc.el()),
            "op": record.operation().map(|operation| operation.kind().name()),
            "addr": record.data_address().map(|address| hex(address.address())),
            "target": record.target().map(|target| hex(target.address())),
            "target_symbol": record.target().map(|_| truth.symbol),
            "event_bits": record.events().map(|events| events.bits()),
            "total_latency": record.total_latency(),
            "raw_source": record.data_source().map(|source| source.0),
        });
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(&row[key], value, "{key} of {row}");
        }
    }
}

#[test]
fn numbers_of_every_length_are_written_exactly() {
    let powers = (0..20).map(|power| 10u64.pow(power)).chain((1..64).map(|power| 1 << power));
    let numbers: Vec<u64> = powers.flat_map(|power| [power - 1, power]).chain([u64::MAX]).collect();
    let mut story = Story::new(Setup { clock: Clock::Unstated, ..Setup::default() });
    for &number in &numbers {
        story.spe(op::load(0x1000, number >> 9).with_counter(Counter(number)));
    }
    let rows = json_lines(&script(&open(story.finish()).query(), Format::Jsonl));
    let found: Vec<_> = rows.iter().map(|row| json!([row["counter"], row["addr"]])).collect();
    let expected = numbers.iter().map(|number| json!([number, format!("{:#x}", number >> 9)]));
    assert_eq!(found, expected.collect::<Vec<_>>());
}

#[test]
fn source_lines_are_added_on_request() {
    let recording = open(one_of_each(Setup::default()).0);
    let write =
        |format| written(|out| Script::new(format).lines(true).write(&recording.query(), out));
    let load = &json_lines(&write(Format::Jsonl))[0];
    assert_eq!((&load["file"], &load["line"]), (&json!("/src/app.c"), &json!(12)));
    assert!(write(Format::Text).contains("(/bin/app) /src/app.c:12 "));
}

#[test]
fn the_gaps_are_tallied() {
    let recording = open(one_of_each(Setup::default()).0);
    let gaps = Script::new(Format::Text).write(&recording.query(), std::io::sink()).unwrap().gaps;
    assert!(gaps.iter().eq([(GapReason::Truncated, 1), (GapReason::LostRecords, 1)]));
    assert_eq!(gaps.to_string(), "2 gaps: 1 truncated, 1 lost-records (3 lost)");
}

#[test]
fn without_rows_only_csvs_header_is_written() {
    let recording = open(Story::default().finish());
    assert_eq!(FORMATS.map(|format| script(&recording.query(), format).lines().count()), [0, 0, 1]);
}
