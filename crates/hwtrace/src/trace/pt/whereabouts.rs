//! The time of a buffer's next row, and the thread and the mappings that go with it.
//!
//! The trace's clock lags, as it moves only with timing packets. Its estimate may run ahead. So the
//! estimate picks mappings, where too late is harmless, and the clock picks threads wherever it can.

use hwtrace_abi::{Pid, Tid};
use hwtrace_pt::flow::Decoder;
use hwtrace_time::{Conversion, Counter, Time};

use crate::row::Context;
use crate::side_band::Axis;
use crate::timeline::{Cursor, Setting, Turn};
use crate::{Recording, TraceBuffer};

#[derive(Debug)]
pub(super) struct Whereabouts<'r> {
    buffer: &'r TraceBuffer,
    conversion: Option<Conversion>,
    /// Whether the side band has the same clock. If not, all is taken as it was at the end.
    is_timed: bool,
    cursor: Cursor<'r>,
    /// The time that rows show, which an estimate may have put ahead of the clock.
    pub(super) counter: Option<Counter>,
    /// The latest time since the last PSB, so that no mapping is forgotten again.
    moment: Time,
    turns: &'r [Turn],
    /// How many turns have begun.
    begun: usize,
    /// The turn was chosen by time in the middle of a switch, so `__switch_to` may be yet to come.
    is_guessed: bool,
}

impl<'r> Whereabouts<'r> {
    pub(super) fn new(recording: &'r Recording<'r>, buffer: &'r TraceBuffer) -> Self {
        let (timeline, conversion) = (recording.timeline(), recording.conversion());
        let is_timed = conversion.is_some() && recording.side_band.axis == Axis::Time;
        Self {
            buffer,
            conversion,
            is_timed,
            cursor: Cursor::new(timeline, buffer.cpu),
            counter: None,
            moment: Time::MAX,
            turns: buffer.cpu.filter(|_| is_timed).map_or(&[], |cpu| timeline.turns(cpu)),
            begun: 0,
            is_guessed: false,
        }
    }

    #[inline]
    pub(super) fn setting(&mut self) -> Setting {
        let (ids, since) = match self.turns[..self.begun].last() {
            Some(turn) => (turn.ids, turn.since),
            None => ((Pid::NONE, self.buffer.tid.unwrap_or(Tid::NONE)), Time::MIN),
        };
        self.cursor.setting(ids, self.moment.max(since))
    }

    #[inline]
    pub(super) fn context(&self, setting: Setting) -> Context {
        Context::new(self.time(self.counter), self.buffer.cpu, setting)
    }

    /// Any ordinary step.
    #[inline]
    pub(super) fn advance(&mut self, decoder: &Decoder, in_kernel: bool) {
        self.show(self.counter.max(decoder.counter()));
        // Only if `__switch_to` went unseen can the next thread be here already.
        if in_kernel && let Some(now) = self.moment_of(decoder.counter()) {
            let arrived = self.turns[self.begun..].iter().take_while(|turn| turn.arrived <= now);
            self.begun += arrived.count();
        }
    }

    /// Takes the estimate, so that what a system call has mapped is known when it returns.
    pub(super) fn estimate(&mut self, decoder: &Decoder, why: &str) {
        self.show(decoder.estimate());
        if let Some((clock, estimate)) = decoder.counter().zip(self.counter) {
            let [clock, estimate] = [clock, estimate].map(|counter| self.describe(counter));
            log::debug!(
                "buffer {}: {why}: trace at {clock}, estimate {estimate}",
                self.buffer.index
            );
        }
    }

    /// Learns of mappings as late as the estimate, and leaves the time of rows alone.
    pub(super) fn look_ahead(&mut self, decoder: &Decoder) {
        self.moment = self.moment.max(self.moment_of(decoder.estimate()).unwrap_or(Time::MIN));
    }

    /// Tracing starts, and any number of switches may have gone unseen.
    pub(super) fn start(&mut self, decoder: &Decoder, in_kernel: bool) {
        // A thread's own event is switched on with it, which writes a fresh TSC.
        let counter = if self.buffer.tid.is_some() { decoder.counter() } else { self.counter };
        let Some(now) = self.moment_of(counter) else { return };
        (self.begun, self.is_guessed) = (self.begun_by(now), in_kernel && self.is_switching(now));
    }

    /// The traced kernel returns to user space, so any switch that had begun is over.
    pub(super) fn leave_kernel(&mut self, decoder: &Decoder) {
        let now = self.moment_of(decoder.counter());
        self.begun = self.begun.max(now.map_or(0, |now| self.begun_by(now)));
        self.is_guessed = false;
    }

    /// The kernel has branched to `__switch_to`.
    pub(super) fn switch(&mut self, decoder: &Decoder) {
        let Some(now) = self.moment_of(decoder.counter()) else { return };
        let is_counted = std::mem::take(&mut self.is_guessed) && self.is_switching(now);
        self.begun = self.turns.len().min(self.begun + usize::from(!is_counted));
    }

    /// A PSB has the exact time. That settles everything, unless the CPU is in the midst of a switch.
    pub(super) fn sync(&mut self, decoder: &Decoder, in_kernel: bool) {
        self.counter = decoder.counter();
        self.moment = self.moment_of(self.counter).unwrap_or(Time::MAX);
        if self.counter.is_some() {
            // In a switch it is still the old thread's turn, unless we saw that end.
            let (latest, is_settled) =
                (self.begun_by(self.moment), self.settles(decoder, in_kernel));
            self.begun = self.begun.clamp(latest.saturating_sub((!is_settled).into()), latest);
            self.is_guessed &= !is_settled;
        }
    }

    /// Whether a PSB alone tells the thread. One that has lost its TSC cannot.
    pub(super) fn settles(&self, decoder: &Decoder, in_kernel: bool) -> bool {
        let now = self.moment_of(decoder.counter());
        now.map_or(self.turns.is_empty(), |now| !in_kernel || !self.is_switching(now))
    }

    fn begun_by(&self, now: Time) -> usize {
        self.turns.partition_point(|turn| turn.since <= now)
    }

    fn is_switching(&self, now: Time) -> bool {
        self.turns[..self.begun_by(now)].last().is_some_and(|turn| now < turn.arrived)
    }

    #[inline]
    fn show(&mut self, counter: Option<Counter>) {
        if let Some(now) = self.moment_of(counter) {
            self.moment = if self.counter.is_some() { self.moment.max(now) } else { now };
        }
        self.counter = counter;
    }

    #[inline]
    pub(super) fn time(&self, counter: Option<Counter>) -> Option<Time> {
        Some(self.conversion.as_ref()?.time(counter?))
    }

    #[inline]
    fn moment_of(&self, counter: Option<Counter>) -> Option<Time> {
        self.time(counter.filter(|_| self.is_timed))
    }

    pub(super) fn describe(&self, counter: Counter) -> impl std::fmt::Display + use<> {
        Described(counter, self.time(Some(counter)))
    }
}

struct Described(Counter, Option<Time>);

impl std::fmt::Display for Described {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "TSC {:#x}", self.0.0)?;
        self.1.map_or(Ok(()), |time| write!(f, " ({time} s)"))
    }
}
