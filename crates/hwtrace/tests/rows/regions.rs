//! Code that is decoded once, though mappings come and go.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::convert::Infallible;
use std::num::NonZeroUsize;

use hwtrace::pt::Packet::{self, *};
use hwtrace::{BranchId, BranchRow, Recording, Run};
use hwtrace_testkit::pt::Options;

use crate::pt_side_band::{SKEW, STOP, SYSCALL, at, binary, encode, outline, psb, setup, story};
use crate::support::{SERVER, open};

/// A branch to itself, which is taken until an outcome says otherwise.
pub(crate) const SPIN: [u8; 2] = [0x75, 0xfe];

pub(crate) fn tnt(outcomes: &str) -> Packet {
    Tnt(outcomes.chars().map(|outcome| outcome == 'T').collect())
}

/// The branches that come in runs, in order.
pub(crate) fn walked(recording: &Recording<'_>) -> Vec<(BranchId, BranchRow)> {
    let (query, mut all) = (recording.query().threads(NonZeroUsize::new(2).unwrap()), Vec::new());
    let Ok(()) = query.map_ordered(
        4096,
        || (),
        |(), _, (): &mut ()| {},
        |batch, ()| {
            batch.try_for_each_run(|run| {
                if let Run::Branches(branches) = run {
                    all.extend(branches.iter().map(|branch| (branch.id(), branch.row())));
                }
                Ok::<(), Infallible>(())
            })
        },
    );
    all
}

#[test]
fn a_branch_keeps_its_id_through_mappings_elsewhere() {
    let main = binary("main", 0x10_0000, &[&SPIN, &SYSCALL]);
    let mut story = story(setup(Options::default()));
    story.map(SERVER, &main);
    for round in 1..=50 {
        let (time, start) = (10_000 * round, 0x7f00_0000 + (round << 12));
        story.at(time).map_range(SERVER, "//anon", start..start + 4096).trace(&psb(time + 5000));
        story.trace(&encode(&[TipPge(at(&main, "main", 0)), tnt("TTN"), STOP]));
    }
    let branches = walked(&open(story.finish()));
    assert_eq!(branches.len(), 100);
    assert_eq!(HashSet::<BranchId>::from_iter(branches.iter().map(|it| it.0)).len(), 1);
}

#[test]
fn a_jump_that_was_walked_does_not_lead_into_code_that_has_since_been_hidden() {
    let jump = [0xe9, 0xfb, 0x1f, 0, 0];
    let main = binary("main", 0x10_0000, &[&jump, &[0xcc; 0x1ffb], &SYSCALL, &[0xcc; 0x2000]]);
    let target = main.address("main") + 0x2000;
    let flow = encode(&[TipPge(at(&main, "main", 0)), STOP]);
    let mut story = story(setup(Options::default()));
    story.map(SERVER, &main).trace(&psb(5000)).trace(&flow);
    story.at(9000).map_range(SERVER, "/lib/gone.so", target..target + 0x1000);
    story.trace(&psb(20_000)).trace(&flow);
    assert_eq!(
        outline(&open(story.finish())),
        "trace-start jump:main syscall:main trace-start jump:main missing-code"
    );
}

#[test]
fn edges_are_counted_for_the_file_that_is_mapped_at_their_time() {
    let [old, new] = ["old", "new"].map(|name| binary(name, 0x20_0000, &[&SPIN, &SYSCALL]));
    let mut story = story(setup(Options::default()));
    story.map(SERVER, &old).at(25_500).map(SERVER, &new);
    story.trace(&psb(5000)).trace(&encode(&[TipPge(at(&old, "old", 0))]));
    for time in 6..60 {
        story.trace(&encode(&[Tsc(SKEW + 1000 * time)])).trace(&encode(&[tnt("TTTTTT"); 40]));
    }
    let recording = open(story.finish());
    let name = |ip| recording.symbol(ip).map(|symbol| symbol.name().to_owned());
    let mut by_rows = BTreeMap::new();
    recording.rows().for_each(|row| *by_rows.entry(name(row.ip())).or_insert(0) += 1);
    assert!(by_rows.values().filter(|&&count| count > 4000).count() == 2, "{by_rows:?}");
    let by_edges = recording.query().threads(NonZeroUsize::MIN).fold_edges(
        BTreeMap::new,
        |counts, edge| *counts.entry(name(edge.ip())).or_insert(0) += edge.count(),
        |_, gap| panic!("{gap}"),
        |one, other| if one.is_empty() { other } else { one },
    );
    assert_eq!(by_edges, by_rows);
}

#[test]
fn more_code_than_one_graph_holds_loses_no_branch_and_confuses_no_id() {
    const BLOCKS: usize = 540_000;
    // A call, whose return is compressed, spans the change of graphs.
    let body = [0x74, 0].repeat(BLOCKS);
    let main = binary("main", 0x10_0000, &[&[0xe8, 2, 0, 0, 0], &SYSCALL, &body, &[0xc3]]);
    let mut story = story(setup(Options::default()));
    story.map(SERVER, &main).trace(&psb(5000)).trace(&encode(&[TipPge(at(&main, "main", 0))]));
    story.trace(&encode(&[tnt("TTTTTT")]).repeat(BLOCKS / 6)).trace(&encode(&[tnt("T"), STOP]));
    let recorded = story.finish();

    let branches = walked(&open(recorded.clone()));
    assert_eq!(branches.len(), BLOCKS + 2);
    let mut ids = HashMap::new();
    assert!(branches.iter().all(|(id, row)| ids.insert(*id, row.ip()).is_none()));
    assert!(branches.iter().map(|it| it.0.index()).max() < Some(BLOCKS));
    assert_eq!(branches[BLOCKS + 1].1.target().unwrap().value(), main.address("main") + 5);

    let recording = open(recorded);
    let count = |sum: &mut u64, edge: &hwtrace::EdgeCount| *sum += edge.count();
    let edges = recording.query().fold_edges(|| 0, count, |_, gap| panic!("{gap}"), |a, b| a + b);
    assert_eq!(edges, BLOCKS as u64 + 4);
}
