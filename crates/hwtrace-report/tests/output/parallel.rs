//! The number of threads changes nothing.

use std::io::ErrorKind;
use std::num::NonZeroUsize;
use std::sync::LazyLock;

use hwtrace::{Query, Recording};
use hwtrace_report::{Format, Script, Summary, View};
use hwtrace_testkit::{Program, Recorded, Simulation, Story, op};

use crate::support::*;

/// More than eight threads take in one turn each.
const RECORDS: usize = 40_000;

static LARGE: LazyLock<Recorded> =
    LazyLock::new(|| Simulation { records: RECORDS, ..Simulation::default() }.run().0);

fn on_threads<'r>(recording: &'r Recording<'_>, threads: usize) -> Query<'r> {
    recording.query().threads(NonZeroUsize::new(threads).unwrap())
}

#[test]
fn a_script_is_the_same_on_one_thread_and_on_eight() {
    let recording = open(LARGE.clone());
    for format in FORMATS {
        let [one, eight] = [1, 8].map(|threads| script(&on_threads(&recording, threads), format));
        assert_eq!(one.lines().count(), RECORDS + usize::from(format == Format::Csv));
        assert!(one == eight, "{format}");
    }
}

#[test]
fn a_report_is_the_same_on_one_thread_and_on_eight() {
    let recording = open(LARGE.clone());
    for view in View::NAMES.iter().map(|name| name.parse().unwrap()) {
        let write = |threads| report(&on_threads(&recording, threads), view, Format::Csv);
        assert_eq!(write(1), write(8));
    }
    let summary =
        |threads| written(|out| Summary::new().write(&on_threads(&recording, threads), out));
    assert_eq!(summary(1), summary(8));
}

#[test]
fn more_addresses_than_are_held_at_once_are_all_counted() {
    let mut story = Story::default();
    story.switch_in(SERVER).at(1);
    (0..300_000).for_each(|index| _ = story.spe(op::other(0x1000 + 4 * index)));
    let recording = open(story.finish());
    for threads in [1, 8] {
        let rows = report(&on_threads(&recording, threads), View::Function, Format::Jsonl);
        assert!(json_lines(&rows).iter().map(|row| &row["samples"]).eq([300_000].iter()));
    }
}

#[test]
fn very_long_lines_stay_whole_and_in_order() {
    let name = "long".repeat(10_000);
    let app = Program::new("/bin/app", 0, &[&name]);
    let mut story = Story::default();
    story.map(SERVER, &app).switch_in(SERVER);
    (1..=400).for_each(|time| _ = story.at(time).spe(op::other(app.address(&name))));
    let recording = open(story.finish());
    // With so many threads, a first batch is more than one may hold.
    let text = script(&on_threads(&recording, 64), Format::Text);
    assert_eq!(text.lines().count(), 400);
    for (time, line) in (1..).zip(text.lines()) {
        assert!(line.contains(&format!("0.{time:09}:")) && line.len() > name.len(), "{line}");
    }
}

#[test]
fn a_failed_write_stops_every_thread_and_is_returned() {
    let recording = open(LARGE.clone());
    for threads in [1, 8] {
        let mut room = vec![0; 1 << 20];
        let outcome =
            Script::new(Format::Text).write(&on_threads(&recording, threads), &mut room[..]);
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::WriteZero);
    }
}
