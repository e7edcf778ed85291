//! Since when the hardware may be holding trace of one ring, which other rows then wait for.
//!
//! It is a guess from the side band, and decides only the order of rows.

use hwtrace_time::Time;

use super::rounds::after;

/// The records of one switch of threads lie within this many nanoseconds.
const SWITCH_NANOS: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Event {
    /// The trace's event has started, as ITRACE_START says.
    Started,
    /// All trace up to now has come.
    Reported,
    /// A thread whose event it may be has come, or gone.
    Arrived,
    Left,
}

#[derive(Debug, Default)]
pub(super) struct Activity {
    /// Those that are not settled yet.
    events: Vec<(Time, Event)>,
    settled: Option<Time>,
    since: Option<Time>,
    /// When the thread left, if none has come since.
    left: Option<Time>,
    pub(super) is_snapshot: bool,
    /// Whether its event follows tasks, and so stops with them.
    pub(super) is_per_task: bool,
    /// Whether it shares a sink that gives up trace only when its last user stops.
    pub(super) has_sink: bool,
}

impl Activity {
    pub(super) fn push(&mut self, time: Time, event: Event) {
        self.events.push((time, event));
    }

    /// Follows the events up to a time. Gives that of the last report among them.
    pub(super) fn advance(&mut self, settled: Time) -> Option<Time> {
        if self.settled.replace(settled) == Some(settled) {
            return None;
        }
        self.events.sort_by_key(|&(time, _)| time);
        let (count, mut report) = (self.events.partition_point(|it| it.0 <= settled), None);
        let keeps_trace = self.is_snapshot || self.has_sink;
        for (time, event) in self.events.drain(..count) {
            match event {
                Event::Reported => {
                    self.since = self.left.is_none().then_some(after(time));
                    report = Some(time);
                }
                // An event that stops with nothing to report writes no AUX record.
                Event::Started if !keeps_trace => (self.since, self.left) = (Some(time), None),
                Event::Started | Event::Arrived => {
                    // A thread may hand its running event on to the next.
                    let has_stopped = self.left.take().is_some_and(|it| is_after_switch(it, time));
                    let earlier = self.since.filter(|_| keeps_trace || !has_stopped);
                    self.since = earlier.or(Some(time));
                }
                Event::Left => self.left = Some(time),
            }
        }
        report
    }

    /// Another user of the sink has emptied it.
    pub(super) fn drain_sink(&mut self, time: Time) {
        if !self.is_snapshot && self.left.is_some_and(|left| left <= time) {
            self.since = None;
        }
    }

    /// `awaits_trace` says that some has been reported, and has not come.
    pub(super) fn holds_since(&self, awaits_trace: bool) -> Option<Time> {
        let is_over = |left| self.events.first().is_none_or(|next| is_after_switch(left, next.0));
        let keeps_trace = self.is_snapshot || self.has_sink || awaits_trace;
        self.since.filter(|_| keeps_trace || !self.left.is_some_and(is_over))
    }

    pub(super) fn is_over(&self) -> bool {
        self.events.is_empty() && self.left.is_some()
    }

    pub(super) fn is_tracing(&self) -> bool {
        self.holds_since(false).is_some()
    }
}

fn is_after_switch(left: Time, time: Time) -> bool {
    time.0.saturating_sub(left.0) > SWITCH_NANOS
}
