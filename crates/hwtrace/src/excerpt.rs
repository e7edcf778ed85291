//! Which rows of a stream one [`Recording`](crate::Recording) from [`Live`](crate::Live) emits.
//!
//! Each byte of trace has a time by which it was *written*, which never changes once it is known. A
//! row is emitted by the first horizon that covers it, so none is emitted twice or left out, however often
//! its trace is decoded.

use hwtrace_abi::Cpu;
use hwtrace_time::{Counter, Time};
use rustc_hash::FxHashMap;

use crate::gap::{Gap, GapReason};
use crate::merge_key::LAST_KEY;

/// How far a stream's rows have been emitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Horizon {
    /// Rows come before this.
    pub(crate) until: Time,
    /// Their trace had been written by this time, up to which the side band is complete.
    pub(crate) settled: Time,
}

impl Horizon {
    pub(crate) const START: Self = Self { until: Time::MIN, settled: Time::MIN };
    pub(crate) const END: Self = Self { until: Time::MAX, settled: Time::MAX };

    pub(crate) fn covers(self, written: Time, key: u64) -> bool {
        written < self.until || written <= self.settled && key.min(LAST_KEY) < self.until.0
    }

    pub(crate) fn covers_all(self, written: Time) -> bool {
        self.covers(written, LAST_KEY)
    }

    pub(crate) fn covers_any(self, written: Time) -> bool {
        self.covers(written, 0)
    }
}

/// A buffer's index and CPU.
pub(crate) type BufferKey = (u32, Option<Cpu>);

/// A PSB from which PT is decoded again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resume {
    pub(crate) file_offset: u64,
    pub(crate) counter: Option<Counter>,
    pub(crate) time: Option<Time>,
}

/// The rows that one horizon covers, and the one before it does not.
#[derive(Debug)]
pub(crate) struct Excerpt {
    pub(crate) before: Horizon,
    pub(crate) now: Horizon,
    /// The side band has been forgotten up to here.
    pub(crate) known_since: Time,
    /// When the trace or the AUX record that ends at each offset was written. They are sorted.
    pub(crate) marks: Vec<(u64, Time)>,
    /// For each horizon, the last PSBs that it covers.
    pub(crate) resumes: [FxHashMap<BufferKey, Resume>; 2],
}

impl Excerpt {
    /// When the byte at an offset was written. It is the end of time if that is not known yet.
    pub(crate) fn written(&self, file_offset: Option<u64>) -> Time {
        let next = file_offset.map(|offset| self.marks.partition_point(|mark| mark.0 <= offset));
        next.and_then(|next| self.marks.get(next)).map_or(Time::MAX, |mark| mark.1)
    }

    /// When a loss of trace became known.
    pub(crate) fn reported(&self, loss: &Gap) -> Time {
        match loss.file_offset {
            None => loss.time.unwrap_or(Time::MAX),
            offset => self.written(offset),
        }
    }

    /// Whether any rows of the trace that was written at a time may be its own.
    pub(crate) fn has_any(&self, written: Time) -> bool {
        self.now.covers_any(written) && !self.before.covers_all(written)
    }

    /// Whether all are, unless they are late.
    pub(crate) fn has_all(&self, written: Time) -> bool {
        self.now.covers_all(written) && !self.before.covers_any(written)
    }

    /// Whether it has a gap that no decoder comes upon. Only those of trace are seen more than once.
    pub(crate) fn has_gap(&self, gap: &Gap) -> bool {
        use GapReason::{Etm3, MissingTrace, Overwritten, Partial, Truncated, UnknownTracer};
        let written = self.reported(gap);
        !matches!(
            gap.reason,
            Truncated | Partial | MissingTrace | Overwritten | Etm3 | UnknownTracer
        ) || self.now.covers_all(written) && !self.before.covers_all(written)
    }

    pub(crate) fn is_late(&self, key: u64) -> bool {
        key != 0 && key < self.known_since.0
    }
}

/// Sorts the rows of a piece that is only in part an excerpt's own.
#[derive(Debug)]
pub(crate) struct Gate<'r> {
    pub(crate) excerpt: &'r Excerpt,
    cpu: Option<Cpu>,
    /// That of the trace in hand, and the greatest key so far in that.
    written: Time,
    key: u64,
    has_told_late: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Emit,
    Skip,
    /// Emit this gap in place of the row.
    Late(Gap),
    /// This row and all that follow are for a later excerpt.
    Stop,
}

impl<'r> Gate<'r> {
    pub(crate) fn new(excerpt: &'r Excerpt, cpu: Option<Cpu>) -> Self {
        Self { excerpt, cpu, written: Time::MAX, key: 0, has_told_late: false }
    }

    /// The rows that follow are from trace that was written at this time.
    pub(crate) fn enter(&mut self, written: Time) {
        if std::mem::replace(&mut self.written, written) != written {
            self.key = 0;
        }
    }

    /// The next row is a loss that follows the trace in hand.
    pub(crate) fn enter_loss(&mut self, loss: &Gap) {
        self.enter(self.written.max(self.excerpt.reported(loss)));
    }

    pub(crate) fn judge(&mut self, key: u64) -> Verdict {
        self.key = self.key.max(key);
        if !self.excerpt.now.covers(self.written, self.key) {
            Verdict::Stop
        } else if self.excerpt.before.covers(self.written, self.key) {
            Verdict::Skip
        } else if !self.excerpt.is_late(key) {
            Verdict::Emit
        } else if std::mem::replace(&mut self.has_told_late, true) {
            Verdict::Skip
        } else {
            let (time, cpu) = (Some(Time(key)), self.cpu);
            Verdict::Late(Gap { time, cpu, ..Gap::new(GapReason::Late, None) })
        }
    }
}
