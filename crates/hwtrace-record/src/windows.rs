//! The spans of time in which the user's events are on.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::Error;

#[derive(Debug)]
pub(crate) struct Windows {
    /// In rising order, and counted from `start`. None means always.
    spans: Vec<Range<Duration>>,
    start: Instant,
    is_open: bool,
}

impl Windows {
    pub(crate) fn new(spans: Vec<Range<Duration>>) -> Result<Self, Error> {
        if spans.iter().any(Range::is_empty) || !spans.is_sorted_by(|a, b| a.end <= b.start) {
            let why = "each span of time must end after it starts, and before the next one starts";
            return Err(Error::Options(why.to_owned()));
        }
        let is_open = spans.first().is_none_or(|span| span.start.is_zero());
        Ok(Self { spans, start: Instant::now(), is_open })
    }

    pub(crate) fn start(&mut self) {
        self.start = Instant::now();
    }

    /// For a session that is switched by hand, and never stepped.
    pub(crate) fn set_open(&mut self, is_open: bool) {
        self.is_open = is_open;
    }

    pub(crate) fn is_open(&self) -> bool {
        self.is_open
    }

    pub(crate) fn are_over(&self) -> bool {
        self.spans.last().is_some_and(|last| last.end <= self.start.elapsed())
    }

    /// How long it is until one opens or closes.
    pub(crate) fn time_left(&self) -> Duration {
        let now = self.start.elapsed();
        match self.spans.iter().find(|span| now < span.end) {
            Some(span) if span.contains(&now) != self.is_open => Duration::ZERO,
            Some(span) if self.is_open => span.end - now,
            Some(span) => span.start - now,
            None if self.spans.is_empty() => Duration::MAX,
            None => Duration::ZERO,
        }
    }

    /// Returns whether one has opened or closed since the last call.
    pub(crate) fn advance(&mut self) -> bool {
        let now = self.start.elapsed();
        let is_open = self.spans.is_empty() || self.spans.iter().any(|span| span.contains(&now));
        std::mem::replace(&mut self.is_open, is_open) != is_open
    }
}
