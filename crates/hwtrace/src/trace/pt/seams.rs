//! Cuts a buffer at PSBs, so that its pieces decode apart and give the very same rows.
//!
//! After a PSB that settles the time and the thread, two things still depend on what came before:
//! whether tracing starts there, and how many instructions lead up to the next branch. So a piece
//! runs on past its end, as far as that branch, and the next piece keeps silent up to the same place.

use hwtrace_pt::find_psb;
use hwtrace_pt::flow::{Cache, Decoder, Event, Image};
use hwtrace_time::Time;

use super::Pt;
use super::whereabouts::Whereabouts;
use crate::trace::Slice;
use crate::{Recording, TraceBuffer};

/// Cores write under 100 bytes from a PSB to its PSBEND.
const LONGEST_STATUS: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece<'r> {
    pub(super) pt: &'r Pt,
    pub(super) buffer: &'r TraceBuffer,
    /// Its slices and all later ones, and how many bytes of the first are not its own.
    pub(super) slices: &'r [Slice],
    pub(super) skipped: usize,
    /// How far its start is from the buffer's, and from the next piece's.
    offset: u64,
    length: Option<u64>,
    /// The earliest and the latest time that its rows can have, where that is known.
    times: [Option<Time>; 2],
}

impl<'r> Piece<'r> {
    pub(crate) fn whole(recording: &'r Recording<'r>, pt: &'r Pt, buffer: &'r TraceBuffer) -> Self {
        let slices = &buffer.pieces(recording.data()).slices;
        Self { pt, buffer, slices, skipped: 0, offset: 0, length: None, times: [None; 2] }
    }

    /// Cuts a whole buffer into pieces of at least `bytes`.
    pub(crate) fn split(self, recording: &'r Recording<'r>, bytes: usize) -> Vec<Self> {
        let whereabouts = Whereabouts::new(recording, self.buffer);
        let (mut pieces, mut open, mut passed) = (Vec::new(), self, 0);
        for (index, slice) in self.slices.iter().enumerate() {
            let trace = slice.bytes(recording.data(), self.buffer);
            let earliest = |open: &Self| (open.offset + bytes.max(1) as u64).saturating_sub(passed);
            let mut from = earliest(&open).try_into().unwrap_or(usize::MAX);
            while let Some(found) = trace.get(from..).and_then(find_psb) {
                let (skipped, mut decoder) = (from + found, Decoder::new(self.pt.config));
                from = skipped + 1;
                slice.give_reference(recording, self.buffer, &mut decoder);
                let mut status = &trace[skipped..trace.len().min(skipped + LONGEST_STATUS)];
                let event = decoder.decode(&mut status, &mut Cache::new(), &Image::new());
                if let Some(Event::Sync { offset: 0, ip: Some(ip), .. }) = event
                    && !decoder.is_guest()
                    && whereabouts.settles(&decoder, ip >= self.pt.kernel_start)
                    && let time = whereabouts.time(decoder.counter())
                    && starts_at(ip, &mut decoder, status)
                {
                    let offset = passed + skipped as u64;
                    let (length, slices) = (Some(offset - open.offset), &self.slices[index..]);
                    pieces.push(Self { length, ..open });
                    open = Self { slices, skipped, offset, times: [time, None], ..self };
                    from = earliest(&open).try_into().unwrap_or(usize::MAX);
                }
            }
            passed += trace.len() as u64;
        }
        pieces.push(open);
        // A piece runs on into the next, but no further.
        for index in 2..pieces.len() {
            pieces[index - 2].times[1] = pieces[index].times[0].max(pieces[index - 1].times[0]);
        }
        pieces
    }

    /// The earliest and the latest time that its rows can have, where that is known.
    pub(crate) fn row_times(&self) -> [Option<Time>; 2] {
        self.times
    }

    /// One piece from the start of this one to the end of a later one.
    pub(crate) fn through(self, last: Self) -> Self {
        let length = last.length.map(|length| last.offset - self.offset + length);
        Self { length, times: [self.times[0], last.times[1]], ..self }
    }
}

/// Whether the flow after a PSB starts at the PSB's address.
///
/// A TIP.PGE elsewhere is a gap only if tracing was on before, which the next piece cannot know.
fn starts_at(ip: u64, decoder: &mut Decoder, mut rest: &[u8]) -> bool {
    let event = decoder.decode(&mut rest, &mut Cache::new(), &Image::new());
    matches!(event, Some(Event::Edge(edge)) if edge.target() == Some(ip))
}

/// Which of the things that a piece's decoder finds are that piece's to tell.
#[derive(Debug)]
pub(super) struct Seams {
    stage: Stage,
    length: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// The piece before is still telling.
    Silent,
    Own,
    /// Past the end, where the next piece is silent.
    Overrun,
    Done,
}

impl Seams {
    pub(super) fn of(piece: &Piece<'_>) -> Self {
        let stage = if piece.offset == 0 { Stage::Own } else { Stage::Silent };
        Self { stage, length: piece.length }
    }

    #[inline]
    pub(super) fn is_done(&self) -> bool {
        self.stage == Stage::Done
    }

    pub(super) fn reach_psb(&mut self, offset: u64) {
        self.stage = match self.length {
            _ if offset == 0 => self.stage,
            Some(length) if offset == length => Stage::Overrun,
            Some(length) if offset > length => Stage::Done,
            _ => Stage::Own,
        };
    }

    /// Whether to tell of something. If it holds a branch or a gap, it closes the seam.
    #[inline]
    pub(super) fn tells(&mut self, closes: impl FnOnce() -> bool) -> bool {
        let stage = self.stage;
        if stage != Stage::Own && closes() {
            self.stage = if stage == Stage::Silent { Stage::Own } else { Stage::Done };
        }
        stage != Stage::Silent
    }
}
