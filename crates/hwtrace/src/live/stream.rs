//! Takes the bytes of a stream, and decides how far its rows are settled.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use hwtrace_data::{Error, ErrorKind, Pipe};
use hwtrace_symbols::{Find, Finder, Symbolizer};
use hwtrace_time::Time;

use super::backlog::Backlog;
use super::rounds::after;
use crate::binaries::Supplier;
use crate::excerpt::Horizon;
use crate::machine::{Axis, Inherited};
use crate::recording::Recording;

const PATIENCE: Duration = Duration::from_secs(2);
/// With this many bytes in hand, rows wait for nothing but their round.
const MOST_WAITING: usize = 256 << 20;
/// With this many, a round is taken to be over.
const LARGEST_ROUND: usize = 1 << 30;
/// Trace is taken to have begun within so many intervals of its end.
const INTERVALS_IN_TRACE: u64 = 1024;

/// Rows while the program runs: push the bytes of the pipe form, and take rows as their order is settled.
///
/// They come as a series of [`Recording`]s, each with the rows that follow those of the one before.
/// So a [`Query`](crate::Query), and all that takes one, works on them as on a file. An
/// [`Address`](crate::Address) or a [`Thread`](crate::Thread) has meaning only in its own recording.
///
/// It forgets what no later row needs, so its memory does not grow with the length of the stream.
///
/// ```
/// use hwtrace::Live;
/// # use hwtrace_testkit::{Container, Setup, specimen};
/// # let bytes = specimen::spe(Setup { container: Container::Pipe, ..Setup::default() }).bytes();
///
/// let (mut live, mut rows) = (Live::new(), 0);
/// for bytes in bytes.chunks(1000) {
///     live.push(bytes)?;
///     while let Some(recording) = live.take() {
///         rows += recording.rows().count();
///     }
/// }
/// live.end()?;
/// while let Some(recording) = live.take() {
///     rows += recording.rows().count();
/// }
/// assert_eq!(rows, hwtrace::Recording::from_bytes(&bytes)?.rows().count());
/// # Ok::<(), hwtrace::Error>(())
/// ```
pub struct Live {
    pipe: Pipe,
    backlog: Backlog,
    pub(super) supplier: Supplier,
    inherited: Inherited,
    patience: u64,
    pub(super) interval: Option<u64>,
    /// Up to here, the caller has said that nothing more is to come.
    flushed: Option<Time>,
    is_ended: bool,
}

impl Default for Live {
    fn default() -> Self {
        Self {
            pipe: Pipe::new(),
            backlog: Backlog::new(),
            supplier: Supplier::Finder(Arc::new(Finder::new())),
            inherited: Inherited::default(),
            patience: nanos(PATIENCE),
            interval: None,
            flushed: None,
            is_ended: false,
        }
    }
}

impl fmt::Debug for Live {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut live = f.debug_struct("Live");
        live.field("pipe", &self.pipe)
            .field("emitted", &self.backlog.emitted)
            .finish_non_exhaustive()
    }
}

impl Live {
    /// A stream that has had no bytes. Binaries are sought on this host.
    pub fn new() -> Self {
        Self::default()
    }

    /// As [`Recording::with_finder`]. A binary is sought once, and kept while it is mapped.
    #[must_use]
    pub fn with_finder(self, finder: impl Find + 'static) -> Self {
        Self {
            supplier: Supplier::Finder(Arc::new(finder)),
            inherited: Inherited::default(),
            ..self
        }
    }

    /// As [`Recording::with_symbolizer`].
    #[must_use]
    pub fn with_symbolizer(self, symbolizer: &Symbolizer) -> Self {
        let supplier = Supplier::Symbolizer(symbolizer.clone());
        Self { supplier, inherited: Inherited::default(), ..self }
    }

    /// Sets how long rows wait for a CPU whose hardware is holding earlier trace. The default is 2 s.
    ///
    /// It goes by the stream's own clock. Trace that comes later still has its rows out of order, or
    /// is a [gap](crate::GapReason::Late) if its side band has been forgotten.
    #[must_use]
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience: nanos(patience), ..self }
    }

    /// Makes each recording hold this much of the stream's time, and come when that is over.
    ///
    /// Intervals count from the first record, and those with no rows may be left out. One that passes
    /// 256 MiB comes in several parts, and so does a stream that has no times.
    #[must_use]
    pub fn interval(self, interval: Duration) -> Self {
        Self { interval: Some(nanos(interval).max(1)), ..self }
    }

    /// Takes the next bytes of the pipe form. They may be split anywhere.
    ///
    /// # Errors
    ///
    /// If they start as something else, or are compressed and the feature `unpack` is off.
    /// Damage gives gaps and warnings, as in a file.
    pub fn push(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.pipe.push(bytes, |record| self.backlog.push(record))
    }

    /// Settles all that has been pushed. Use it when you know that the recorder has emptied its rings.
    pub fn flush(&mut self) {
        self.backlog.expire(u64::MAX);
        let written = self.backlog.rings.iter().flat_map(|ring| ring.times()).max();
        self.flushed = self.backlog.rounds.latest.max(written);
    }

    /// Says that no more bytes will come, which settles all rows. Call it even if the recorder was killed.
    ///
    /// # Errors
    ///
    /// If the bytes ended before they had described any event.
    pub fn end(&mut self) -> Result<(), Error> {
        self.pipe.end(|record| self.backlog.push(record))?;
        if self.backlog.setup().data().events().is_empty() {
            return Err(ErrorKind::NoEvents.into());
        }
        self.flush();
        self.is_ended = true;
        Ok(())
    }

    /// The next rows whose order is settled, if there may be any. Ask until there are none.
    ///
    /// Each call that gives a recording builds its timeline, which takes about a millisecond. So to
    /// replay a stream at speed, push some megabytes between calls.
    pub fn take(&mut self) -> Option<Recording<'static>> {
        loop {
            let (emitted, now) = (self.backlog.emitted, self.horizon()?);
            let has_rows = self.backlog.first_row().is_some_and(|first| first < now.until)
                || now != emitted
                    && self.backlog.first_trace().is_some_and(|it| now.covers_any(it));
            if has_rows || now == Horizon::END || now != emitted && self.pipe.has_warnings() {
                let mut recording = self.backlog.excerpt(now, self.pipe.take_warnings());
                recording.machine.inherit(&self.supplier, &mut self.inherited);
                self.backlog.forget(now);
                return Some(recording);
            } else if now == emitted {
                return None;
            }
            self.backlog.forget(now);
        }
    }

    /// How far rows may be emitted, unless they have to wait.
    fn horizon(&mut self) -> Option<Horizon> {
        let (emitted, is_full) = (self.backlog.emitted, self.backlog.bytes > MOST_WAITING);
        if is_full && self.backlog.rounds.count == 0 || self.backlog.bytes > LARGEST_ROUND {
            self.flush();
        }
        if emitted == Horizon::END || self.backlog.setup().data().events().is_empty() {
            return None;
        }
        let settled = self.backlog.rounds.settled.max(self.flushed).unwrap_or(Time::MIN);
        let setup = self.backlog.setup();
        let (has_times, has_timed_trace) =
            (setup.machine.axis == Axis::Time, setup.has_timed_trace());
        let (has_trace, is_coarse) = (setup.trace_kind().is_some(), setup.has_coarse_times());

        let flushed = self.flushed.map_or(Time::MIN, after);
        let oldest = Time(settled.0.saturating_sub(self.patience)).max(flushed);
        let holding = self.backlog.rings.holding(settled).filter(|&since| since >= oldest).min();
        let mut until = after(settled);
        if self.is_ended {
            until = Time::MAX;
        } else if settled == Time::MIN || has_trace && !has_timed_trace && !is_full {
            // Trace with no times has no place among other rows, so it waits for the end.
            until = flushed;
        } else if let Some(since) = holding.filter(|_| !is_full && !is_coarse) {
            until = until.min(since);
        }
        if let Some(interval) = self.interval {
            match self.interval_end(interval).filter(|_| has_times) {
                Some(end) if end <= until && (end <= settled || !self.is_ended) => until = end,
                _ if self.is_ended || is_full => {}
                _ => return None,
            }
        }
        if until == Time::MAX && self.is_ended {
            return Some(Horizon::END);
        }
        // Rows that have no times go by when their trace was written.
        let settled = if has_timed_trace { settled } else { Time(until.0.saturating_sub(1)) };
        let now = Horizon { until: until.min(Time(u64::MAX - 1)), settled };
        Some(if now.until > emitted.until { now } else { emitted })
    }

    /// The end of the next interval that may have rows, or its start if that lies ahead.
    fn interval_end(&self, interval: u64) -> Option<Time> {
        let (backlog, start) = (&self.backlog, self.backlog.rounds.first?);
        let lead = interval.saturating_mul(INTERVALS_IN_TRACE);
        let trace = backlog.first_trace().map(|written| Time(written.0.saturating_sub(lead)));
        // All of the patience could be millions of short intervals.
        let wait = self.patience.min(lead);
        let quiet = backlog.rounds.settled.map(|it| Time(it.0.saturating_sub(wait)));
        let first = [backlog.first_row(), trace, quiet.filter(|_| !self.is_ended)];
        let first = first.into_iter().flatten().min()?.max(backlog.emitted.until);
        let since = start.0 + first.0.saturating_sub(start.0) / interval * interval;
        if since > start.max(backlog.emitted.until).0 {
            return Some(Time(since));
        }
        since.checked_add(interval).map(Time)
    }
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
