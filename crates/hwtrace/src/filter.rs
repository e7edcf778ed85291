use std::ops::{Bound, RangeBounds};
use std::sync::atomic::{AtomicBool, Ordering};

use hwtrace_abi::{Cpu, Pid, Tid};
use hwtrace_spe::{Events, OperationKind};
use hwtrace_time::Time;

use crate::event_name::EventName;
use crate::symbol_filter::SymbolFilter;
use crate::{Address, FileKind, MappedFile, MemorySource, Recording, Row, TraceBuffer};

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
    symbols: Vec<String>,
    events: Vec<String>,
    ops: Vec<OperationKind>,
    sources: Vec<MemorySource>,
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

    /// Keeps instructions in these binaries, each given as [`MappedFile::is_named`] takes it.
    pub fn dsos(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.dsos.extend(names.into_iter().map(Into::into));
        self
    }

    /// Keeps instructions in these functions, each given as [`Symbol::is_named`] takes it.
    ///
    /// [`Symbol::is_named`]: crate::Symbol::is_named
    pub fn symbols(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.symbols.extend(names.into_iter().map(Into::into));
        self
    }

    /// Keeps these events.
    ///
    /// A name is a recorded event's, with or without its modifiers and terms (`cycles:u`, `cycles`,
    /// `arm_spe_0`), or that of an SPE event bit (`l1d-refill`). Without a PMU, it means that event
    /// on each of a hybrid CPU's. A sample also passes if it read a count of the event.
    pub fn events(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.events.extend(names.into_iter().map(Into::into));
        self
    }

    /// Keeps SPE operations and sampled memory accesses of these kinds.
    pub fn ops(mut self, kinds: impl IntoIterator<Item = OperationKind>) -> Self {
        self.ops.extend(kinds);
        self
    }

    /// Keeps loads that found their data in one of these places.
    pub fn sources(mut self, sources: impl IntoIterator<Item = MemorySource>) -> Self {
        self.sources.extend(sources);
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

    pub(crate) fn for_any_code(&self) -> Self {
        Self { dsos: Vec::new(), symbols: Vec::new(), ..self.clone() }
    }

    /// The names in the filter that nothing in a recording has, which are likely to be mistyped.
    pub fn unmatched<'f>(&'f self, recording: &Recording<'_>) -> Vec<Unmatched<'f>> {
        let timeline = recording.timeline();
        let comms =
            self.comms.iter().filter(|wanted| !timeline.names().any(|name| name == *wanted));
        let dsos = self
            .dsos
            .iter()
            .filter(|wanted| !timeline.files().iter().any(|file| file.is_named(wanted)));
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

/// One of the kinds of test that a [`Filter`] can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FilterKind {
    /// [`Filter::pids`].
    Pid,
    /// [`Filter::tids`].
    Tid,
    /// [`Filter::cpus`].
    Cpu,
    /// [`Filter::comms`].
    Comm,
    /// [`Filter::dsos`].
    Dso,
    /// [`Filter::events`].
    Event,
    /// [`Filter::ops`].
    Op,
    /// [`Filter::min_latency`].
    Latency,
    /// [`Filter::time`].
    Time,
    /// [`Filter::symbols`].
    Symbol,
    /// [`Filter::sources`].
    Source,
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

impl MappedFile {
    /// Whether a user means it by this name: its recorded path, or its file name.
    ///
    /// The kernel also answers to `vmlinux`, with any folder or `-RELEASE`.
    pub fn is_named(&self, name: &str) -> bool {
        let file_name = |path| str::rsplit(path, '/').next().unwrap_or(path);
        let image = file_name(name).strip_prefix("vmlinux");
        let means_kernel = image.is_some_and(|rest| rest.is_empty() || rest.starts_with('-'));
        self.name() == name
            || file_name(self.name()) == name
            || means_kernel && self.kind() == FileKind::Kernel
    }
}

fn is_event(name: &str, wanted: &str) -> bool {
    name.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '/']))
        || EventName::parse(name).answers_to(EventName::parse(wanted))
}

impl Recording<'_> {
    /// Whether two indices of [`event_names`](Self::event_names) count the same thing.
    ///
    /// They do if they are equal, or are one event that was opened on two PMUs of a hybrid CPU.
    pub fn is_same_event(&self, one: usize, other: usize) -> bool {
        let name = |index: usize| self.event_names().get(index).map(|name| EventName::parse(name));
        one == other || name(one).zip(name(other)).is_some_and(|(one, other)| one.is_twin_of(other))
    }
}

/// A filter with its names looked up in one recording.
#[derive(Debug)]
pub(crate) struct Matcher {
    pub(crate) filter: Filter,
    /// Whether each name, file and event of the recording is wanted.
    comms: Vec<bool>,
    dsos: Vec<bool>,
    events: Vec<bool>,
    symbols: Option<SymbolFilter>,
    spe_events: Events,
    own_events: Vec<String>,
    /// Whether any row has passed, in this query or a clone of it.
    has_matched: AtomicBool,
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
                .map(|file| filter.dsos.iter().any(|wanted| file.is_named(wanted)))
                .collect(),
            events: recording
                .event_names()
                .iter()
                .map(|name| any(&filter.events, name, is_event))
                .collect(),
            symbols: SymbolFilter::new(&filter.symbols),
            spe_events: filter.events.iter().filter_map(|name| Events::named(name)).collect(),
            own_events: filter
                .events
                .iter()
                .filter(|name| is_a_cores_own(name, recording))
                .cloned()
                .collect(),
            has_matched: AtomicBool::new(false),
            filter,
        })
    }

    pub(crate) fn matches(&self, row: &Row, recording: &Recording<'_>) -> bool {
        self.matches_but_for_file(row, recording)
            && (row.as_gap().is_some() || self.matches_file(row.ip(), recording))
    }

    /// It is the last test of a row, so a row that passes has matched.
    pub(crate) fn matches_file(&self, ip: Option<Address>, recording: &Recording<'_>) -> bool {
        let passes = self.has_code(ip, recording);
        // Only the first match writes, so that threads do not contend for the line.
        if passes && !self.has_matched() {
            self.has_matched.store(true, Ordering::Relaxed);
        }
        passes
    }

    pub(crate) fn has_code(&self, ip: Option<Address>, recording: &Recording<'_>) -> bool {
        (self.filter.dsos.is_empty() || marked(&self.dsos, file_of(ip, recording)))
            && self.symbols.as_ref().is_none_or(|it| it.has(ip, recording))
    }

    pub(crate) fn has_matched(&self) -> bool {
        self.has_matched.load(Ordering::Relaxed)
    }

    /// Whether rows of control flow from this event could pass.
    pub(crate) fn keeps_flow(&self, event: Option<usize>) -> bool {
        (self.filter.events.is_empty() || marked(&self.events, event))
            && self.filter.ops.is_empty()
            && self.filter.sources.is_empty()
            && self.filter.min_latency.is_none()
    }

    pub(crate) fn keeps_event(&self, event: usize) -> bool {
        self.filter.events.is_empty() || marked(&self.events, Some(event))
    }

    /// The kinds of test that are set.
    pub(crate) fn kinds(&self) -> impl Iterator<Item = FilterKind> {
        let filter = &self.filter;
        let kinds = [
            (FilterKind::Pid, !filter.pids.is_empty()),
            (FilterKind::Tid, !filter.tids.is_empty()),
            (FilterKind::Cpu, !filter.cpus.is_empty()),
            (FilterKind::Comm, !filter.comms.is_empty()),
            (FilterKind::Dso, !filter.dsos.is_empty()),
            (FilterKind::Symbol, !filter.symbols.is_empty()),
            (FilterKind::Event, !filter.events.is_empty()),
            (FilterKind::Op, !filter.ops.is_empty()),
            (FilterKind::Source, !filter.sources.is_empty()),
            (FilterKind::Latency, filter.min_latency.is_some()),
            (FilterKind::Time, filter.time.is_some()),
        ];
        kinds.into_iter().filter_map(|(kind, is_set)| is_set.then_some(kind))
    }

    pub(crate) fn times(&self) -> Option<(Bound<Time>, Bound<Time>)> {
        self.filter.time
    }

    pub(crate) fn matches_but_for_file(&self, row: &Row, recording: &Recording<'_>) -> bool {
        if let Row::Gap(gap) = row {
            return (gap.time().is_none() || self.passes(FilterKind::Time, row, recording))
                && (gap.cpu().is_none() || self.passes(FilterKind::Cpu, row, recording));
        }
        self.passes(FilterKind::Pid, row, recording)
            && self.passes(FilterKind::Tid, row, recording)
            && self.passes(FilterKind::Cpu, row, recording)
            && self.passes(FilterKind::Op, row, recording)
            && self.passes(FilterKind::Source, row, recording)
            && self.passes(FilterKind::Latency, row, recording)
            && self.passes(FilterKind::Time, row, recording)
            && self.passes(FilterKind::Comm, row, recording)
            && self.passes(FilterKind::Event, row, recording)
    }

    // With plain `#[inline]` on this path, `report --op load` of SPE runs 13% more instructions.
    #[inline(always)]
    pub(crate) fn passes(&self, kind: FilterKind, row: &Row, recording: &Recording<'_>) -> bool {
        let filter = &self.filter;
        match kind {
            FilterKind::Pid => among(&filter.pids, row.pid()),
            FilterKind::Tid => among(&filter.tids, row.tid()),
            FilterKind::Cpu => among(&filter.cpus, row.cpu()),
            FilterKind::Op => among(&filter.ops, row.op()),
            FilterKind::Source => filter.sources.is_empty() || among(&filter.sources, row.source()),
            FilterKind::Symbol => {
                self.symbols.as_ref().is_none_or(|it| it.has(row.ip(), recording))
            }
            FilterKind::Latency => latency_of(row) >= filter.min_latency,
            FilterKind::Time => {
                filter.time.is_none_or(|window| row.time().is_some_and(|it| window.contains(&it)))
            }
            FilterKind::Comm => {
                filter.comms.is_empty()
                    || marked(&self.comms, row.thread().map(|thread| thread.name.0 as usize))
            }
            FilterKind::Dso => {
                filter.dsos.is_empty() || marked(&self.dsos, file_of(row.ip(), recording))
            }
            FilterKind::Event => filter.events.is_empty() || self.has_wanted_event(row, recording),
        }
    }

    fn has_wanted_event(&self, row: &Row, recording: &Recording<'_>) -> bool {
        marked(&self.events, recording.event_of(row))
            || match row {
                Row::Spe(op) => {
                    op.events().is_some_and(|events| events.intersects(self.spe_events))
                        || self.own_events.iter().any(|name| has_event(row, name))
                }
                Row::Sample(sample) if sample.has_counts() => recording
                    .counts(sample)
                    .any(|it| it.period() > 0 && self.keeps_event(it.event())),
                _ => false,
            }
    }
}

/// The index of the file that holds an instruction.
pub(crate) fn file_of(ip: Option<Address>, recording: &Recording<'_>) -> Option<usize> {
    let mapped = recording.timeline().mapping(ip?).map(|mapping| mapping.file());
    Some(mapped.or_else(|| Some(recording.locate(ip)?.file()))?.id().index())
}

#[inline]
pub(crate) fn latency_of(row: &Row) -> Option<u64> {
    match row {
        Row::Spe(op) => op.total_latency().map(u64::from),
        Row::Sample(sample) => sample.weight(),
        _ => None,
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
