//! Cuts chunks at their AUX records, which alone say how the bytes are packed and whose they are.

use std::collections::BTreeMap;

use hwtrace_abi::{Aux, AuxFlags, Cpu, Origin, Tid};
use hwtrace_time::Time;

use super::TraceSource;
use crate::{AuxChunk, PerfData};

/// `PERF_AUX_FLAG_PMU_FORMAT_TYPE_MASK` in `perf_event.h`. For CoreSight, the format 0 is frames.
const FORMAT: u64 = 0xff00;
/// The tool pads a chunk with up to this many zeros, and does not say how many.
const MAX_PADDING: u64 = 7;

/// Some CoreSight trace that a sink gave up at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stretch<'a> {
    /// The trace.
    pub bytes: &'a [u8],
    /// Whether it is frames, which may hold any CPU's trace. If not, it is one CPU's own bytes.
    pub is_formatted: bool,
    /// Whether it carries on from the stretch before it, having only been cut by the recording tool.
    pub is_continuation: bool,
    /// The CPU that emptied the sink.
    pub cpu: Option<Cpu>,
    /// The [sink](TraceSource::sink).
    pub sink: Option<u32>,
    /// The time of its AUX record, by which all of it had been written.
    pub time: Option<Time>,
    /// That record's number among the [entries](PerfData::entries), from 1.
    pub record: Option<u64>,
    /// The thread that ran as the sink was emptied.
    pub tid: Option<Tid>,
    /// Whether its event traced one task and its children, and not all that a CPU ran.
    pub is_per_task: bool,
    /// Where it starts in its file, unless that is among compressed records.
    pub file_offset: Option<u64>,
}

impl<'a> Stretch<'a> {
    pub(super) fn new(bytes: &'a [u8], is_formatted: bool) -> Self {
        let (is_continuation, cpu, sink, time, record, tid, is_per_task, file_offset) =
            Default::default();
        Self {
            bytes,
            is_formatted,
            is_continuation,
            cpu,
            sink,
            time,
            record,
            tid,
            is_per_task,
            file_offset,
        }
    }
}

/// An AUX record, with its place in its ring's stream.
#[derive(Clone, Copy)]
struct AuxRange {
    start: u64,
    end: u64,
    is_formatted: bool,
    cpu: Option<Cpu>,
    /// Its time, and its number in the file.
    order: (Option<Time>, u64),
    tid: Option<Tid>,
}

/// A ring is known by its CPU or, if it has none, by its thread.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Ring {
    Cpu(Cpu),
    Thread(Option<Tid>),
}

#[derive(Default)]
pub(super) struct AuxRanges(Vec<(AuxRange, Option<Tid>)>);

impl AuxRanges {
    /// `task` is the one for which the event was opened, and `number` the record's.
    pub(super) fn push(&mut self, aux: Aux, origin: &Origin, task: Option<Tid>, number: u64) {
        let (start, end) = if aux.flags.contains(AuxFlags::OVERWRITE) {
            (aux.offset.saturating_sub(aux.size), aux.offset)
        } else {
            (aux.offset, aux.offset.saturating_add(aux.size))
        };
        let (is_formatted, order) = (aux.flags.bits() & FORMAT == 0, (origin.time, number));
        self.0.push((
            AuxRange { start, end, is_formatted, cpu: origin.cpu, order, tid: origin.tid },
            task.or(origin.tid),
        ));
    }

    pub(super) fn cut<'a>(
        self,
        data: &'a PerfData<'_>,
        sources: &BTreeMap<Cpu, TraceSource>,
    ) -> Vec<Stretch<'a>> {
        let mut rings = BTreeMap::<_, (Vec<&AuxChunk>, Vec<AuxRange>)>::new();
        for chunk in data.aux_chunks() {
            let ring = chunk.cpu.map_or(Ring::Thread(chunk.tid), Ring::Cpu);
            rings.entry(ring).or_default().0.push(chunk);
        }
        let any_format = self.0.first().is_none_or(|(range, _)| range.is_formatted);
        for (range, tid) in self.0 {
            let ring = range.cpu.map(Ring::Cpu).filter(|ring| rings.contains_key(ring));
            rings.entry(ring.unwrap_or(Ring::Thread(tid))).or_default().1.push(range);
        }

        let mut sinks = sources.values().map(|source| source.sink);
        let only_sink = sinks.next().filter(|first| sinks.all(|sink| sink == *first)).flatten();
        let mut stretches = Vec::new();
        for (chunks, mut ranges) in rings.into_values() {
            let usual_format = ranges.first().map_or(any_format, |range| range.is_formatted);
            ranges.retain(|range| range.start < range.end);
            ranges.sort_by_key(|range| range.start);
            ranges.dedup_by(|later, earlier| later.start < earlier.end);
            let (mut order, mut previous_end) = (ranges.first().map(|range| range.order), None);
            let mut last = (0, &[][..]);
            for (index, chunk) in chunks.iter().enumerate() {
                let bytes = unpadded(data.trace(chunk), chunk, chunks.get(index + 1), &ranges);
                let repeated = repeated(
                    std::mem::replace(&mut last, (chunk.offset, bytes)),
                    chunk.offset,
                    bytes,
                );
                for (offset, bytes, range) in pieces(
                    &bytes[repeated..],
                    chunk.offset.saturating_add(repeated as u64),
                    &ranges,
                ) {
                    let cpu = chunk.cpu.or(range.and_then(|range| range.cpu));
                    let end = offset.saturating_add(bytes.len() as u64);
                    let start = range.map(|range| range.start);
                    let file_offset = chunk.position().and_then(|position| position.file_offset());
                    let is_formatted = range.map_or(usual_format, |range| range.is_formatted);
                    // simpleperf gives every chunk the thread 0.
                    let task = chunk.tid.filter(|&tid| tid != Tid(0));
                    let stretch = Stretch {
                        is_continuation: previous_end.replace((end, start))
                            == Some((offset, start)),
                        cpu,
                        sink: cpu.and_then(|cpu| sources.get(&cpu)?.sink).or(only_sink),
                        time: range.and_then(|range| range.order.0),
                        record: range.map(|range| range.order.1),
                        tid: range
                            .and_then(|range| range.tid)
                            .or(task.filter(|_| chunk.cpu.is_none())),
                        is_per_task: task.is_some(),
                        file_offset: file_offset.map(|start| start + (offset - chunk.offset)),
                        ..Stretch::new(bytes, is_formatted)
                    };
                    // A ring keeps its own order, whatever the times say.
                    order = order.max(range.map(|range| range.order));
                    stretches.push((order, stretch));
                }
            }
        }
        stretches.sort_by_key(|&(order, _)| order);
        stretches.into_iter().map(|(_, stretch)| stretch).collect()
    }
}

/// How many of a chunk's first bytes the one before it has too, as two snapshots of a ring may.
fn repeated((last_offset, last): (u64, &[u8]), offset: u64, bytes: &[u8]) -> usize {
    let distance = offset.checked_sub(last_offset).and_then(|it| usize::try_from(it).ok());
    let shared = distance.and_then(|distance| last.get(distance..));
    shared.filter(|shared| bytes.starts_with(shared)).map_or(0, <[u8]>::len)
}

/// A chunk's bytes up to where the next chunk or an AUX record says that they end.
fn unpadded<'a>(
    bytes: &'a [u8],
    chunk: &AuxChunk,
    next: Option<&&AuxChunk>,
    ranges: &[AuxRange],
) -> &'a [u8] {
    let padded_end = chunk.offset.saturating_add(bytes.len() as u64);
    let plausible = padded_end.saturating_sub(MAX_PADDING).max(chunk.offset)..=padded_end;
    let last_range = ranges[..ranges.partition_point(|range| range.end <= padded_end)].last();
    let ends = [next.map(|next| next.offset), last_range.map(|range| range.end)];
    let ends = ends.into_iter().flatten().filter(|end| plausible.contains(end));
    let mut halves = ends.map(|end| bytes.split_at((end - chunk.offset) as usize));
    halves
        .find(|(_, padding)| padding.iter().all(|&byte| byte == 0))
        .map_or(bytes, |(trace, _)| trace)
}

/// The offset and bytes of each part that lies in one range, or between two. An AUX record may be lost.
fn pieces<'a, 'm>(
    mut bytes: &'a [u8],
    mut offset: u64,
    ranges: &'m [AuxRange],
) -> impl Iterator<Item = (u64, &'a [u8], Option<&'m AuxRange>)> {
    std::iter::from_fn(move || {
        let next = ranges.get(ranges.partition_point(|range| range.end <= offset));
        let (range, length) = match next {
            Some(range) if range.start <= offset => (next, range.end - offset),
            Some(range) => (None, range.start - offset),
            None => (None, u64::MAX),
        };
        let (start, piece) = (offset, bytes.split_off(..length.min(bytes.len() as u64) as usize)?);
        offset = offset.saturating_add(piece.len() as u64);
        (!piece.is_empty()).then_some((start, piece, range))
    })
}
