//! Joins a buffer's chunks into one stream, which is cut where records are known to end.

use std::ops::Range;

use hwtrace_data::{AuxChunk, PerfData};
use hwtrace_time::Time;

use super::record::AuxRecord;
use super::snapshot;
use crate::excerpt::Excerpt;
use crate::gap::{Gap, GapReason};

/// The tool pads a chunk with up to this many zeros, and does not say how many.
const MAX_PADDING: u64 = 7;

/// A buffer's trace with no byte twice, and with its losses in their places.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stream<'r> {
    data: &'r PerfData<'r>,
    chunks: &'r [AuxChunk],
    cuts: &'r Cuts,
}

impl<'r> Stream<'r> {
    pub(super) fn new(data: &'r PerfData<'r>, chunks: &'r [AuxChunk], cuts: &'r Cuts) -> Self {
        Self { data, chunks, cuts }
    }

    pub(crate) fn slices(&self) -> &'r [Slice] {
        &self.cuts.slices
    }

    /// The losses that have no place among the slices.
    pub(crate) fn unplaced_gaps(&self) -> &'r [Gap] {
        &self.cuts.unplaced
    }

    pub(crate) fn chunk(&self, slice: &Slice) -> &'r AuxChunk {
        &self.chunks[slice.chunk as usize]
    }

    pub(crate) fn bytes(&self, slice: &Slice) -> &'r [u8] {
        &self.data.trace(self.chunk(slice))[slice.range.clone()]
    }

    /// Where in the file a slice starts.
    pub(crate) fn file_offset(&self, slice: &Slice) -> Option<u64> {
        Some(self.chunk(slice).position()?.file_offset()? + slice.range.start as u64)
    }

    /// The same for a place before its end, which is held to its chunk's start.
    pub(crate) fn file_offset_before_end(&self, slice: &Slice, distance: u64) -> Option<u64> {
        let chunk = self.chunk(slice).position()?.file_offset()?;
        Some(chunk + (slice.range.end as u64).saturating_sub(distance))
    }

    /// When a slice of a stream was written.
    pub(crate) fn written(&self, excerpt: &Excerpt, slice: &Slice) -> Time {
        excerpt.written(self.file_offset_before_end(slice, 1))
    }

    /// The same, and when the loss after it became known, if there is one.
    pub(crate) fn times(&self, excerpt: &Excerpt, slice: &Slice) -> [Time; 2] {
        let written = self.written(excerpt, slice);
        [written, self.loss(slice).map_or(written, |loss| written.max(excerpt.reported(&loss)))]
    }

    /// The loss that follows a slice.
    pub(crate) fn loss(&self, slice: &Slice) -> Option<Gap> {
        let End::Loss(index) = slice.end else { return None };
        Some(self.cuts.losses[index as usize])
    }
}

/// Some bytes of one chunk.
#[derive(Clone, Debug)]
pub(crate) struct Slice {
    range: Range<usize>,
    /// The chunk's index in its buffer.
    chunk: u32,
    /// Whether it starts wherever the ring's oldest bytes were, perhaps inside a record.
    pub(crate) starts_blind: bool,
    pub(crate) end: End,
}

// There is one for each AUX record.
const _: () = assert!(size_of::<Slice>() <= 32);

impl Slice {
    pub(crate) fn len(&self) -> usize {
        self.range.len()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    /// A record may go on in the next slice.
    Open,
    /// A record ends here.
    Boundary,
    /// Trace is missing after it. This is the loss's index.
    Loss(u32),
}

#[derive(Debug, Default)]
pub(super) struct Cuts {
    slices: Vec<Slice>,
    losses: Vec<Gap>,
    unplaced: Vec<Gap>,
}

impl Cuts {
    pub(super) fn cut(
        data: &PerfData<'_>,
        chunks: &[AuxChunk],
        all: &[AuxRecord],
        is_snapshot: bool,
    ) -> Self {
        let (mut cuts, is_pt) = (Self::default(), data.pt_info().is_some());
        let mut records = Vec::from_iter(all);
        if is_snapshot {
            // Their offsets are places in the ring, which do not tell its laps apart.
            cuts.unplaced.extend(records.drain(..).filter_map(AuxRecord::loss));
        }
        records.sort_by_key(|record| record.end());
        cuts.slices.reserve_exact(records.len() + chunks.len() + 1);
        let mut records = &records[..];

        let (mut stream_end, mut written) = (None, Written { records: all, bytes: 0, last: None });
        for (index, chunk) in chunks.iter().enumerate() {
            let (bytes, next) = (data.trace(chunk), chunks.get(index + 1));
            let length = unpadded_length(chunk, bytes.len(), next, records, is_snapshot);
            let mut slice = Slice {
                chunk: index as u32,
                range: 0..length,
                starts_blind: false,
                end: End::Open,
            };
            let gap = |reason| {
                let file_offset = chunk.position().and_then(|position| position.file_offset());
                Gap { cpu: chunk.cpu, ..Gap::new(reason, file_offset) }
            };
            match stream_end {
                None if is_snapshot => slice.starts_blind = true,
                None if records
                    .iter()
                    .any(|record| record.size > 0 && record.offset < chunk.offset) =>
                {
                    let end = cuts.loss(gap(GapReason::MissingTrace));
                    cuts.slices.push(Slice { range: 0..0, end, ..slice });
                }
                None => {}
                // CoreSight's offsets never wrap, and its bytes may repeat with nothing to date them.
                Some(end)
                    if is_snapshot && chunk.offset > end && data.coresight_info().is_some() =>
                {
                    cuts.lose_after_last(gap(GapReason::Overwritten));
                }
                Some(end) if is_snapshot || chunk.offset < end => {
                    let previous = data.trace(&chunks[index - 1]);
                    if is_snapshot
                        && let Some(padding) = padding_before(chunk, previous, end)
                        && !written.has_lapped(chunk, length as u64, is_pt)
                    {
                        cuts.shorten_last(previous.len() - padding);
                    } else if let Some(overlap) = snapshot::overlap(previous, bytes, is_pt) {
                        cuts.shorten_last(previous.len() - overlap.padding);
                        slice.range.start = overlap.repeated.min(length);
                    } else {
                        cuts.lose_after_last(gap(GapReason::Overwritten));
                        slice.starts_blind = true;
                    }
                }
                Some(end) if chunk.offset > end => {
                    cuts.lose_after_last(gap(GapReason::MissingTrace))
                }
                Some(_) => {}
            }
            let end = chunk.offset.saturating_add(length as u64);
            let reached;
            (reached, records) =
                records.split_at(records.partition_point(|record| record.end() <= end));
            cuts.push(slice, chunk.offset, reached);
            stream_end = Some(end);
        }
        if let Some(last) = cuts.slices.last_mut().filter(|last| last.end == End::Open) {
            last.end = End::Boundary;
        }
        cuts.unplaced.extend(records.iter().filter_map(|record| record.loss()));
        let uncopied = records.iter().find(|record| record.size > 0);
        cuts.unplaced.extend(uncopied.map(|record| record.gap(GapReason::MissingTrace)));
        cuts
    }

    fn loss(&mut self, gap: Gap) -> End {
        self.losses.push(gap);
        End::Loss(self.losses.len() as u32 - 1)
    }

    /// Adds a slice, cut at each AUX record. `offset` is its chunk's place in the stream.
    fn push(&mut self, mut rest: Slice, offset: u64, records: &[&AuxRecord]) {
        for record in records {
            let cut = (record.end().saturating_sub(offset) as usize).max(rest.range.start);
            let end = record.loss().map_or(End::Boundary, |gap| self.loss(gap));
            self.slices.push(Slice { range: rest.range.start..cut, end, ..rest });
            rest.starts_blind &= cut == rest.range.start;
            rest.range.start = cut;
        }
        if records.is_empty() || !rest.range.is_empty() {
            self.slices.push(rest);
        }
    }

    fn shorten_last(&mut self, end: usize) {
        if let Some(Slice { range, .. }) = self.slices.last_mut() {
            range.end = end.clamp(range.start, range.end);
        }
    }

    /// A loss that is known already explains any other at the same place.
    fn lose_after_last(&mut self, gap: Gap) {
        let Some(last) = self.slices.len().checked_sub(1) else { return };
        if let End::Loss(index) = self.slices[last].end {
            // Holes in what came before do not explain a break after it.
            let known = &mut self.losses[index as usize];
            if known.reason == GapReason::Partial {
                self.unplaced.push(std::mem::replace(known, gap));
            }
        } else {
            self.slices[last].end = self.loss(gap);
        }
    }
}

/// Counts what the hardware wrote, which shows a ring that was lapped though its offsets meet.
struct Written<'a> {
    records: &'a [AuxRecord],
    bytes: u64,
    /// The size in the latest record.
    last: Option<u64>,
}

impl Written<'_> {
    /// Whether more was written than a chunk and those before it hold. Ask in file order.
    fn has_lapped(&mut self, chunk: &AuxChunk, length: u64, is_pt: bool) -> bool {
        let limit = chunk.position().and_then(|position| position.file_offset());
        while let [record, rest @ ..] = self.records
            && record.file_offset().is_some_and(|offset| Some(offset) < limit)
        {
            (self.records, self.bytes) = (rest, self.bytes.saturating_add(record.size));
            self.last = Some(record.size);
        }
        if is_pt {
            // The driver gives the ring's size in place of a count. A lapped ring is copied whole.
            return self.last.is_some_and(|ring| length >= ring);
        }
        self.bytes > chunk.offset.saturating_add(length)
    }
}

/// If a chunk starts where the one before it ends but for padding, how much padding that has.
fn padding_before(chunk: &AuxChunk, previous: &[u8], end: u64) -> Option<usize> {
    let padding = end.checked_sub(chunk.offset).filter(|&bytes| bytes <= MAX_PADDING)? as usize;
    let tail = &previous[previous.len().checked_sub(padding)?..];
    tail.iter().all(|&byte| byte == 0).then_some(padding)
}

/// Padding can make a cut record look whole, so the next chunk or an AUX record must say where it starts.
fn unpadded_length(
    chunk: &AuxChunk,
    padded: usize,
    next: Option<&AuxChunk>,
    records: &[&AuxRecord],
    is_snapshot: bool,
) -> usize {
    let padded_end = chunk.offset.saturating_add(padded as u64);
    let plausible = padded_end.saturating_sub(MAX_PADDING).max(chunk.offset)..=padded_end;
    let last_record =
        records[..records.partition_point(|record| record.end() <= padded_end)].last();
    let ends = [
        next.filter(|_| !is_snapshot).map(|next| next.offset),
        last_record.map(|record| record.end()),
    ];
    let end = ends.into_iter().flatten().find(|end| plausible.contains(end));
    end.map_or(padded, |end| (end - chunk.offset) as usize)
}
