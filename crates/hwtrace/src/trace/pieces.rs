//! Cuts a buffer's chunks where records are known to end, so that the pieces decode apart.

use std::ops::Range;

use hwtrace_data::{AuxChunk, PerfData};

use super::{Mark, TraceBuffer, snapshot};
use crate::{Gap, GapReason};

/// The tool pads a chunk with up to this many zeros, and does not say how many.
const MAX_PADDING: u64 = 7;

/// Some bytes of one chunk.
#[derive(Clone, Debug)]
pub(crate) struct Slice {
    /// The chunk's index in its buffer.
    pub(super) chunk: usize,
    pub(super) range: Range<usize>,
    /// Whether it starts wherever the ring's oldest bytes were, perhaps inside a record.
    pub(super) starts_blind: bool,
    pub(super) end: End,
}

impl Slice {
    pub(super) fn bytes<'d>(&self, data: &'d PerfData<'_>, buffer: &TraceBuffer) -> &'d [u8] {
        &data.trace(&buffer.chunks[self.chunk])[self.range.clone()]
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum End {
    /// A record may go on in the next slice.
    Open,
    /// The piece ends here.
    Boundary,
    /// The piece ends here, and trace is missing after it.
    Loss(Box<Gap>),
}

#[derive(Debug, Default)]
pub(crate) struct Pieces {
    pub(crate) slices: Vec<Slice>,
    /// Losses that have no place among the slices.
    pub(crate) gaps: Vec<Gap>,
}

impl Pieces {
    pub(super) fn cut(data: &PerfData<'_>, buffer: &TraceBuffer) -> Self {
        let (mut pieces, is_snapshot) = (Self::default(), buffer.is_snapshot());
        let is_pt = data.pt_info().is_some();
        let mut marks: Vec<&Mark> = buffer.marks.iter().collect();
        if is_snapshot {
            // Their offsets are places in the ring, which do not tell its laps apart.
            pieces.gaps.extend(marks.drain(..).filter_map(Mark::loss));
        }
        marks.sort_by_key(|mark| mark.end());
        let mut marks = &marks[..];

        let (mut stream_end, mut written) =
            (None, Written { marks: &buffer.marks, bytes: 0, last: None });
        for (index, chunk) in buffer.chunks.iter().enumerate() {
            let bytes = data.trace(chunk);
            let length = unpadded_length(
                chunk,
                bytes.len(),
                buffer.chunks.get(index + 1),
                marks,
                is_snapshot,
            );
            let mut slice =
                Slice { chunk: index, range: 0..length, starts_blind: false, end: End::Open };
            let gap = |reason| {
                let file_offset = chunk.position().and_then(|position| position.file_offset());
                End::Loss(Box::new(Gap { cpu: buffer.cpu, ..Gap::new(reason, file_offset) }))
            };
            match stream_end {
                None if is_snapshot => slice.starts_blind = true,
                None if marks
                    .iter()
                    .any(|mark| mark.aux.size > 0 && mark.aux.offset < chunk.offset) =>
                {
                    pieces.slices.push(Slice {
                        range: 0..0,
                        end: gap(GapReason::MissingTrace),
                        ..slice
                    });
                }
                None => {}
                Some(end) if is_snapshot || chunk.offset < end => {
                    let previous = data.trace(&buffer.chunks[index - 1]);
                    if is_snapshot
                        && let Some(padding) = padding_before(chunk, previous, end)
                        && !written.has_lapped(chunk, length as u64, is_pt)
                    {
                        pieces.shorten_last(previous.len() - padding);
                    } else if let Some(overlap) = snapshot::overlap(previous, bytes, is_pt) {
                        pieces.shorten_last(previous.len() - overlap.padding);
                        slice.range.start = overlap.repeated.min(length);
                    } else {
                        pieces.close(gap(GapReason::Overwritten));
                        slice.starts_blind = true;
                    }
                }
                Some(end) if chunk.offset > end => pieces.close(gap(GapReason::MissingTrace)),
                Some(_) => {}
            }
            let end = chunk.offset.saturating_add(length as u64);
            let reached;
            (reached, marks) = marks.split_at(marks.partition_point(|mark| mark.end() <= end));
            pieces.push(slice, chunk.offset, reached);
            stream_end = Some(end);
        }
        pieces.close(End::Boundary);
        pieces.gaps.extend(marks.iter().filter_map(|mark| mark.loss()));
        let uncopied = marks.iter().find(|mark| mark.aux.size > 0);
        pieces.gaps.extend(uncopied.map(|mark| mark.gap(GapReason::MissingTrace)));
        pieces
    }

    /// Adds a slice, cut at each mark. `offset` is its chunk's place in the stream.
    fn push(&mut self, mut rest: Slice, offset: u64, marks: &[&Mark]) {
        for mark in marks {
            let cut = (mark.end().saturating_sub(offset) as usize).max(rest.range.start);
            let end = mark.loss().map_or(End::Boundary, |gap| End::Loss(Box::new(gap)));
            self.slices.push(Slice { range: rest.range.start..cut, end, ..rest });
            rest.starts_blind &= cut == rest.range.start;
            rest.range.start = cut;
        }
        if marks.is_empty() || !rest.range.is_empty() {
            self.slices.push(rest);
        }
    }

    fn shorten_last(&mut self, end: usize) {
        if let Some(Slice { range, .. }) = self.slices.last_mut() {
            range.end = end.clamp(range.start, range.end);
        }
    }

    /// Ends the current piece. A loss that is known already explains any other at the same place.
    fn close(&mut self, end: End) {
        let Some(last) = self.slices.last_mut() else { return };
        match (&last.end, end) {
            // Holes in what came before do not explain a break after it.
            (End::Loss(holes), End::Loss(gap)) if holes.reason == GapReason::Partial => {
                self.gaps.push(**holes);
                last.end = End::Loss(gap);
            }
            (End::Loss(_), _) => {}
            (_, end) => last.end = end,
        }
    }
}

/// Whole pieces, in groups of at least `bytes` where there are that many.
pub(crate) fn batches(slices: &[Slice], bytes: usize) -> impl Iterator<Item = &[Slice]> {
    let mut size = 0;
    slices.split_inclusive(move |slice| {
        size += slice.range.len();
        let is_full = size >= bytes && slice.end != End::Open;
        size = if is_full { 0 } else { size };
        is_full
    })
}

/// Counts what the hardware wrote, which shows a ring that was lapped though its offsets meet.
struct Written<'a> {
    marks: &'a [Mark],
    bytes: u64,
    /// The size in the latest mark.
    last: Option<u64>,
}

impl Written<'_> {
    /// Whether more was written than a chunk and those before it hold. Ask in file order.
    fn has_lapped(&mut self, chunk: &AuxChunk, length: u64, is_pt: bool) -> bool {
        let limit = chunk.position().and_then(|position| position.file_offset());
        while let [mark, rest @ ..] = self.marks
            && mark.file_offset.is_some_and(|offset| Some(offset) < limit)
        {
            (self.marks, self.bytes) = (rest, self.bytes.saturating_add(mark.aux.size));
            self.last = Some(mark.aux.size);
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

/// Padding can make a cut record look whole, so the next chunk or a mark must say where it starts.
fn unpadded_length(
    chunk: &AuxChunk,
    padded: usize,
    next: Option<&AuxChunk>,
    marks: &[&Mark],
    is_snapshot: bool,
) -> usize {
    let padded_end = chunk.offset.saturating_add(padded as u64);
    let plausible = padded_end.saturating_sub(MAX_PADDING).max(chunk.offset)..=padded_end;
    let last_mark = marks[..marks.partition_point(|mark| mark.end() <= padded_end)].last();
    let ends =
        [next.filter(|_| !is_snapshot).map(|next| next.offset), last_mark.map(|mark| mark.end())];
    let end = ends.into_iter().flatten().find(|end| plausible.contains(end));
    end.map_or(padded, |end| (end - chunk.offset) as usize)
}
