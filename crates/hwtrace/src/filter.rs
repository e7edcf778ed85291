use std::ops::{Bound, RangeBounds};

use hwtrace_abi::{Cpu, Pid, Tid};
use hwtrace_spe::{Events, OperationKind};
use hwtrace_time::Time;

use crate::{Address, Recording, Row, TraceBuffer};

/// Which rows to keep.
///
/// A row must pass every kind of test that is set, and passes a kind by matching any of its values.
/// An unknown value matches nothing. A [`Gap`](crate::Gap) is kept unless its CPU or time rules it
/// out, since what was lost might have matched.
///
/// ```
/// use hwtrace::{Filter, spe::OperationKind};
///
/// let slow_loads = Filter::new().comms(["server"]).ops([OperationKind::Load]).min_latency(200);
/// # assert_ne!(slow_loads, Filter::new());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Filter {
    pids: Vec<Pid>,
    tids: Vec<Tid>,
    cpus: Vec<Cpu>,
    comms: Vec<String>,
    dsos: Vec<String>,
    events: Vec<String>,
    ops: Vec<OperationKind>,
    min_latency: Option<u64>,
    time: Option<(Bound<Time>, Bound<Time>)>,
}

impl Filter {
    /// A filter that keeps everything.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps these processes.
    pub fn pids(mut self, pids: impl IntoIterator<Item = Pid>) -> Self {
        self.pids.extend(pids);
        self
    }

    /// Keeps these threads.
    pub fn tids(mut self, tids: impl IntoIterator<Item = Tid>) -> Self {
        self.tids.extend(tids);
        self
    }

    /// Keeps these CPUs.
    pub fn cpus(mut self, cpus: impl IntoIterator<Item = Cpu>) -> Self {
        self.cpus.extend(cpus);
        self
    }

    /// Keeps threads while they had one of these names.
    pub fn comms(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.comms.extend(names.into_iter().map(Into::into));
        self
    }

    /// Keeps instructions in these binaries, each given by its recorded path or its file name.
    pub fn dsos(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.dsos.extend(names.into_iter().map(Into::into));
        self
    }

    /// Keeps these events.
    ///
    /// A name is a recorded event's, with or without its modifiers and terms (`cycles:u`, `cycles`,
    /// `arm_spe_0`), or that of an SPE event bit (`l1d-refill`).
    pub fn events(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.events.extend(names.into_iter().map(Into::into));
        self
    }

    /// Keeps SPE operations of these kinds.
    pub fn ops(mut self, kinds: impl IntoIterator<Item = OperationKind>) -> Self {
        self.ops.extend(kinds);
        self
    }

    /// Keeps SPE operations of at least this total latency, and samples of at least this weight.
    pub fn min_latency(self, cycles: u64) -> Self {
        Self { min_latency: Some(cycles), ..self }
    }

    /// Keeps the rows of these times.
    pub fn time(self, times: impl RangeBounds<Time>) -> Self {
        Self { time: Some((times.start_bound().cloned(), times.end_bound().cloned())), ..self }
    }

    /// The names in the filter that nothing in a recording has, which are likely to be mistyped.
    pub fn unmatched<'f>(&'f self, recording: &Recording<'_>) -> Vec<Unmatched<'f>> {
        let timeline = recording.timeline();
        let comms =
            self.comms.iter().filter(|wanted| !timeline.names().any(|name| name == *wanted));
        let dsos = self
            .dsos
            .iter()
            .filter(|wanted| !timeline.files().iter().any(|file| is_dso(file.name(), wanted)));
        let events = self.events.iter().filter(|wanted| {
            Events::named(wanted).is_none()
                && !is_a_cores_own(wanted, recording)
                && !recording.event_names().iter().any(|name| is_event(name, wanted))
        });
        let comms = comms.map(|name| Unmatched::Comm(name));
        comms
            .chain(dsos.map(|name| Unmatched::Dso(name)))
            .chain(events.map(|name| Unmatched::Event(name)))
            .collect()
    }
}

/// A name in a [`Filter`] that nothing in a recording has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unmatched<'f> {
    /// A thread's.
    #[error("the recording has no thread named `{0}`")]
    Comm(&'f str),
    /// A binary's.
    #[error("the recording has no binary named `{0}`")]
    Dso(&'f str),
    /// An event's.
    #[error("the recording has no event named `{0}`")]
    Event(&'f str),
}

/// Whether it names an SPE event that only some kinds of core have, and one of them was traced.
fn is_a_cores_own(name: &str, recording: &Recording<'_>) -> bool {
    let own = Events::from_bits_retain(!Events::all().bits());
    let has = |buffer: &TraceBuffer| own.names_for(buffer.midr()).any(|it| it == name);
    recording.buffers().iter().any(has)
}

fn is_dso(path: &str, wanted: &str) -> bool {
    path == wanted || path.rsplit('/').next() == Some(wanted)
}

fn is_event(name: &str, wanted: &str) -> bool {
    name.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '/']))
}

/// A filter with its names looked up in one recording.
#[derive(Clone, Debug)]
pub(crate) struct Matcher {
    filter: Filter,
    /// Whether each name, file and event of the recording is wanted.
    comms: Vec<bool>,
    dsos: Vec<bool>,
    events: Vec<bool>,
    spe_events: Events,
    own_events: Vec<String>,
}

impl Matcher {
    /// `None` if every row matches.
    pub(crate) fn new(filter: Filter, recording: &Recording<'_>) -> Option<Self> {
        let any = |wanted: &[String], name: &str, is: fn(&str, &str) -> bool| {
            wanted.iter().any(|w| is(name, w))
        };
        let timeline = recording.timeline();
        (filter != Filter::new()).then(|| Self {
            comms: timeline.names().map(|name| any(&filter.comms, name, str::eq)).collect(),
            dsos: timeline
                .files()
                .iter()
                .map(|file| any(&filter.dsos, file.name(), is_dso))
                .collect(),
            events: recording
                .event_names()
                .iter()
                .map(|name| any(&filter.events, name, is_event))
                .collect(),
            spe_events: filter.events.iter().filter_map(|name| Events::named(name)).collect(),
            own_events: filter
                .events
                .iter()
                .filter(|name| is_a_cores_own(name, recording))
                .cloned()
                .collect(),
            filter,
        })
    }

    pub(crate) fn matches(&self, row: &Row, recording: &Recording<'_>) -> bool {
        self.matches_but_for_file(row, recording)
            && (row.as_gap().is_some() || self.matches_file(row.ip(), recording))
    }

    pub(crate) fn matches_file(&self, ip: Option<Address>, recording: &Recording<'_>) -> bool {
        let file = || {
            let mapped = recording.timeline().mapping(ip?).map(|mapping| mapping.file());
            Some(mapped.or_else(|| Some(recording.locate(ip)?.file()))?.id().index())
        };
        self.filter.dsos.is_empty() || marked(&self.dsos, file())
    }

    pub(crate) fn limits_time(&self) -> bool {
        self.filter.time.is_some_and(|window| window != (Bound::Unbounded, Bound::Unbounded))
    }

    /// Whether any row from these times could match. An unknown end may be any time.
    pub(crate) fn may_match_times(&self, [first, last]: [Option<Time>; 2]) -> bool {
        self.filter.time.is_none_or(|(start, end)| {
            last.is_none_or(|last| (start, Bound::Unbounded).contains(&last))
                && first.is_none_or(|first| (Bound::Unbounded, end).contains(&first))
        })
    }

    pub(crate) fn matches_but_for_file(&self, row: &Row, recording: &Recording<'_>) -> bool {
        let filter = &self.filter;
        let in_time = |time| filter.time.is_none_or(|window| window.contains(&time));
        let (op, latency, spe_events) = match row {
            Row::Spe(op) => (op.op(), op.total_latency().map(u64::from), op.events()),
            Row::Sample(sample) => (None, sample.weight(), None),
            Row::Branch(_) | Row::PtWrite(_) => (None, None, None),
            Row::Gap(gap) => {
                return gap.time().is_none_or(in_time)
                    && gap.cpu().is_none_or(|cpu| among(&filter.cpus, Some(cpu)));
            }
        };
        among(&filter.pids, row.pid())
            && among(&filter.tids, row.tid())
            && among(&filter.cpus, row.cpu())
            && among(&filter.ops, op)
            && latency >= filter.min_latency
            && row.time().map_or(filter.time.is_none(), in_time)
            && (filter.comms.is_empty()
                || marked(&self.comms, row.thread().map(|thread| thread.name.0 as usize)))
            && (filter.events.is_empty()
                || marked(&self.events, recording.event_of(row))
                || spe_events.is_some_and(|events| events.intersects(self.spe_events))
                || self.own_events.iter().any(|name| has_event(row, name)))
    }
}

fn has_event(row: &Row, name: &str) -> bool {
    let names = row.as_spe().and_then(|op| Some(op.events()?.names_for(op.midr())));
    names.is_some_and(|mut names| names.any(|it| it == name))
}

fn marked(marks: &[bool], index: Option<usize>) -> bool {
    index.and_then(|index| marks.get(index)) == Some(&true)
}

fn among<T: PartialEq>(wanted: &[T], value: Option<T>) -> bool {
    wanted.is_empty() || value.is_some_and(|value| wanted.contains(&value))
}
