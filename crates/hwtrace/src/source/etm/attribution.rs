//! The time, the thread and the mappings that go with a tracer's contexts and timestamps.
//!
//! Timestamps give times only if they are the virtual counter. Without them, all that is known is
//! that a capture was written between its AUX record and the one before.

use hwtrace_abi::{Cpu, Pid, Tid};
use hwtrace_data::{Form, PerfData, Stretch, Tracer, TracerStream};
use hwtrace_etm::{Config, Context};
use hwtrace_flow::{Code, Region};
use hwtrace_time::{Conversion, Counter, Time};

use crate::machine::{Axis, Machine};
use crate::timeline::{Address, Cursor, Domain, Setting};

const IDLE: Tid = Tid(0);
const NOBODY: (Pid, Tid) = (Pid::NONE, Tid::NONE);
/// How many earlier states of a process are searched for code that an exec has since replaced.
const EARLIER_STATES: usize = 256;

fn config(tracer: &Tracer) -> Config {
    tracer.registers().fold(Config::new(), |config, (name, value)| config.register(name, value))
}

fn clock(tracer: &Tracer, machine: &Machine) -> Option<Conversion> {
    let is_virtual =
        config(tracer).has_timestamps() && tracer.has_virtual_timestamps() == Some(true);
    machine.conversion.filter(|_| is_virtual && machine.axis == Axis::Time)
}

pub(crate) fn has_coarse_times(data: &PerfData<'_>, machine: &Machine) -> bool {
    data.coresight_info()
        .is_some_and(|info| info.tracers.iter().any(|it| clock(it, machine).is_none()))
}

/// What a recording says of how one tracer's stream was made.
#[derive(Clone, Copy, Debug)]
pub(super) struct Setup<'r> {
    pub(super) machine: &'r Machine,
    pub(super) config: Config,
    pub(super) cpu: Option<Cpu>,
    /// How its timestamps become times, if they do.
    pub(super) clock: Option<Conversion>,
    /// Whether the side band is of a Linux that ran on the core, so that other worlds are foreign.
    has_host: bool,
}

impl<'r> Setup<'r> {
    pub(super) fn new(
        data: &PerfData<'_>,
        machine: &'r Machine,
        stream: &TracerStream<'_>,
    ) -> Self {
        let (config, clock) = (config(stream.tracer), clock(stream.tracer, machine));
        Self { machine, config, cpu: stream.cpu, clock, has_host: data.form() != Form::Snapshot }
    }

    fn domain(&self, context: Context) -> Domain {
        let is_guest = context.level == 1 && self.config.has_thread_in_vmid();
        let is_other_world =
            !context.is_non_secure || context.is_realm_or_root || context.level == 3;
        match context.level {
            _ if self.has_host && context.is_64_bit && (is_guest || is_other_world) => {
                Domain::Foreign
            }
            0 => Domain::User,
            _ => Domain::Kernel,
        }
    }
}

/// A recording's code, as one thread saw it at one moment and one exception level.
#[derive(Clone, Copy, Debug)]
pub(super) struct View<'r> {
    machine: &'r Machine,
    pub(super) setting: Setting,
    domain: Domain,
}

impl<'r> View<'r> {
    pub(super) fn unknown(machine: &'r Machine) -> Self {
        Self { machine, setting: Setting::UNKNOWN, domain: Domain::Foreign }
    }

    #[inline]
    pub(super) fn address(&self, value: u64) -> Address {
        self.setting.address(self.domain, value)
    }
}

impl Code for View<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.machine.read_code(self.address(address), buffer)
    }

    #[inline]
    fn space(&self, address: u64) -> u32 {
        self.address(address).space_key()
    }

    fn region(&self, address: u64) -> Region {
        self.machine.region(self.address(address))
    }
}

/// Attributes the trace of one capture.
#[derive(Debug)]
pub(super) struct Attribution<'r> {
    setup: Setup<'r>,
    cursor: Cursor<'r>,
    /// The moments between which the capture was written, and the times of those if they have any.
    window: [Time; 2],
    times: [Option<Time>; 2],
    /// The one thread that the side band puts on the CPU for all of that.
    sole_thread: (Pid, Tid),
    pub(super) counter: Option<Counter>,
}

impl<'r> Attribution<'r> {
    /// `capture` is the index of its first stretch.
    pub(super) fn new(setup: Setup<'r>, stretches: &[Stretch<'_>], capture: usize) -> Self {
        let (before, stretch) = (stretches[..capture].last(), stretches.get(capture));
        let moment = |it: Option<&Stretch<'_>>| setup.machine.axis.place(it?.time, it?.record?);
        let window = [moment(before).unwrap_or(Time::MIN), moment(stretch).unwrap_or(Time::MAX)];
        Self {
            setup,
            cursor: Cursor::new(setup.machine.timeline(), setup.cpu),
            window,
            times: [before, stretch].map(|it| it?.time),
            sole_thread: stretch.map_or(NOBODY, |stretch| sole_thread(&setup, stretch, window)),
            counter: None,
        }
    }

    /// Where timestamps tell the time, the AUX record's would be ahead of the rows that follow.
    pub(super) fn time(&self) -> Option<Time> {
        self.exact_time().or(self.times[usize::from(self.setup.clock.is_none())])
    }

    /// It is held to the capture, against damage. A tracer whose counter is not running writes 0.
    fn exact_time(&self) -> Option<Time> {
        let time = self.setup.clock?.time(self.counter.filter(|counter| counter.0 != 0)?);
        let [first, last] = self.times;
        Some(time.max(first.unwrap_or(time)).min(last.unwrap_or(Time::MAX)))
    }

    /// The code that a context sees. `ip` is about to run, and so was mapped.
    pub(super) fn view(&mut self, context: Context, ip: Option<u64>) -> View<'r> {
        let (machine, domain, exact) =
            (self.setup.machine, self.setup.domain(context), self.exact_time());
        // The idle task has no user code, so there 0 means that the kernel writes no ids.
        let named = self.setup.config.thread(context).map(Tid);
        let named =
            named.filter(|&tid| tid != IDLE || domain != Domain::User || !self.setup.has_host);
        let scheduled =
            || exact.and_then(|now| self.cursor.occupant(now)).unwrap_or(self.sole_thread);
        let ids = named.map_or_else(scheduled, |tid| (Pid::NONE, tid));
        let setting = self.cursor.setting(ids, exact.unwrap_or(self.window[1]));
        let view = View { machine, setting, domain };
        let has = |ip: u64, setting: Setting| {
            machine.timeline().mapping(setting.address(domain, ip)).is_some()
        };
        match ip {
            Some(ip) if domain == Domain::User && setting.pid().is_some() && !has(ip, setting) => {
                View {
                    setting: self.other_settings(ids).find(|&it| has(ip, it)).unwrap_or(setting),
                    ..view
                }
            }
            _ => view,
        }
    }

    /// The other states that a thread had during the capture: the earlier ones, and then the last.
    fn other_settings(&mut self, ids: (Pid, Tid)) -> impl Iterator<Item = Setting> {
        let ([start, end], cursor) = (self.window, &mut self.cursor);
        let last = Cursor::new(self.setup.machine.timeline(), None).setting(ids, end);
        let earlier = std::iter::from_fn(move || {
            let since = cursor.setting_period().first();
            (since > start).then(|| cursor.setting(ids, Time(since.0 - 1)))
        });
        earlier.take(EARLIER_STATES).chain([last])
    }
}

fn sole_thread(setup: &Setup<'_>, stretch: &Stretch<'_>, [start, end]: [Time; 2]) -> (Pid, Tid) {
    let is_forgotten = setup.machine.excerpt.as_ref().is_some_and(|it| start < it.known_since);
    if is_forgotten && !stretch.is_per_task {
        return NOBODY;
    }
    let turns = setup.cpu.map_or(&[][..], |cpu| setup.machine.timeline().turns(cpu));
    let [first, last] = [start, end].map(|time| turns.partition_point(|turn| turn.arrived <= time));
    let writer = stretch.tid.filter(|_| stretch.cpu.is_none() || stretch.cpu == setup.cpu);
    // A thread's own event stops as the thread leaves, so the turn before is in an earlier capture,
    // unless its thread was seen to leave only during this one.
    let is_over = first < last && {
        let next = turns[first];
        next.since <= start || next.since == next.arrived
    };
    let from = if stretch.is_per_task && is_over { first } else { first.saturating_sub(1) };
    let mut awake =
        turns[from..last.max(from)].iter().map(|turn| turn.ids).filter(|ids| ids.1 != IDLE);
    match (awake.next(), writer) {
        (Some(ids), _) if awake.any(|other| other != ids) => NOBODY,
        (_, Some(tid)) if stretch.is_per_task => (Pid::NONE, tid),
        (ids, _) => ids.unwrap_or(NOBODY),
    }
}
