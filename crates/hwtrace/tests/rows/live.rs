//! A stream gives the rows of the same bytes read as a file, wherever it is split.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use hwtrace::abi::SampleType;
use hwtrace::{Finder, Live, Recording, Row};
use hwtrace_testkit::{
    OnDisk, Recorded, Setup, Simulation, Story, Task, etm, pt, specimen, streamed,
};
use proptest::prelude::*;

use crate::support::{BIAS, CLIENT, SERVER, folded, in_order, place, program, split_everywhere};

const SCOPES: [pt::Scope; 4] =
    [pt::Scope::Tasks, pt::Scope::Threads, pt::Scope::Cpus, pt::Scope::CpusAndKernel];

/// All that a row says, in words that mean the same in any recording.
pub(crate) fn describe(recording: &Recording<'_>, row: &Row) -> String {
    let own = match row {
        Row::Spe(op) => format!("{:?}", op.record()),
        Row::Sample(it) => format!("{:?}", Vec::from_iter(recording.counts(it))),
        Row::Branch(it) => {
            format!("{:?} {} {}", it.kind(), it.instructions(), place(recording, it.target()))
        }
        Row::PtWrite(it) => format!("{:?}", it.payload()),
        Row::Gap(gap) => gap.to_string(),
        _ => format!("{row:?}"),
    };
    let (name, place) = (recording.thread_name(row.thread()), place(recording, row.ip()));
    format!("{:?} {:?} {:?} {name:?} {place} {own}", row.time(), row.cpu(), row.thread())
}

pub(crate) fn described(recording: &Recording<'_>) -> Vec<String> {
    recording.rows().map(|row| describe(recording, &row)).collect()
}

/// Pushes bytes in pieces of these sizes in turn, and takes all that it can after each.
pub(crate) fn parts(mut live: Live, mut bytes: &[u8], sizes: &[usize]) -> Vec<Recording<'static>> {
    let (mut parts, mut sizes) = (Vec::new(), sizes.iter().cycle());
    while !bytes.is_empty() {
        live.push(bytes.split_off(..bytes.len().min(*sizes.next().unwrap())).unwrap()).unwrap();
        parts.extend(std::iter::from_fn(|| live.take()));
    }
    live.end().unwrap();
    parts.extend(std::iter::from_fn(|| live.take()));
    parts
}

struct Case {
    name: String,
    disk: OnDisk,
    bytes: Vec<u8>,
    span: Duration,
    rows: Vec<String>,
    edges: BTreeMap<String, u64>,
}

impl Case {
    /// The recording's time is cut into about so many rounds.
    fn new(name: String, recorded: &Recorded, rounds: u64) -> Self {
        let (disk, file) = (recorded.write(), recorded.bytes());
        let span = Recording::from_bytes(&file).unwrap().time_span();
        let span = span.map_or(1000, |(first, last)| last.0 - first.0);
        let bytes = streamed(&file, (span / rounds).max(4));
        let finder = Finder::new().symfs(disk.symfs());
        let whole = Recording::from_bytes(&bytes).unwrap().with_finder(finder);
        let (rows, edges) = (described(&whole), edges(std::slice::from_ref(&whole)));
        assert!(!rows.is_empty(), "{name}");
        drop(whole);
        Self { name, disk, bytes, span: Duration::from_nanos(span), rows, edges }
    }

    fn live(&self) -> Live {
        Live::new().with_finder(Finder::new().symfs(self.disk.symfs()))
    }

    fn check(&self, rows: &[String], expected: &[String]) {
        let first = rows.iter().zip(expected).position(|(ours, theirs)| ours != theirs);
        let pair = first.map(|first| (&rows[first], &expected[first]));
        assert_eq!((pair, rows.len()), (None, expected.len()), "{}, at {first:?}", self.name);
    }

    fn check_in_any_order(&self, mut rows: Vec<String>) {
        let mut expected = self.rows.clone();
        rows.sort_unstable();
        expected.sort_unstable();
        self.check(&rows, &expected);
    }
}

fn edges(recordings: &[Recording<'_>]) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for recording in recordings {
        let all = recording.query().fold_edges(
            Vec::new,
            |all, edge| all.push(*edge),
            |_, _| {},
            |one, other| [one, other].concat(),
        );
        for edge in all {
            let [from, to] = [edge.ip(), edge.target()].map(|end| place(recording, end));
            *counts.entry(format!("{from} {to}")).or_default() += edge.instructions();
        }
    }
    counts
}

fn samples() -> Recorded {
    let mut story = Story::new(Setup::without_trace().sampling("cycles", 100, SampleType::empty()));
    story.name(SERVER, "server").map(SERVER, &program("serve"));
    for round in 1..60 {
        let (time, child) = (1000 * round, Task::process(100 + round as u32 % 7));
        story.on(0).at(time).fork(SERVER, child).at(time + 10).sample(
            "cycles",
            child,
            BIAS + 0x1000,
        );
        story.on(1).at(time + 20).exec(child, format!("job{round}")).map(child, &program("work"));
        story.on(2).at(time + 30).sample("cycles", child, BIAS + 0x1000).exit(child);
        story.on(3).at(time + 30).sample("cycles", CLIENT, BIAS).lose_records(round % 5);
    }
    story.finish()
}

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let mut cases = vec![Case::new("samples".into(), &samples(), 40)];
    cases.extend(specimen::all().iter().map(|(name, it)| Case::new((*name).into(), it, 12)));
    for seed in 0..2 {
        let usual = Simulation { seed, records: 1500, ..Simulation::default() };
        let simulation = Simulation { context_packets: seed == 1, ..usual };
        cases.push(Case::new(format!("SPE {seed}"), &simulation.run().0, 40));
    }
    for (seed, scope) in (0..8).zip(SCOPES.into_iter().cycle()) {
        let usual = pt::Options { psb_bytes: 100, ..pt::Options::default() };
        let options = pt::Options { cyc: seed >= 4, defers_tips: seed >= 4, ..usual };
        let usual = pt::Simulation { seed, scope, options, ..pt::Simulation::default() };
        let simulation = pt::Simulation { instructions: 8000, time_slice: 700, ..usual };
        cases.push(Case::new(format!("PT {seed}"), &simulation.run().recorded, 30));
    }
    for (seed, scope) in (0..16).zip(SCOPES.into_iter().cycle()) {
        let usual = etm::Simulation { seed, scope, forks: true, ..etm::Simulation::default() };
        let sink = [etm::Sink::Shared, etm::Sink::Trbe][seed as usize / 4 % 2];
        let options = etm::Options { is_ete: sink == etm::Sink::Trbe, ..usual.hardware.options };
        let has_virtual_timestamps = seed >= 8;
        let hardware = etm::Hardware { sink, options, has_virtual_timestamps, ..usual.hardware };
        let simulation = etm::Simulation { hardware, instructions: 8000, time_slice: 400, ..usual };
        cases.push(Case::new(format!("ETM {seed}"), &simulation.run().recorded, 30));
    }
    cases
});

#[test]
fn rows_come_before_the_end() {
    for case in CASES.iter().filter(|case| case.rows.len() > 200) {
        let parts = parts(case.live(), &case.bytes, &[50]);
        case.check(&Vec::from_iter(parts.iter().flat_map(described)), &case.rows);
        let last = parts.last().unwrap().rows().count();
        assert!(last < case.rows.len(), "{}: all came at the end", case.name);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(6))]

    #[test]
    fn the_split_changes_no_row(sizes in prop::collection::vec(1..3000usize, 1..20)) {
        for case in &*CASES {
            let parts = parts(case.live(), &case.bytes, &sizes);
            case.check(&Vec::from_iter(parts.iter().flat_map(described)), &case.rows);
            prop_assert_eq!(&edges(&parts), &case.edges, "{}", case.name);
        }
    }

    #[test]
    fn intervals_change_no_row(size in 1..20_000usize, count in 1..40u32) {
        for case in &*CASES {
            let parts = parts(case.live().interval(case.span / count), &case.bytes, &[size]);
            case.check(&Vec::from_iter(parts.iter().flat_map(described)), &case.rows);
        }
    }
}

#[test]
fn each_way_to_read_a_part_gives_its_rows() {
    for case in &*CASES {
        let parts = parts(case.live(), &case.bytes, &[2000]);
        let read = |way: fn(&hwtrace::Query<'_>) -> Vec<Row>| {
            let rows =
                |part| way(&split_everywhere(part)).into_iter().map(move |it| describe(part, &it));
            Vec::from_iter(parts.iter().flat_map(rows))
        };
        case.check(&read(in_order), &case.rows);
        case.check_in_any_order(read(folded));
    }
}

#[test]
fn impatience_changes_only_the_order() {
    for case in &*CASES {
        let parts = parts(case.live().patience(Duration::ZERO), &case.bytes, &[100]);
        case.check_in_any_order(parts.iter().flat_map(described).collect());
    }
}
