//! One tracer's bytes, out of frames or not.
//!
//! A *capture* is what a sink gave up at one time. Each is decoded afresh.

use std::sync::Arc;

use hwtrace_data::{Stretch, TracerStream};
use hwtrace_etm::{Deformatter, TraceId};
use hwtrace_time::Time;

use crate::excerpt::Excerpt;

/// A place in a tracer's stream.
#[derive(Clone, Debug)]
pub(super) struct Cursor<'r> {
    pub(super) stretches: Arc<[Stretch<'r>]>,
    id: Option<TraceId>,
    /// The first stretch of the capture in hand, the stretch in hand, and what is left of that.
    pub(super) capture: usize,
    index: usize,
    rest: &'r [u8],
    deformatter: Deformatter,
    /// How many of the tracer's own bytes lie before it: in all, and in earlier captures.
    pub(super) offset: u64,
    pub(super) capture_offset: u64,
    /// How many bytes of the stretches, whoever's they are, lie after the stretch in hand.
    later: usize,
}

/// What follows the bytes that were read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    More,
    /// The sink had wrapped, or lost trace.
    Barrier,
    /// The end of the capture.
    End,
    /// The same, in the middle of a frame.
    CutFrame,
}

impl<'r> Cursor<'r> {
    pub(super) fn new(stream: &TracerStream<'r>) -> Self {
        let mut cursor = Self {
            stretches: stream.stretches.clone(),
            id: stream.trace_id.and_then(TraceId::new),
            capture: 0,
            index: 0,
            rest: &[],
            deformatter: Deformatter::new(),
            offset: 0,
            capture_offset: 0,
            later: stream.stretches.iter().map(|stretch| stretch.bytes.len()).sum(),
        };
        cursor.enter(0);
        cursor
    }

    pub(super) fn is_done(&self) -> bool {
        self.capture == self.stretches.len()
    }

    pub(super) fn remaining(&self) -> usize {
        self.rest.len() + self.later
    }

    /// Hands over about `enough` bytes, or fewer if something follows them. It must not be done.
    #[inline]
    pub(super) fn read(&mut self, enough: usize, mut take: impl FnMut(&[u8])) -> Next {
        let mut taken = 0;
        let mut take = |bytes: &[u8]| {
            take(bytes);
            taken += bytes.len() as u64;
        };
        let is_barrier = match self.id {
            _ if !self.stretches[self.index].is_formatted => {
                take(self.rest.split_off(..enough.min(self.rest.len())).unwrap_or_default());
                false
            }
            Some(id) => self.deformatter.extract(id, &mut self.rest, enough, take),
            None => {
                self.rest = &[];
                false
            }
        };
        self.offset += taken;
        if is_barrier {
            Next::Barrier
        } else if !self.rest.is_empty() {
            Next::More
        } else if self.continues() {
            self.enter(self.index + 1);
            Next::More
        } else if self.deformatter.pending() > 0 {
            Next::CutFrame
        } else {
            Next::End
        }
    }

    /// Goes to the start of the next capture.
    pub(super) fn next_capture(&mut self) {
        while self.continues() {
            self.enter(self.index + 1);
        }
        self.enter(self.index + 1);
        (self.capture, self.capture_offset, self.deformatter) =
            (self.index, self.offset, Deformatter::new());
    }

    /// Where in the file a byte of the capture lies. Among frames, it is where the capture starts.
    pub(super) fn file_offset(&self, offset: u64) -> Option<u64> {
        let (mut distance, mut place) = (offset.saturating_sub(self.capture_offset), None);
        for stretch in &self.stretches[self.capture..=self.index] {
            if stretch.is_formatted {
                return stretch.file_offset;
            }
            place = stretch.file_offset.map(|start| start + distance);
            let Some(rest) = distance.checked_sub(stretch.bytes.len() as u64) else { break };
            distance = rest;
        }
        place
    }

    /// When the stretch in hand of a stream was written.
    pub(super) fn written(&self, excerpt: &Excerpt) -> Time {
        excerpt.written(self.stretches[self.index].file_offset)
    }

    /// The same for each stretch of the capture in hand.
    pub(super) fn capture_times(&self, excerpt: &Excerpt) -> impl Iterator<Item = Time> {
        let mut captures = self.stretches[self.capture..].chunk_by(|_, next| next.is_continuation);
        captures
            .next()
            .into_iter()
            .flatten()
            .map(move |stretch| excerpt.written(stretch.file_offset))
    }

    fn continues(&self) -> bool {
        self.stretches.get(self.index + 1).is_some_and(|next| next.is_continuation)
    }

    fn enter(&mut self, index: usize) {
        (self.index, self.rest) = (index, self.stretches.get(index).map_or(&[][..], |it| it.bytes));
        self.later -= self.rest.len();
    }
}
