//! The members that loads and stores touched.

use hwtrace::spe::{DataSource, Midr};
use hwtrace_report::{Format, Remedy, Report, View};
use hwtrace_testkit::{Setup, Story, op, typed};
use serde_json::json;

use crate::support::*;

const HEAP: u64 = 0x7000_0000;

/// Two threads fight over a node on the heap. There are also loads of static and of untyped data.
fn nodes() -> Opened {
    let app = typed(0x10_0000, 2, 1000);
    let (walk, nodes) = (app.address("walk1"), app.address("nodes"));
    let mut story = Story::new(Setup { cores: vec![Midr::NEOVERSE_N1; 2], ..Setup::default() });
    story.map(SERVER, &app).on(1).at(10).switch_in(WORKER).spe(op::store(walk + 4, HEAP + 12));
    story.on(0).switch_in(SERVER).spe(op::other(walk + 12));
    for index in 0..4 {
        let from_peer = op::load(walk, HEAP + 16).with_data_source(DataSource(9));
        story.spe(from_peer.with_total_latency(100));
        story.spe(op::load(walk + 8, nodes + 300 * 24 * index).with_total_latency(5));
    }
    story.spe(op::load(walk + 8, HEAP + 0x1000));
    open(story.finish())
}

#[test]
fn members_are_ranked_and_the_named_share_is_told() {
    let recording = nodes();
    let keys = ["type", "field", "field_offset", "field_size", "samples", "total_latency"];
    assert_eq!(
        columns(&recording.query(), View::Field, &keys),
        json!([
            ["node", "key", 0, 8, 4, 20],
            ["node", "next", 16, 8, 4, 400],
            [null, null, null, null, 1, null],
            ["node", "at.y", 12, 4, 1, null],
        ])
    );
    let (table, _) = Report::new(View::Field).top(1).table(&recording.query());
    assert_eq!(
        causes(table.notes()),
        ["named 90.0% of the accesses: 90.0% by member, and 0.0% by type alone"]
    );
    assert!(report(&recording.query(), View::Field, Format::Text).contains("node.at.y"));
}

#[test]
fn a_contended_line_has_its_members() {
    let lines = json_lines(&report(&nodes().query(), View::Sharing, Format::Jsonl));
    let users = lines[0]["accesses"].as_array().unwrap().iter();
    let members = Vec::from_iter(users.map(|it| json!([it["offset"], it["type"], it["field"]])));
    assert_eq!(members, [json!([16, "node", "next"]), json!([12, "node", "at.y"])]);
}

#[test]
fn without_types_it_says_what_to_build() {
    let recording = open(hwtrace_testkit::demo());
    let (table, _) = Report::new(View::Field).table(&recording.query());
    assert!(table.notes()[0].cause().starts_with("named 0.0%"));
    assert_eq!(remedies(table.notes()), [Remedy::ProvideDebugInfo]);
}
