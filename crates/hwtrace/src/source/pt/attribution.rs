//! The time of a buffer's next row, and the thread and the mappings that go with it.
//!
//! The trace's clock lags, as it moves only with timing packets. Its estimate may run ahead. So the
//! estimate picks mappings, where too late is harmless, and rows show it only as far as the next
//! timestamp allows.

use hwtrace_abi::{Pid, Tid};
use hwtrace_pt::flow::Decoder;
use hwtrace_time::{Conversion, Counter, Time};

use crate::aux_trace::TraceBuffer;
use crate::context::Context;
use crate::machine::{Axis, Machine};
use crate::timeline::{Cursor, Domain, Setting, Timeline, Turn};

const IDLE: Tid = Tid(0);
/// How many turns, each way, are tried for one that can have run some user code.
const NEARBY_TURNS: usize = 32;

#[derive(Debug)]
pub(super) struct Attribution<'r> {
    buffer: &'r TraceBuffer,
    timeline: &'r Timeline,
    conversion: Option<Conversion>,
    /// Whether the side band has the same clock. If not, all is taken as it was at the end.
    is_timed: bool,
    cursor: Cursor<'r>,
    /// The time that rows show, which an estimate may have put ahead of the clock.
    pub(super) counter: Option<Counter>,
    /// The next PSB's time. Rows are held to it, so that time does not step back there.
    ceiling: Counter,
    /// The latest time since the last PSB, so that no mapping is forgotten again.
    moment: Time,
    turns: &'r [Turn],
    /// How many turns have begun.
    begun: usize,
    /// The turn was chosen by time in the middle of a switch, so `__switch_to` may be yet to come.
    is_guessed: bool,
    /// Whether user code runs. In the idle task's turn, that means that a switch record was lost.
    in_user_space: bool,
}

impl<'r> Attribution<'r> {
    pub(super) fn new(machine: &'r Machine, buffer: &'r TraceBuffer) -> Self {
        let (timeline, conversion) = (machine.timeline(), machine.conversion);
        let is_timed = conversion.is_some() && machine.axis == Axis::Time;
        Self {
            buffer,
            timeline,
            conversion,
            is_timed,
            cursor: Cursor::new(timeline, buffer.cpu()),
            counter: None,
            ceiling: Counter(u64::MAX),
            moment: Time::MAX,
            turns: buffer.cpu().filter(|_| is_timed).map_or(&[], |cpu| timeline.turns(cpu)),
            begun: 0,
            is_guessed: false,
            in_user_space: false,
        }
    }

    #[inline]
    pub(super) fn setting(&mut self) -> Setting {
        let (ids, since) = match self.turns[..self.begun].last() {
            Some(turn) if turn.ids.1 == IDLE && self.in_user_space => {
                ((Pid::NONE, Tid::NONE), turn.since)
            }
            Some(turn) => (turn.ids, turn.since),
            None => ((Pid::NONE, self.buffer.tid().unwrap_or(Tid::NONE)), Time::MIN),
        };
        self.cursor.setting(ids, self.moment.max(since))
    }

    #[inline]
    pub(super) fn context(&self, setting: Setting) -> Context {
        Context::new(self.time(self.counter), self.buffer.cpu(), setting)
    }

    /// The TSC before which no ordinary step changes the [setting](Self::setting), if any may.
    pub(super) fn horizon(&self, in_kernel: bool) -> Option<Counter> {
        let clock = self.conversion.filter(|_| self.is_timed)?;
        if in_kernel && self.in_user_space {
            return Some(Counter(0));
        } else if self.counter.is_none() {
            return Some(Counter(1));
        }
        let arrival = self.turns.get(self.begun).filter(|_| in_kernel).map(|turn| turn.arrived);
        let change = self.cursor.setting_period().last().0.checked_add(1).map(Time);
        let Some(end) = arrival.into_iter().chain(change).min() else {
            return Some(Counter(u64::MAX));
        };
        // A time that the counter cannot reach converts to nonsense.
        let horizon = clock.counter(end);
        Some(if clock.time(horizon) <= end && self.moment < end { horizon } else { Counter(0) })
    }

    /// Any ordinary step.
    #[inline]
    pub(super) fn advance(&mut self, decoder: &Decoder, in_kernel: bool) {
        self.show(decoder.counter());
        self.in_user_space &= !in_kernel;
        // Only if `__switch_to` went unseen can the next thread be here already.
        if in_kernel && let Some(now) = self.moment_of(decoder.counter()) {
            let arrived = self.turns[self.begun..].iter().take_while(|turn| turn.arrived <= now);
            self.begun += arrived.count();
        }
    }

    /// Takes the estimate, so that what a system call has mapped is known when it returns.
    ///
    /// `next` is the next timestamp in the trace.
    pub(super) fn estimate(&mut self, decoder: &Decoder, next: Option<Counter>, why: &str) {
        self.show(held_estimate(decoder, next));
        self.look_ahead(decoder);
        self.log_estimate(decoder, why);
    }

    fn log_estimate(&self, decoder: &Decoder, why: &str) {
        if let Some((clock, estimate)) = decoder.counter().zip(self.counter) {
            let [clock, estimate] = [clock, estimate].map(|counter| self.describe(counter));
            log::debug!(
                "buffer {}: {why}: trace at {clock}, estimate {estimate}",
                self.buffer.index()
            );
        }
    }

    /// Learns of mappings as late as the estimate, and leaves the time of rows alone.
    pub(super) fn look_ahead(&mut self, decoder: &Decoder) {
        self.moment = self.moment.max(self.moment_of(decoder.estimate()).unwrap_or(Time::MIN));
    }

    /// Tracing starts in the kernel, and any number of switches may have gone unseen.
    pub(super) fn start_in_kernel(&mut self, decoder: &Decoder) {
        self.in_user_space = false;
        let Some(now) = self.moment_of(self.start_counter(decoder, self.counter)) else { return };
        (self.begun, self.is_guessed) = (self.begun_by(now), self.is_switching(now));
    }

    /// The same in user space, at an address if that is known. `next` is the next timestamp.
    ///
    /// The last timestamp may be from long before, as from the wake-up of an idle core. So the turn
    /// is one up to the next timestamp whose thread can have run that code, and the time lies in it.
    pub(super) fn start_in_user_space(
        &mut self,
        decoder: &Decoder,
        next: Option<Counter>,
        ip: Option<u64>,
    ) {
        self.show(decoder.counter());
        let latest = next.map_or(self.ceiling, |next| next.min(self.ceiling));
        let mut estimate = held_estimate(decoder, Some(latest)).max(self.counter);
        if let Some(clock) = self.conversion
            && let Some(earliest) = self.moment_of(decoder.counter())
            && let Some(now) = self.moment_of(self.start_counter(decoder, estimate))
        {
            let is_bounded = latest != Counter(u64::MAX);
            let latest = if is_bounded { clock.time(latest) } else { Time::MAX };
            let guess = self.begun_by(now);
            self.begun = self.user_turn(guess, [earliest, latest], ip);
            if self.begun > guess {
                let arrival = first_tick(&clock, self.turns[self.begun - 1].arrived.min(latest));
                estimate = estimate.max(Some(arrival));
            } else if self.begun < guess {
                let departure = first_tick(&clock, self.turns[self.begun].since);
                estimate = Some(Counter(departure.0.saturating_sub(1)));
            }
        }
        (self.is_guessed, self.in_user_space) = (false, true);
        self.show(estimate);
        self.look_ahead(decoder);
        self.log_estimate(decoder, "start in user space");
    }

    /// A thread's own event is switched on with it, which writes a fresh TSC.
    fn start_counter(&self, decoder: &Decoder, estimate: Option<Counter>) -> Option<Counter> {
        if self.buffer.tid().is_some() { decoder.counter() } else { estimate }
    }

    /// How many turns had begun when some user code ran, between two times and likeliest at `guess`.
    fn user_turn(&self, guess: usize, [earliest, latest]: [Time; 2], ip: Option<u64>) -> usize {
        let (first, last) = (self.begun_by(earliest).max(self.begun), self.begun_by(latest));
        if first >= guess && last <= guess {
            return guess;
        }
        let later = (guess..=last.max(guess)).take(NEARBY_TURNS);
        let mut candidates = later.chain((first..guess).rev().take(NEARBY_TURNS));
        let ids = |begun: usize| Some(self.turns[..begun].last()?.ids);
        let maps_ip = |&begun: &usize| {
            let Some((ids, ip)) = ids(begun).zip(ip) else { return false };
            let end = self.turns.get(begun).map_or(latest, |next| next.since.min(latest));
            let setting = Cursor::new(self.timeline, None).setting(ids, end);
            self.timeline.mapping(setting.address(Domain::User, ip)).is_some()
        };
        let is_awake = |&begun: &usize| ids(begun).is_none_or(|(_, tid)| tid != IDLE);
        candidates.clone().find(maps_ip).or_else(|| candidates.find(is_awake)).unwrap_or(guess)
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
    ///
    /// `domain` is that of the code that runs, and `next_psb` gives the next PSB's time.
    pub(super) fn sync(
        &mut self,
        decoder: &Decoder,
        domain: Option<Domain>,
        next_psb: impl FnOnce() -> Option<Counter>,
    ) {
        let in_kernel = domain.is_some_and(|domain| domain != Domain::User);
        self.in_user_space = domain == Some(Domain::User);
        if decoder.is_guest() {
            // Its TSC has the guest's offset, so the clock ran on as if there were none.
            self.show(decoder.counter());
        } else {
            self.counter = decoder.counter();
            // Of two PSBs that are out of order one is damaged, and it must not spoil the other.
            let ceiling = self.counter.and_then(|now| next_psb().filter(|&next| next >= now));
            self.ceiling = ceiling.unwrap_or(Counter(u64::MAX));
        }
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

    /// Moves the time of rows on, and never back.
    #[inline]
    fn show(&mut self, counter: Option<Counter>) {
        if let Some(now) = self.moment_of(counter) {
            self.moment = if self.counter.is_some() { self.moment.max(now) } else { now };
        }
        self.counter = self.counter.max(counter.map(|counter| counter.min(self.ceiling)));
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

fn held_estimate(decoder: &Decoder, next: Option<Counter>) -> Option<Counter> {
    let estimate = decoder.estimate()?;
    Some(next.map_or(estimate, |next| next.min(estimate))).max(decoder.counter())
}

/// The first count whose time is no earlier than this one.
fn first_tick(clock: &Conversion, time: Time) -> Counter {
    let counter = clock.counter(time);
    Counter(counter.0.saturating_add((clock.time(counter) < time).into()))
}

struct Described(Counter, Option<Time>);

impl std::fmt::Display for Described {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "TSC {:#x}", self.0.0)?;
        self.1.map_or(Ok(()), |time| write!(f, " ({time} s)"))
    }
}
