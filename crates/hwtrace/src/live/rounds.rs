//! What FINISHED_ROUND promises.
//!
//! A recorder empties each ring in turn, and then writes that record. So whatever was written before
//! one round's latest record has been read by the end of the next round. That says nothing of trace,
//! which the hardware keeps until its buffer fills or its event stops.

use hwtrace_time::Time;

#[derive(Debug, Default)]
pub(super) struct Rounds {
    /// No record to come should be as early as this.
    pub(super) settled: Option<Time>,
    /// The times of the first record and of the latest.
    pub(super) first: Option<Time>,
    pub(super) latest: Option<Time>,
    /// The latest time in this round, and in the last that had any.
    current: Option<Time>,
    previous: Option<Time>,
    pub(super) count: u64,
}

impl Rounds {
    /// What a recorder says of how things were at the start has the time 0, which is none.
    pub(super) fn note(&mut self, time: Time) {
        if time != Time::MIN {
            self.first = Some(self.first.map_or(time, |first| first.min(time)));
            self.current = self.current.max(Some(time));
            self.latest = self.latest.max(Some(time));
        }
    }

    /// The latest time of this round, or else of the one before.
    pub(super) fn recent(&self) -> Option<Time> {
        self.current.or(self.previous)
    }

    pub(super) fn finish(&mut self) {
        // Two rounds must agree, or one damaged time would settle all that is yet to come.
        self.settled = self.settled.max(self.previous.min(self.recent()));
        (self.previous, self.current) = (self.recent(), None);
        self.count += 1;
    }
}

/// The next nanosecond.
pub(super) fn after(time: Time) -> Time {
    Time(time.0.saturating_add(1))
}
