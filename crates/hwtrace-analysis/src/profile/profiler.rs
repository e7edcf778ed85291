//! Each view: its key, and the way that leads to it.

use hwtrace::{Address, Cpu, MemorySource, Pid, Query, Row, Thread, Tid};
use rustc_hash::FxHashMap;

use super::branch::Predictions;
use super::edge::{self, Edge};
use super::flow;
use super::group::{self, Groups, Key};
use super::latency::{self, Histograms, Latencies};
use super::line::{self, SourceLine};
use super::page::{self, Page};
use super::ranked::{Entry, Profile, Weighting};
use super::totals::Totals;
use super::variable::{Variable, Variables};
use crate::events::Event;
use crate::function::{Function, join_unnamed};
use crate::site::Site;
use crate::spill::Spill;
use crate::weight::Weight;

/// A thread, under one of its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct NamedThread<'r> {
    /// Its process.
    pub pid: Option<Pid>,
    /// Its id.
    pub tid: Option<Tid>,
    /// Its name.
    pub comm: Option<&'r str>,
}

/// Ranks a query's rows. Each method is one view, and reads the recording on the query's threads.
///
/// Where the query [is of flow](Query::is_of_flow), the views of functions, lines, binaries, threads,
/// CPUs and edges rank the trace. Otherwise views rank samples and SPE records, and are empty if
/// those lack what they need.
///
/// ```
/// use hwtrace_analysis::{Profiler, Weight};
/// # let bytes = hwtrace_testkit::demo().bytes();
///
/// let recording = hwtrace::Recording::from_bytes(&bytes)?;
/// let slowest = Profiler::new(&recording.query()).weight(Weight::Latency).top(1).sources().next();
/// assert_eq!(slowest.map(|entry| entry.share() > 0.1), Some(true));
/// # Ok::<(), hwtrace::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Profiler<'r> {
    pub(crate) query: Query<'r>,
    weight: Option<Weight>,
    pub(crate) top: usize,
}

impl<'r> Profiler<'r> {
    /// All rows of each view, by its usual weight.
    pub fn new(query: &Query<'r>) -> Self {
        Self { query: query.clone(), weight: None, top: usize::MAX }
    }

    /// Ranks by this. The default is the period, but latency for instructions and function latencies.
    ///
    /// Branches, edges and cache lines have ranks of their own.
    pub fn weight(self, weight: Weight) -> Self {
        Self { weight: Some(weight), ..self }
    }

    /// Keeps the first rows, and spends no time on the details of the others.
    pub fn top(self, rows: usize) -> Self {
        Self { top: rows, ..self }
    }

    /// Functions. All of a binary's code that has no symbol is one row, at its busiest offset.
    pub fn functions(&self) -> Profile<'r, Function<'r>> {
        self.rank(self.by_function())
    }

    /// [Functions](Self::functions), with their [latencies](Entry::latencies). Those take a second pass.
    pub fn function_latencies(&self) -> Profile<'r, Function<'r>> {
        let (query, spill) = (&self.query, Spill::default());
        let function = |ip| Some(Function::at(query.recording(), ip).whole_binary());
        let mut profile = self.rank_with(self.by_function(), Weight::Latency, |rows| {
            let keys = rows.iter().map(|&((event, it), _)| (event, it.whole_binary()));
            let histograms = latency::of_code(query, &spill, keys, function);
            let mut latencies = latency::by_number(query, &spill, histograms);
            move |index, _: &_| Some(latencies(index))
        });
        profile.spill = spill;
        profile
    }

    /// Lines of source. Code that was inlined counts for its own line.
    pub fn lines(&self) -> Profile<'r, SourceLine<'r>> {
        self.rank(line::count(&self.query))
    }

    /// Binaries, by their recorded paths.
    pub fn dsos(&self) -> Profile<'r, Option<&'r str>> {
        let recording = self.query.recording();
        self.rank(self.by_code(|ip| {
            // The mapping tells, with no need to find the binary.
            let mapped = recording.timeline().mapping(ip?).map(|mapping| mapping.file());
            Some(mapped.or_else(|| Some(recording.locate(ip)?.file()))?.name())
        }))
    }

    /// Threads, under each of their names.
    pub fn threads(&self) -> Profile<'r, NamedThread<'r>> {
        let recording = self.query.recording();
        let name = |(pid, thread): (_, Option<Thread>)| NamedThread {
            pid,
            tid: thread.map(Thread::tid),
            comm: recording.thread_name(thread),
        };
        self.rank(self.by_context(|row| (row.pid(), row.thread()), name))
    }

    /// CPUs.
    pub fn cpus(&self) -> Profile<'r, Option<Cpu>> {
        self.rank(self.by_context(Row::cpu, |cpu| cpu))
    }

    /// Instructions, with their [latencies](Entry::latencies). Those take a second pass.
    pub fn instructions(&self) -> Profile<'r, Site> {
        let (query, spill) = (&self.query, Spill::default());
        let site = |ip: Option<Address>| Some(Site::at(query.recording(), ip?));
        let groups = group::by_code(query, site);
        let mut profile = self.rank_with(groups, Weight::Latency, |rows| {
            let histograms = latency::of_code(query, &spill, rows.iter().map(|it| it.0), site);
            let mut latencies = latency::by_number(query, &spill, histograms);
            move |index, _: &_| Some(latencies(index))
        });
        profile.spill = spill;
        profile
    }

    /// The caches and memories that served loads, with their [latencies](Entry::latencies).
    pub fn sources(&self) -> Profile<'r, MemorySource> {
        let (query, spill) = (&self.query, Spill::default());
        let recording = query.recording();
        let number = |&(event, source): &(Event, MemorySource)| event.bits() << 8 | source as u64;
        let (groups, histograms) = group::by_row(
            query,
            || Histograms::new(&spill),
            // With plain `#[inline]` on this path, `report --by source` of SPE runs 62% more
            // instructions.
            #[inline(always)]
            |histograms, row| {
                let source = row.source()?;
                histograms.add(number(&(Event::of(row, recording), source)), row);
                Some(source)
            },
            |source| source,
            Histograms::finish,
        );
        let mut numbers = Vec::from_iter(groups.rows.iter().map(|(key, _)| number(key)));
        numbers.sort_unstable();
        let mut next = latency::by_number(query, &spill, histograms);
        let latencies = FxHashMap::from_iter(numbers.into_iter().map(|it| (it, next(it))));
        let find = move |_, key: &_| latencies.get(&number(key)).copied();
        let mut profile = self.rank_with(groups, Weight::Period, |_| find);
        profile.spill = spill;
        profile
    }

    /// Static data, by the loads and stores that touched it. All else is a row for each mapping.
    pub fn variables(&self) -> Profile<'r, Variable<'r>> {
        let recording = self.query.recording();
        let key = |variables: &mut Variables<'r>, row: &Row| {
            Some(variables.at(group::data_address(row)?, row.ip()))
        };
        let init = || Variables::new(recording);
        self.rank(group::by_row(&self.query, init, key, Variable::from, drop).0)
    }

    /// Pages of data. Where they are many, they are sorted in a temporary file.
    pub fn pages(&self) -> Profile<'r, Page> {
        page::rank(&self.query, self.weight.unwrap_or_default(), self.top)
    }

    /// NUMA nodes, by the loads and stores that touched their memory.
    ///
    /// It takes physical addresses and the recording's [topology](hwtrace::data::MemoryTopology),
    /// unless the machine has only one node.
    pub fn nodes(&self) -> Profile<'r, Option<u32>> {
        let recording = self.query.recording();
        let metadata = recording.data().metadata();
        let only = if let [node] = &metadata.numa_nodes[..] { Some(node.number) } else { None };
        let node = |(): &mut (), row: &Row| {
            let physical = match row {
                Row::Spe(op) => op.record().physical_address().map(|it| it.address()),
                // The kernel writes 0 where it cannot translate.
                Row::Sample(it) => recording.sample(it)?.phys_addr.filter(|&it| it != 0),
                _ => None,
            };
            let is_access = physical.is_some() || group::data_address(row).is_some();
            let find = || metadata.memory_topology.as_ref()?.node_of(physical?);
            is_access.then(|| only.or_else(find))
        };
        self.rank(group::by_row(&self.query, || (), node, |node| node, drop).0)
    }

    /// Branches, by their mispredictions, from SPE records and from branch stacks.
    pub fn branches(&self) -> Profile<'r, Site, Predictions> {
        let recording = self.query.recording();
        let mut groups: Groups<_, Predictions> =
            group::by_code(&self.query, |ip| Some(Site::at(recording, ip?)));
        let scale = Weighting::of_periods(
            recording,
            groups.rows.iter().map(|(key, it)| (key.0, it.weight)),
        );
        let counts = [groups.rows.len(), self.top];
        scale.sort(&mut groups, self.top, |_, it| [it.missed_weight.part(), it.weight]);
        let whole = (scale.clone(), groups.gaps);
        let rows = groups.rows.into_iter().map(move |(key, it)| scale.entry(key, it, it.weight));
        Profile::new(recording, whole, rows, counts)
    }

    /// The taken branches of flow. Each [weighs](Entry::weight) its count.
    pub fn edges(&self) -> Profile<'r, Edge, ()> {
        let (recording, (edges, gaps)) = (self.query.recording(), edge::ranked(&self.query));
        let scale = Weighting::of_periods(recording, edges.iter().map(|it| (Event::UNKNOWN, it.1)));
        let (whole, counts) = ((scale.clone(), gaps), [edges.len(), self.top]);
        let entry = move |(edge, count)| scale.entry((Event::UNKNOWN, edge), (), count);
        Profile::new(recording, whole, edges.into_iter().map(entry), counts)
    }

    fn by_function(&self) -> Groups<Function<'r>> {
        let recording = self.query.recording();
        let Groups { rows, gaps } = self.by_code(|ip| Function::at(recording, ip));
        Groups { rows: join_unnamed(rows, |totals| totals.weight(Weight::Period)), gaps }
    }

    fn by_code<K: Key>(&self, name: impl Fn(Option<Address>) -> K + Sync) -> Groups<K> {
        if self.query.is_of_flow() {
            return flow::by_code(&self.query, name);
        }
        group::by_code(&self.query, |ip| Some(name(ip)))
    }

    fn by_context<C: Key, K: Key>(
        &self,
        context: impl Fn(&Row) -> C + Sync,
        name: impl Fn(C) -> K + Sync,
    ) -> Groups<K> {
        if self.query.is_of_flow() {
            return flow::by_context(&self.query, context, name);
        }
        group::by_context(&self.query, context, name)
    }

    /// Makes a view of any key.
    pub(crate) fn rank<K: Ord + Send + 'r>(&self, groups: Groups<K>) -> Profile<'r, K> {
        self.rank_with(groups, Weight::Period, |_| |_, _: &_| None)
    }

    /// `details` sees the rows that are kept, and gives what finds each one's latencies in turn.
    fn rank_with<K: Ord + Send + 'r, F>(
        &self,
        mut groups: Groups<K>,
        usual: Weight,
        details: impl FnOnce(&[((Event, K), Totals)]) -> F,
    ) -> Profile<'r, K>
    where
        F: FnMut(u64, &(Event, K)) -> Option<Latencies> + Send + 'r,
    {
        let (recording, counts) = (self.query.recording(), [groups.rows.len(), self.top]);
        let parts = groups.rows.iter().map(|((event, _), totals)| (*event, *totals));
        let scale = Weighting::of_totals(recording, self.weight.unwrap_or(usual), parts);
        scale.sort(&mut groups, self.top, |event, totals| scale.rank(event, totals));
        let (mut latencies, whole) = (details(&groups.rows), (scale.clone(), groups.gaps));
        let rows = groups.rows.into_iter().zip(0..).map(move |((key, totals), index)| {
            let (latencies, [weight, _]) = (latencies(index, &key), scale.rank(key.0, &totals));
            Entry { latencies: latencies.map(Box::new), ..scale.entry(key, totals, weight) }
        });
        Profile::new(recording, whole, rows, counts)
    }
}
