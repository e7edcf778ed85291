//! Known executions, under tracers of every kind.

use std::collections::{HashMap, HashSet};

use hwtrace_etm::Packets;
use hwtrace_etm::flow::{Decoder, EdgeCounts, Edges};
use hwtrace_testkit::etm::{Options, TIMESTAMP_PERIOD};

use crate::support::{assert_same, branches, case, compare_syncs, decode};

#[test]
fn the_flow_is_what_ran() {
    let mut packets = HashSet::new();
    for seed in 0..200 {
        let (program, options) = case(seed);
        let run = program.run_with(options, seed, 4000);
        let found = branches(Edges::new(run.config(), run.trace(), &program.image()));
        assert_same(&found, &Vec::from_iter(run.branches().iter().copied().map(Ok)), seed);
        let spans = Packets::new(run.config(), run.trace());
        packets.extend(spans.map(|span| std::mem::discriminant(&span.packet().unwrap())));
    }
    assert!(packets.len() >= 15, "the tracers wrote only {packets:?}");
}

#[test]
fn neither_the_fast_walk_nor_the_size_of_pieces_changes_an_event() {
    for seed in 0..100 {
        let (program, options) = case(seed);
        let (run, image) = (program.run_with(options, seed, 6000), program.image());
        let decoder = || Decoder::new(run.config());
        let plain = decode(decoder().without_fast_walk(), run.trace(), usize::MAX, &image);
        for piece in [1 + seed as usize, usize::MAX] {
            assert_same(&decode(decoder(), run.trace(), piece, &image), &plain, seed);
        }
    }
}

#[test]
fn a_decoder_that_starts_at_a_sync_goes_on_alike() {
    for seed in 0..40 {
        let (program, options) = case(seed);
        let run = program.run_with(Options { sync_bytes: 150, ..options }, seed, 3000);
        assert!(
            compare_syncs(run.config(), run.trace(), &program.image(), seed) >= 2,
            "seed {seed}"
        );
    }
}

#[test]
fn counts_are_those_of_the_listed_edges() {
    for seed in 0..40 {
        let (program, options) = case(seed);
        let (image, mut counts) = (program.image(), EdgeCounts::new());
        for run in [seed, seed + 1].map(|seed| program.run_with(options, seed, 5000)) {
            let mut expected = HashMap::<_, u64>::new();
            for edge in Edges::new(run.config(), run.trace(), &image) {
                *expected.entry(edge.unwrap()).or_default() += 1;
            }
            counts.reset();
            counts.add(run.config(), run.trace(), &image, |error| panic!("{error}"));
            let mut counted = HashMap::new();
            counts.iter().for_each(|(edge, count)| *counted.entry(edge).or_default() += count);
            assert!(counted == expected, "seed {seed}");
        }
    }
}

#[test]
fn each_branch_has_its_thread_and_the_next_timestamp() {
    for seed in 0..60 {
        let (program, options) = case(seed);
        let run = program.run_with(Options { timestamps: true, ..options }, seed, 4000);
        let image = program.image();
        let mut edges = Edges::new(run.config(), run.trace(), &image);
        assert!(!run.counters().is_empty(), "seed {seed}");
        for truth in run.counters() {
            edges.find(|edge| edge.unwrap().kind().is_some()).unwrap().unwrap();
            let lag = edges.counter().unwrap().0.checked_sub(truth.0);
            assert!(lag.is_some_and(|lag| lag < 2 * TIMESTAMP_PERIOD), "{lag:?} with seed {seed}");
            assert_eq!(
                run.config().thread(edges.context().unwrap()),
                (seed % 3 > 0).then_some(100)
            );
        }
    }
}
