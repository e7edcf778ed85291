//! Intel PT: control flow, kept in step with the side band.

mod attribution;
mod code;
mod decoder;
mod excerpt;
mod seams;

use hwtrace_data::PerfData;

use super::piece::{Piece, Source, Times};
use super::setup::PtSetup;
use crate::aux_trace::TraceBuffer;
use crate::excerpt::{Gate, Horizon};
use crate::machine::Machine;
use decoder::PtPiece;
pub(crate) use excerpt::pt_resumes;
use seams::{PtStream, Start};

/// About how many branches a byte stands for.
const ROWS_PER_BYTE: usize = 2;

pub(crate) fn pt<'r>(
    data: &'r PerfData<'r>,
    machine: &'r Machine,
    buffer: &'r TraceBuffer,
    setup: &'r PtSetup,
    times: Times,
) -> Box<dyn Source<'r> + 'r> {
    let stream = PtStream::new(data, machine, buffer, setup);
    let slices = stream.stream.slices();
    let ((next, end), tail) = match &machine.excerpt {
        Some(excerpt) => {
            let mut written = slices.iter().flat_map(|slice| stream.stream.times(excerpt, slice));
            let has_rows = excerpt.now == Horizon::END || written.any(|it| excerpt.has_any(it));
            let [head, tail] = [0, 1].map(|horizon| excerpt::resumed(stream, excerpt, horizon));
            ((has_rows.then_some(head), None), Some(tail))
        }
        None => (wanted_part(stream, times), None),
    };
    let bytes = slices.iter().map(|slice| slice.len() as u64).sum();
    Box::new(Pt { stream, next, end, tail, bytes, has_time_limits: !times.is_all() })
}

struct Pt<'r> {
    stream: PtStream<'r>,
    next: Option<Start<'r>>,
    /// The offset of the first piece that is not wanted, and the stream's size.
    end: Option<u64>,
    bytes: u64,
    /// In an excerpt, the start of the last piece.
    tail: Option<Start<'r>>,
    has_time_limits: bool,
}

impl<'r> Source<'r> for Pt<'r> {
    fn remaining(&self) -> usize {
        let bytes = self.next.map_or(0, |next| self.end.unwrap_or(self.bytes) - next.offset);
        usize::try_from(bytes).unwrap_or(usize::MAX).saturating_mul(ROWS_PER_BYTE)
    }

    fn cut(&mut self, cost: usize) -> Option<Box<dyn Piece<'r> + 'r>> {
        let start = self.next.take()?;
        let (stream, bytes) = (self.stream, cost / ROWS_PER_BYTE);
        let (next, gate) = match stream.view.machine.excerpt.as_deref().zip(self.tail) {
            None => (stream.next_start(start, bytes), None),
            Some((excerpt, tail)) if start.offset >= tail.offset => (None, Some(excerpt)),
            Some((excerpt, tail)) => {
                // What a gate judges cannot be counted unseen, so such a piece is kept short.
                let is_behind = excerpt::is_behind(excerpt, stream, &start);
                let next = stream.next_start(start, if is_behind { 1 } else { bytes });
                let next = next.filter(|next| next.offset < tail.offset).unwrap_or(tail);
                (Some(next), is_behind.then_some(excerpt))
            }
        };
        let gate = gate.map(|excerpt| Gate::new(excerpt, stream.buffer.cpu()));
        self.next = next.filter(|next| self.end.is_none_or(|end| next.offset < end));
        let length = self.next.map(|next| next.offset).or(self.end).map(|end| end - start.offset);
        Some(Box::new(PtPiece::new(stream, start, length, self.has_time_limits, gate)))
    }
}

/// The start of the first piece that may have rows in the times, and the offset after the last.
fn wanted_part(stream: PtStream<'_>, times: Times) -> (Option<Start<'_>>, Option<u64>) {
    if times.is_all() {
        return (Some(stream.start()), None);
    }
    let next = |&start: &_| stream.next_start(start, times.step);
    let starts = Vec::from_iter(std::iter::successors(Some(stream.start()), next));
    let is_wanted = |&index: &usize| {
        // A piece runs on into the next, but no further.
        let last = starts.get(index + 2).and_then(|after| after.time.max(starts[index + 1].time));
        times.overlap(starts[index].time, last)
    };
    let last = (0..starts.len()).rfind(is_wanted);
    let first = (0..starts.len()).find(is_wanted);
    (first.map(|first| starts[first]), last.and_then(|last| Some(starts.get(last + 1)?.offset)))
}
