//! Cuts a buffer at PSBs, so that its pieces decode apart and give the very same rows.
//!
//! After a PSB that settles the time and the thread, two things still depend on what came before:
//! whether tracing starts there, and how many instructions lead up to the next branch. So a piece
//! runs on past its end, as far as that branch, and the next piece keeps silent up to the same place.

use hwtrace_data::PerfData;
use hwtrace_pt::find_psb;
use hwtrace_pt::flow::{Cache, Decoder, Event, Image};
use hwtrace_time::{Counter, Time};

use super::attribution::Attribution;
use super::code::View;
use crate::aux_trace::{Slice, Stream, TraceBuffer};
use crate::machine::Machine;
use crate::source::setup::PtSetup;
use crate::timeline::Setting;

/// Cores write under 100 bytes from a PSB to its PSBEND.
const LONGEST_STATUS: usize = 256;
/// How many PSBs in a row are tried as a start.
const TRIES: u32 = 8;

#[derive(Clone, Copy)]
pub(super) struct PtStream<'r> {
    pub(super) stream: Stream<'r>,
    pub(super) buffer: &'r TraceBuffer,
    pub(super) setup: &'r PtSetup,
    /// The code, before any thread is known.
    pub(super) view: View<'r>,
}

/// A place where a piece can start.
#[derive(Clone, Copy)]
pub(super) struct Start<'r> {
    /// The slices from there on, and how many bytes of the first lie before it.
    pub(super) slices: &'r [Slice],
    pub(super) skipped: usize,
    /// Its distance from the stream's start.
    pub(super) offset: u64,
    pub(super) counter: Option<Counter>,
    pub(super) time: Option<Time>,
}

impl<'r> PtStream<'r> {
    pub(super) fn new(
        data: &'r PerfData<'r>,
        machine: &'r Machine,
        buffer: &'r TraceBuffer,
        setup: &'r PtSetup,
    ) -> Self {
        let (info, kernel_start) = (data.pt_info(), setup.kernel_start);
        let view = View { machine, info, kernel_start, setting: Setting::UNKNOWN, is_guest: false };
        Self { stream: buffer.stream(data), buffer, setup, view }
    }

    pub(super) fn start(&self) -> Start<'r> {
        Start { slices: self.stream.slices(), skipped: 0, offset: 0, counter: None, time: None }
    }

    /// The first start that lies at least `bytes` after another.
    pub(super) fn next_start(&self, last: Start<'r>, bytes: usize) -> Option<Start<'r>> {
        let (attribution, mut cache) = (Attribution::new(self.view.machine, self.buffer), None);
        let mut passed = last.offset - last.skipped as u64;
        let (mut earliest, mut tries) = (last.offset.saturating_add(bytes.max(1) as u64), 0);
        for (index, slice) in last.slices.iter().enumerate() {
            let trace = self.stream.bytes(slice);
            while let Ok(from) = usize::try_from(earliest.saturating_sub(passed))
                && let Some(found) = trace.get(from..).and_then(find_psb)
            {
                let (skipped, mut decoder) = (from + found, Decoder::new(self.setup.config));
                let offset = passed + skipped as u64;
                // A guest's trace has no start at all, so the search takes ever longer strides.
                tries += 1;
                earliest =
                    offset + 1 + if tries % TRIES == 0 { (offset - last.offset) / 2 } else { 0 };
                self.give_reference(slice, &mut decoder);
                let mut status = &trace[skipped..trace.len().min(skipped + LONGEST_STATUS)];
                let cache = cache.get_or_insert_with(Cache::new);
                let event = decoder.decode(&mut status, cache, &Image::new());
                let counter = decoder.counter();
                // A TIP.PGE elsewhere is a gap only if tracing was on, which a new piece cannot know.
                if let Some(Event::Sync { offset: 0, ip: Some(ip), .. }) = event
                    && !decoder.is_guest()
                    && attribution.settles(&decoder, ip >= self.setup.kernel_start)
                    && let Some(Event::Edge(edge)) =
                        decoder.decode(&mut status, cache, &Image::new())
                    && edge.target() == Some(ip)
                {
                    let slices = &last.slices[index..];
                    return Some(Start {
                        slices,
                        skipped,
                        offset,
                        counter,
                        time: attribution.time(counter),
                    });
                }
            }
            passed += trace.len() as u64;
        }
        None
    }

    /// TSC packets lack their top byte, which any count from the time of the recording has.
    pub(super) fn give_reference(&self, slice: &Slice, decoder: &mut Decoder) {
        let stated = Some(Counter(self.stream.chunk(slice).reference)).filter(|it| it.0 != 0);
        if let Some(reference) = stated.or(self.setup.reference) {
            decoder.set_reference(reference);
        }
    }
}

/// Which of the things that a piece's decoder finds are that piece's to emit.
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
    /// `length` is the distance to the next piece's start.
    pub(super) fn new(start: &Start<'_>, length: Option<u64>) -> Self {
        Self { stage: if start.offset == 0 { Stage::Own } else { Stage::Silent }, length }
    }

    /// Whether all that is found is this piece's to emit, up to the next PSB.
    #[inline]
    pub(super) fn is_own(&self) -> bool {
        self.stage == Stage::Own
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

    /// Whether to emit something. If it holds a branch or a gap, it closes the seam.
    #[inline]
    pub(super) fn emits(&mut self, closes: impl FnOnce() -> bool) -> bool {
        let stage = self.stage;
        if stage != Stage::Own && closes() {
            self.stage = if stage == Stage::Silent { Stage::Own } else { Stage::Done };
        }
        stage != Stage::Silent
    }
}
