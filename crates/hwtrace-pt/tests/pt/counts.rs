//! Counting by cached paths, a graph that threads share, and what a fuzzer needs.

use std::cell::Cell;
use std::collections::HashMap;

use hwtrace_pt::Packet::*;
use hwtrace_pt::flow::{Cache, Code, Counts, Decoder, Edge, EdgeCounts, Edges, Event};
use hwtrace_pt::flow::{Graph, Image, Region};
use hwtrace_pt::{Config, ErrorKind, Ip};
use hwtrace_testkit::pt::Program;
use hwtrace_time::Counter;
use proptest::prelude::*;

use crate::case::*;
use crate::programs::{any_packet, options, tangle};
use crate::{encode, tnt};

/// The edges' counts, and all else that was found, with its time.
type Tally = (HashMap<Edge, u64>, Vec<(Event, Option<Counter>, Option<Counter>)>);

/// PSBs before this position need be no events, unless they have a time.
const QUIET: u64 = 600;

/// With no `until`, it goes by the rules alone: single bytes keep the decoder off its fast paths.
fn tally(config: Config, trace: &[u8], code: &Image, until: Option<Option<Counter>>) -> Tally {
    let (mut cache, mut counts, mut others) = (Cache::new(), Counts::new(), Vec::new());
    // The first round caches the paths.
    for _ in 0..2 {
        let mut decoder = Decoder::new(config);
        decoder.pass_psbs_before(QUIET);
        for mut piece in trace.chunks(until.map_or(1, |_| usize::MAX)) {
            while let Some(event) = match until {
                Some(until) => decoder.count(&mut piece, &mut cache, code, &mut counts, until),
                None => decoder.decode(&mut piece, &mut cache, code),
            } {
                match event {
                    Event::Walk => counts.add(decoder.walk()),
                    Event::Edge(edge) => counts.add(&[cache.add_edge(code, edge)]),
                    Event::Sync { offset: ..QUIET, .. } if decoder.counter().is_none() => {}
                    other => others.push((other, decoder.counter(), decoder.estimate())),
                }
            }
        }
    }
    let mut edges = HashMap::new();
    for (id, count) in counts.iter() {
        *edges.entry(cache.graph().edge(id)).or_default() += count;
    }
    (edges, others)
}

/// A PSB+ with no time, whose address may be that of a block, in one, or none.
fn status() -> impl Strategy<Value = Vec<hwtrace_pt::Packet>> {
    let guest = Pip { cr3: 0x1000, is_guest: true };
    let extra = prop::sample::select(vec![Pad, Pad, Pad, LONG_MODE, Vmcs(1), guest]);
    let ip = prop::option::weighted(0.8, prop::sample::select(&[0, 2, 4, 9, 10]));
    (extra, ip).prop_map(|(extra, ip)| vec![Psb, extra, ip.map_or(Pad, |ip| Fup(at(ip))), PsbEnd])
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn cached_paths_count_what_the_rules_walk(seed: u64, options in options(), part in 0..4u64) {
        let program = Program::random(seed);
        let run = program.run_with(options, seed, 8_000);
        let count = |until| tally(options.config(), run.trace(), &run.image(), until);
        let plain = count(None);
        let end = plain.1.last().and_then(|it| it.1).map_or(0, |it| it.0);
        let until = (part > 0).then(|| Counter(end.saturating_sub(1000 * (part - 1))));
        prop_assert_eq!(count(Some(until)), plain);
    }

    #[test]
    fn and_so_on_any_packets(
        groups in prop::collection::vec(prop_oneof![
            12 => any_packet().prop_map(|packet| vec![packet]),
            1 => prop::sample::select(vec![STOP, TipPgd(at(10)), TipPge(at(0)), TipPge(at(4)), Ovf])
                .prop_map(|packet| vec![packet]),
            1 => status(),
        ], 200),
        times in prop::collection::vec((any::<prop::sample::Index>(), 1..9u64), 0..4),
    ) {
        let mut packets = groups.concat();
        for (place, time) in times {
            packets.insert(place.index(packets.len()), Tsc(time));
        }
        let case = tangle(&packets);
        let mut image = Image::new();
        image.add(BASE, &case.code);
        let count = |until| tally(Config::new(), &case.trace, &image, until);
        for until in [None, Some(Counter(5))] {
            let ((fast, fast_events), (plain, plain_events)) = (count(Some(until)), count(None));
            prop_assert_eq!(fast_events.iter().zip(&plain_events).find(|(a, b)| a != b), None);
            prop_assert_eq!((fast, fast_events.len()), (plain, plain_events.len()));
        }
    }

    #[test]
    fn edge_counts_add_up_the_edges_since_the_reset(seed: u64, options in options()) {
        let program = Program::random(seed);
        let (run, mut counts, mut expected) = (program.run_with(options, seed, 3_000), EdgeCounts::new(), HashMap::new());
        for edge in Edges::new(options.config(), run.trace(), &run.image()) {
            *expected.entry(edge.unwrap()).or_insert(0) += 2;
        }
        let other = program.run_with(options, seed ^ 1, 9_000);
        counts.add(options.config(), other.trace(), &run.image(), |error| panic!("{error}"));
        counts.reset();
        for _ in 0..2 {
            counts.add(options.config(), run.trace(), &run.image(), |error| panic!("{error}"));
        }
        let mut found = HashMap::new();
        counts.iter().for_each(|(edge, count)| *found.entry(edge).or_insert(0) += count);
        prop_assert_eq!(found, expected);
    }
}

/// The edges of a trace, with the caches taking turns from one event to the next.
fn edges(mut trace: &[u8], code: &impl Code, caches: &mut [Cache]) -> Vec<Edge> {
    let (mut decoder, mut found) = (Decoder::new(Config::new()), Vec::new());
    for turn in 0.. {
        let cache = &mut caches[turn % caches.len()];
        match decoder.decode(&mut trace, cache, code) {
            Some(Event::Walk) => {
                found.extend(decoder.walk().iter().map(|&id| cache.graph().edge(id)))
            }
            Some(Event::Edge(edge)) => found.push(edge),
            Some(Event::Error(error)) => panic!("{error}"),
            Some(_) => {}
            None => break,
        }
    }
    found
}

#[test]
fn threads_that_share_a_graph_find_what_one_alone_does() {
    let (program, graph) = (Program::random(3), Graph::new());
    std::thread::scope(|scope| {
        for seed in 0..8 {
            let (program, graph) = (&program, graph.clone());
            scope.spawn(move || {
                let run = program.run(seed, 40_000);
                let alone = edges(run.trace(), &run.image(), &mut [Cache::new()]);
                assert_eq!(edges(run.trace(), &run.image(), &mut [graph.into()]), alone);
            });
        }
    });
}

#[test]
fn a_decoder_may_change_caches_and_graphs_between_events() {
    let (program, graph) = (Program::random(5), Graph::new());
    let run = program.run(5, 40_000);
    let mut caches = [graph.clone().into(), graph.into(), Cache::new()];
    let alone = edges(run.trace(), &run.image(), &mut [Cache::new()]);
    assert_eq!(edges(run.trace(), &run.image(), &mut caches), alone);
}

/// A library that calls the next one, at an address of each space's own.
struct Mapped {
    space: Cell<u32>,
    reads: Cell<usize>,
}

impl Mapped {
    const SIZE: u64 = 0x100;

    fn base(&self) -> u64 {
        BASE * (1 + u64::from(self.space.get() % 2))
    }
}

impl Code for Mapped {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.reads.set(self.reads.get() + 1);
        let caller = [&call(0xfb)[..], &jnz(-7), &SYSCALL].concat();
        let callee = [vec![NOP; self.space.get() as usize / 2], vec![RET]].concat();
        Image::new()
            .add(self.base(), &caller)
            .add(self.base() + Self::SIZE, &callee)
            .read(address, buffer)
    }

    fn space(&self, _: u64) -> u32 {
        self.space.get()
    }

    fn region(&self, address: u64) -> Region {
        match address - self.base() {
            offset @ ..Self::SIZE => Region::new(self.space.get() % 2).in_file(0, offset),
            offset => Region::new(2 + self.space.get()).in_file(1 + self.space.get() / 2, offset),
        }
    }
}

#[test]
fn a_file_is_decoded_once_at_any_address_and_leads_into_each_spaces_own_code() {
    let (code, mut cache) = (Mapped { space: 0.into(), reads: 0.into() }, [Cache::new()]);
    for (space, is_new) in [(0, true), (1, false), (2, true), (3, false), (0, false)] {
        code.space.set(space);
        let start = TipPge(Ip::SignExtended(code.base()));
        let trace = encode(&[Psb, PsbEnd, start, tnt("TTTTTN"), STOP]);
        let found = edges(&trace, &code, &mut cache);
        assert_eq!(code.reads.get() > 0, is_new, "{space}");
        assert_eq!(found, edges(&trace, &code, &mut [Cache::new()]), "{space}");
        code.reads.set(0);
    }
}

fn counted(code: &[&[u8]], packets: &[hwtrace_pt::Packet]) -> EdgeCounts {
    let (case, mut counts) = (case(code, packets), EdgeCounts::new());
    counts.add(Config::new(), &case.trace, Image::new().add(BASE, &case.code), |it| panic!("{it}"));
    counts
}

#[test]
fn a_branch_that_is_not_taken_is_coverage_and_an_interrupt_is_none() {
    let code: &[&[u8]] = &[&[NOP], &jnz(-3), &SYSCALL];
    let counts = counted(code, &[tnt("TTN"), STOP]);
    let branches = counts.iter().filter(|(edge, _)| edge.is_branch());
    let mut branches =
        Vec::from_iter(branches.map(|(edge, count)| (edge.ip(), edge.target(), count)));
    branches.sort();
    let at_ = |offset| Some(BASE + offset);
    assert_eq!(branches, [(at_(1), at_(0), 2), (at_(1), at_(3), 1), (at_(3), None, 1)]);

    let map = |counts: &EdgeCounts| {
        let mut map = vec![0u8; 1000];
        counts.add_to_map(&mut map);
        map
    };
    let mut hits = map(&counts);
    let interrupted = [tnt("T"), Fup(at(1)), STOP, TipPge(at(1)), tnt("TN"), STOP];
    assert_eq!(map(&counted(code, &interrupted)), hits);
    hits.retain(|&hits| hits > 0);
    hits.sort();
    assert_eq!(hits, [1, 1, 2]);
    assert_eq!(map(&counted(code, &[tnt("TTTTTT"); 50])).iter().max(), Some(&255));
}

#[test]
fn counts_are_exact_when_the_cache_of_paths_fills_and_goes_stale() {
    // Eight short TNT packets. A path that never comes again is followed by some that often do.
    let path = |bits: u64| (0..8).map(move |at| 0x80 | (bits >> (6 * at) << 1) as u8 & 0x7e);
    let step = |step| [step, step / 35_000, step / 35_000, step / 35_000];
    let outcomes = Vec::from_iter((0..50_000).flat_map(step).flat_map(path));
    let case = case(&[&jnz(1), &[NOP], &jmp(-5)], &[]).then_bytes(&outcomes);
    let mut counts = EdgeCounts::new();
    counts.add(Config::new(), &case.trace, Image::new().add(BASE, &case.code), |it| panic!("{it}"));
    let to = |offset| {
        let ends = (Some(BASE), Some(BASE + offset));
        let edges = counts.iter().filter(|(edge, _)| (edge.ip(), edge.target()) == ends);
        edges.map(|(_, count)| count).sum::<u64>()
    };
    let taken: u64 = outcomes.iter().map(|it| u64::from(it.count_ones() - 1)).sum();
    assert_eq!([to(3), to(2)], [taken, 6 * outcomes.len() as u64 - taken]);
}

#[test]
fn a_trace_with_no_psb_is_an_error() {
    for trace in [&encode(&[TipPge(at(0)), tnt("TN"), STOP])[..], &[]] {
        let (mut errors, image) = (Vec::new(), Image::new());
        EdgeCounts::new().add(Config::new(), trace, &image, |error| errors.push(error.kind()));
        errors.extend(Edges::new(Config::new(), trace, &image).map(|it| it.unwrap_err().kind()));
        assert_eq!(errors, [ErrorKind::NoPsb; 2]);
    }
}
