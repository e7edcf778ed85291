//! CoreSight's ETMv4 and ETE: control flow, with the threads that its contexts name.

mod attribution;
mod decoder;
mod seam;
mod sinks;
mod stream;

use std::collections::{BTreeMap, VecDeque};

use hwtrace_data::{CoreSightTrace, PerfData, TracerKind, TracerStream};
use hwtrace_etm::{Packet, Packets, find_async};
use hwtrace_time::Counter;

use super::gaps::Gaps;
use super::piece::{Piece, Source, Times};
use crate::batch;
use crate::gap::{Gap, GapReason};
use crate::machine::Machine;
pub(crate) use attribution::has_coarse_times;
use attribution::{Attribution, Setup};
use decoder::{EtmPiece, Start};
use seam::Cut;
use stream::{Cursor, Next};

/// A tracer's share of a sink is not known beforehand, so pieces are kept small enough to even out.
const LARGEST_PIECE: usize = 512 << 10;
/// How many bytes are searched for an A-sync at a time.
const SEARCH: usize = 1024;
/// A timestamp follows an A-sync within about so many packets.
const SYNC_PACKETS: usize = 8;

/// A source for each CPU, and one for the trace that cannot be decoded. A byte is about one branch.
pub(crate) fn etm<'r>(
    data: &'r PerfData<'r>,
    machine: &'r Machine,
    times: Times,
) -> Vec<Box<dyn Source<'r> + 'r>> {
    let Some(trace) = data.coresight_trace() else { return Vec::new() };
    let (streams, mut by_cpu) = (trace.streams(), BTreeMap::<_, Etm<'r>>::new());
    for (stream, sharers) in sinks::shares(streams).into_iter().filter(|it| is_decoded(&it.0)) {
        let setup = Setup::new(data, machine, &stream);
        let next = at_capture(setup, Cursor::new(&stream), times);
        by_cpu.entry(stream.cpu).or_default().0.extend(next.map(|next| Stream {
            setup,
            next,
            sharers,
            times,
        }));
    }
    let mut undecoded = undecoded(&trace, streams);
    undecoded.retain(|gap| machine.has_gap(gap));
    let undecoded = Box::new(Gaps(undecoded.into_iter()));
    by_cpu.into_values().map(|source| Box::new(source) as _).chain([undecoded as _]).collect()
}

fn is_decoded(stream: &TracerStream<'_>) -> bool {
    matches!(stream.tracer.kind, TracerKind::ETM4 | TracerKind::ETE)
}

/// A gap for each tracer of another protocol that wrote anything, and one for trace of no known tracer.
fn undecoded(trace: &CoreSightTrace<'_>, streams: &[TracerStream<'_>]) -> Vec<Gap> {
    let first_bytes = |stream: &TracerStream<'_>| {
        let mut cursor = Cursor::new(stream);
        while !cursor.is_done() && cursor.offset == 0 {
            if matches!(cursor.read(1, |_| {}), Next::End | Next::CutFrame) && cursor.offset == 0 {
                cursor.next_capture();
            }
        }
        let stretch = stream.stretches.get(cursor.capture)?;
        let reason = if stream.tracer.kind == TracerKind::ETM3 {
            GapReason::Etm3
        } else {
            GapReason::UnknownTracer
        };
        Some(Gap { time: stretch.time, cpu: stream.cpu, ..Gap::new(reason, stretch.file_offset) })
    };
    let mut gaps =
        Vec::from_iter(streams.iter().filter(|it| !is_decoded(it)).filter_map(first_bytes));
    gaps.extend(trace.unclaimed().iter().map(|stretch| Gap {
        time: stretch.time,
        cpu: stretch.cpu,
        ..Gap::new(GapReason::UnknownTracer, stretch.file_offset)
    }));
    gaps.sort_by_key(|gap| (gap.time.is_none(), gap.time));
    gaps
}

/// One CPU's streams, in turn.
#[derive(Default)]
struct Etm<'r>(VecDeque<Stream<'r>>);

struct Stream<'r> {
    setup: Setup<'r>,
    next: Start<'r>,
    /// How many tracers its sink has.
    sharers: usize,
    times: Times,
}

impl<'r> Source<'r> for Etm<'r> {
    fn remaining(&self) -> usize {
        self.0.iter().map(|stream| stream.next.cursor.remaining().div_ceil(stream.sharers)).sum()
    }

    fn cut(&mut self, cost: usize) -> Option<Box<dyn Piece<'r> + 'r>> {
        let stream = self.0.pop_front()?;
        let (end, next) = stream.next_cut(cost.clamp(1, LARGEST_PIECE));
        if let Some(next) = next {
            self.0.push_front(Stream { next, ..stream });
        }
        Some(Box::new(EtmPiece::new(stream.setup, stream.next, end)))
    }
}

impl<'r> Stream<'r> {
    /// The first A-sync or start of a capture that lies at least `bytes` on, and the next piece's start.
    fn next_cut(&self, bytes: usize) -> (Cut, Option<Start<'r>>) {
        let mut cursor = self.next.cursor.clone();
        let (earliest, mut window) =
            (self.next.sync.unwrap_or(cursor.offset) + bytes as u64, Vec::new());
        let is_shared = |cursor: &Cursor<'_>| is_shared(self.setup, cursor);
        if is_shared(&cursor) {
            cursor.next_capture();
            let cut = Cut { capture: cursor.capture, sync: None };
            return (cut, at_capture(self.setup, cursor, self.times));
        }
        loop {
            let next = if let short @ 1.. = earliest.saturating_sub(cursor.offset) {
                cursor.read(short as usize, |_| {})
            } else {
                let before = cursor.clone();
                window.clear();
                let next = cursor.read(SEARCH, |bytes| window.extend_from_slice(bytes));
                if let Some(found) = find_async(&window) {
                    let (sync, key) =
                        (Some(before.offset + found as u64), self.key(&before, &window[found..]));
                    return (
                        Cut { capture: before.capture, sync },
                        Some(Start { cursor: before, sync, key }),
                    );
                }
                next
            };
            if matches!(next, Next::End | Next::CutFrame) {
                cursor.next_capture();
                if cursor.is_done()
                    || cursor.offset >= earliest
                    || is_shared(&cursor)
                    || !is_wanted(self.setup, &cursor, self.times)
                {
                    return (
                        Cut { capture: cursor.capture, sync: None },
                        at_capture(self.setup, cursor, self.times),
                    );
                }
            }
        }
    }

    fn key(&self, cursor: &Cursor<'r>, trace: &[u8]) -> u64 {
        let mut attribution = Attribution::new(self.setup, &cursor.stretches, cursor.capture);
        attribution.counter =
            Packets::new(self.setup.config, trace).take(SYNC_PACKETS).find_map(|span| {
                match span.packet() {
                    Ok(Packet::Timestamp { value, .. }) => Some(Counter(value)),
                    _ => None,
                }
            });
        batch::key(attribution.time(), attribution.counter)
    }
}

/// The start of the first capture from here on that is wanted.
fn at_capture<'r>(setup: Setup<'r>, mut cursor: Cursor<'r>, times: Times) -> Option<Start<'r>> {
    while !cursor.is_done() && !is_wanted(setup, &cursor, times) {
        cursor.next_capture();
    }
    let key = batch::key(Attribution::new(setup, &cursor.stretches, cursor.capture).time(), None);
    (!cursor.is_done()).then_some(Start { cursor, sync: None, key })
}

/// Whether other excerpts have rows of the capture in hand. It is then a piece, so that all judge it alike.
fn is_shared(setup: Setup<'_>, cursor: &Cursor<'_>) -> bool {
    let excerpt = setup.machine.excerpt.as_deref();
    excerpt.is_some_and(|it| !cursor.capture_times(it).all(|time| it.has_all(time)))
}

fn is_wanted(setup: Setup<'_>, cursor: &Cursor<'_>, times: Times) -> bool {
    if let Some(excerpt) = &setup.machine.excerpt {
        return cursor.capture_times(excerpt).any(|time| excerpt.has_any(time));
    }
    let (earlier, own) = cursor.stretches.split_at(cursor.capture);
    let last = own[0].time;
    let first = earlier.last().and_then(|it| it.time);
    times.is_all() || times.overlap(first.map(|first| last.map_or(first, |it| it.min(first))), last)
}
