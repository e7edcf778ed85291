//! Ways to decode, and tracers with every mix of options.

use fastrand::Rng;
use hwtrace_etm::flow::{Cache, Decoder, Edge, Error, Event, Image};
use hwtrace_etm::{Config, Encoder, Packet, Packets};
use hwtrace_testkit::etm::{Branch, Isa, Options, Program, ThreadId};

/// A program and a tracer for it. The first seeds have one option each, and later ones any.
pub(crate) fn case(seed: u64) -> (Program, Options) {
    let (mut rng, mut count) = (Rng::with_seed(seed), 0);
    let mut flag = || {
        count += 1;
        if seed < 16 { seed == count } else { rng.u8(..3) == 0 }
    };
    let isa = [Isa::A64, Isa::Aarch32, Isa::Armv9, Isa::Aarch32];
    let (isa, source_addresses) = (isa[usize::from(flag()) + 2 * usize::from(flag())], flag());
    let options = Options {
        is_ete: flag() || isa == Isa::Armv9 || source_addresses,
        source_addresses,
        thread_id: [ThreadId::None, ThreadId::ContextId, ThreadId::Vmid][seed as usize % 3],
        return_stack: flag(),
        branch_broadcast: flag(),
        timestamps: flag(),
        cycle_counts: flag(),
        speculation: if flag() { [1, 4, 32][seed as usize % 5 % 3] } else { 0 },
        q_elements: flag(),
        merges_addresses: flag(),
        filters: flag(),
        interrupt_period: if flag() { 700 } else { 40 },
        sync_bytes: if flag() { 4096 } else { 100 },
        ..Options::default()
    };
    (Program::assemble(isa, seed, 24), options)
}

pub(crate) fn encoded(config: Config, packets: &[Packet]) -> Vec<u8> {
    let (mut encoder, mut trace) = (Encoder::new(config), Vec::new());
    packets.iter().for_each(|&packet| encoder.encode(packet, &mut trace));
    trace
}

/// An event, or an edge of a walk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Found {
    Edge(Edge),
    Other(Event),
}

/// All that a decoder finds in a trace that it is given in pieces of this size.
pub(crate) fn decode(
    mut decoder: Decoder,
    trace: &[u8],
    piece: usize,
    image: &Image<'_>,
) -> Vec<Found> {
    let (mut cache, mut found) = (Cache::new(), Vec::new());
    for mut piece in trace.chunks(piece).chain([&[][..]]) {
        if piece.is_empty() {
            decoder.end();
        }
        while let Some(event) = decoder.decode(&mut piece, &mut cache, image) {
            match event {
                Event::Walk => {
                    found.extend(
                        decoder.walk().iter().map(|&id| Found::Edge(cache.graph().edge(id))),
                    );
                }
                Event::Edge(edge, _) => found.push(Found::Edge(edge)),
                other => found.push(Found::Other(other)),
            }
        }
    }
    found
}

/// Requires that a decoder which starts at any A-sync agrees with one that came to it, from the first
/// that settles. Gives the number that do.
pub(crate) fn compare_syncs(config: Config, trace: &[u8], image: &Image<'_>, seed: u64) -> usize {
    let after = |start: u64, found: &[Found], earliest: u64| {
        let (mut lines, mut has_begun) = (Vec::new(), false);
        for found in found {
            lines.push(match *found {
                Found::Other(Event::Sync { offset, ip, context, .. })
                    if start + offset >= earliest =>
                {
                    has_begun |= !lines.is_empty();
                    (start + offset, None, Some((ip, context)), None)
                }
                _ if lines.is_empty() => continue,
                Found::Other(Event::Error(error)) => {
                    (start + error.offset(), None, None, Some(error.kind()))
                }
                // Only the one that starts here need have a trace start.
                Found::Other(Event::Resume(_)) if !has_begun => continue,
                Found::Edge(edge) if edge.ip().is_none() && !has_begun => continue,
                _ => (0, Some(*found), None, None),
            });
            has_begun |= matches!(found, Found::Edge(_) | Found::Other(Event::Error(_)));
        }
        lines
    };
    let from =
        |start: u64| decode(Decoder::new(config), &trace[start as usize..], usize::MAX, image);
    let whole = from(0);
    for span in Packets::new(config, trace).filter(|span| span.packet() == Ok(Packet::Async)) {
        let start = span.offset();
        assert_same(&after(start, &from(start), start), &after(0, &whole, start), seed);
    }
    whole.iter().filter(|it| matches!(it, Found::Other(Event::Sync { .. }))).count()
}

/// The taken branches among edges, each of which must start where the one before it led.
pub(crate) fn branches(
    edges: impl Iterator<Item = Result<Edge, Error>>,
) -> Vec<Result<Branch, Error>> {
    let (mut carried, mut next, mut branches) = (0, None, Vec::new());
    for edge in edges {
        let Ok(edge) = edge.inspect_err(|&error| branches.push(Err(error))) else {
            (carried, next) = (0, None);
            continue;
        };
        assert!(
            edge.ip().is_none() || next == Some(edge.block().start),
            "{edge:?} after {next:x?}"
        );
        (carried, next) = (carried + edge.instructions(), edge.target());
        branches.extend(edge.kind().map(|kind| {
            let instructions = std::mem::take(&mut carried);
            Ok(Branch {
                kind,
                ip: edge.ip(),
                target: edge.target(),
                instructions,
                stops: edge.stops(),
            })
        }));
    }
    branches
}

/// As `assert_eq`, but shows only the first difference.
#[track_caller]
pub(crate) fn assert_same<T: PartialEq + std::fmt::Debug>(ours: &[T], expected: &[T], seed: u64) {
    let index = ours.iter().zip(expected).take_while(|(one, other)| one == other).count();
    let [ours, expected] =
        [ours, expected].map(|it| &it[index.saturating_sub(2)..it.len().min(index + 2)]);
    assert!(ours == expected, "seed {seed}, item {index}:\n{ours:x?}\n{expected:x?}");
}
