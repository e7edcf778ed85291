//! Arm SPE. A stream is cut where an AUX record says that the hardware had finished a record.

mod decoder;
mod namespace;

use hwtrace_data::PerfData;

use super::piece::{Piece, Source, Times};
use crate::aux_trace::{End, Slice, TraceBuffer};
use crate::excerpt::{Excerpt, Gate};
use crate::machine::Machine;
use decoder::{SpePiece, SpeStream};
pub(crate) use namespace::has_foreign_contexts;

/// About the size of a record.
const BYTES_PER_ROW: usize = 64;

pub(crate) fn spe<'r>(
    data: &'r PerfData<'r>,
    machine: &'r Machine,
    buffer: &'r TraceBuffer,
    has_foreign_contexts: bool,
    times: Times,
) -> Box<dyn Source<'r> + 'r> {
    let stream = SpeStream { stream: buffer.stream(data), machine, buffer, has_foreign_contexts };
    let (slices, gated) = match &machine.excerpt {
        Some(excerpt) => excerpt_slices(stream, excerpt),
        None => (wanted_slices(stream, times), [0; 2]),
    };
    Box::new(Spe { stream, slices, bytes: slices.iter().map(Slice::len).sum(), gated })
}

struct Spe<'r> {
    stream: SpeStream<'r>,
    /// Those that are left, and their size.
    slices: &'r [Slice],
    bytes: usize,
    /// How many of the first, and of the last, are only in part an excerpt's own.
    gated: [usize; 2],
}

impl<'r> Source<'r> for Spe<'r> {
    fn remaining(&self) -> usize {
        self.bytes / BYTES_PER_ROW
    }

    fn cut(&mut self, cost: usize) -> Option<Box<dyn Piece<'r> + 'r>> {
        let ([head, tail], SpeStream { machine, buffer, .. }) = (self.gated, self.stream);
        let whole = &self.slices[..self.slices.len().saturating_sub(tail)];
        let (slices, gate) = match &machine.excerpt {
            Some(excerpt) if head > 0 || whole.is_empty() => {
                (groups(self.slices, 0).next()?, Some(Gate::new(excerpt, buffer.cpu())))
            }
            _ => (groups(whole, cost.saturating_mul(BYTES_PER_ROW)).next()?, None),
        };
        self.gated[0] = head.saturating_sub(slices.len());
        self.slices = &self.slices[slices.len()..];
        self.bytes -= slices.iter().map(Slice::len).sum::<usize>();
        Some(Box::new(SpePiece::new(self.stream, slices, gate)))
    }
}

/// Slices in groups that no record spans, of at least `bytes` where there are that many.
fn groups(slices: &[Slice], bytes: usize) -> impl Iterator<Item = &[Slice]> {
    let mut size = 0;
    slices.split_inclusive(move |slice| {
        size += slice.len();
        let is_full = size >= bytes && slice.end != End::Open;
        size = if is_full { 0 } else { size };
        is_full
    })
}

/// The slices that may have rows of an excerpt, and how many at each end may have others too.
fn excerpt_slices<'r>(stream: SpeStream<'r>, excerpt: &Excerpt) -> (&'r [Slice], [usize; 2]) {
    let slices = stream.stream.slices();
    let (mut first, mut whole, mut end, mut next) = (None, None::<[usize; 2]>, 0, 0);
    for group in groups(slices, 0) {
        let times = || group.iter().flat_map(|slice| stream.stream.times(excerpt, slice));
        let is_late = || stream.first_time(group).is_some_and(|time| excerpt.is_late(time.0));
        let start = next;
        next += group.len();
        if times().any(|time| excerpt.has_any(time)) {
            (first, end) = (first.or(Some(start)), next);
        }
        if times().all(|time| excerpt.has_all(time)) {
            match &mut whole {
                None if !is_late() => whole = Some([start, next]),
                Some([_, last]) if *last == start => *last = next,
                _ => {}
            }
        }
    }
    let (first, [from, to]) = (first.unwrap_or(0), whole.unwrap_or([end; 2]));
    (&slices[first..end], [from - first, end - to])
}

/// A stream's slices, less the ends that lie outside the times.
fn wanted_slices(stream: SpeStream<'_>, times: Times) -> &[Slice] {
    let slices = stream.stream.slices();
    if times.is_all() {
        return slices;
    }
    let (mut first, mut end, mut next) = (0, None, 0);
    for group in groups(slices, times.step) {
        let start = next;
        next += group.len();
        let Some((earliest, latest)) = stream.first_times(group) else { continue };
        // Once the times have reached the window, nothing is skipped that might come back to it.
        if end.is_none() && !times.overlap(None, Some(latest)) {
            first = start;
        } else if times.overlap(Some(earliest), None) {
            end = Some(slices.len());
        } else {
            end = end.filter(|&end| end < start).or(Some(start));
        }
    }
    &slices[first..end.unwrap_or(slices.len())]
}
