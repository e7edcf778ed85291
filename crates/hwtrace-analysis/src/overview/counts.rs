//! Counts what an overview needs of every view, in one pass over the SPE records.

use std::cmp::Reverse;
use std::ops::AddAssign;
use std::{io, iter};

use hwtrace::spe::{Events, Midr, OperationKind, Record, Source};
use hwtrace::{Query, Row, SpeRow, Thread};
use rustc_hash::FxHashMap;

use super::heavy_hitters::HeavyHitters;
use crate::cache::Cache;
use crate::count::{Tally, fold_with_spe, merge_counts};
use crate::data_source::{CLASSES, DataSources};
use crate::function::{Function, join_unnamed};
use crate::gaps::GapTally;
use crate::places::{Accumulator, Place, PlaceCounter};
use crate::sharing::CacheLine;
use crate::sharing::accesses::{self, AccessRuns, Accesses, WatchedLines};
use crate::sharing::lines::{Line, Lines};
use crate::site::Site;
use crate::spill::Spill;

/// How many rows each thread reads to guess the most contended lines, and how many lines are guessed.
const GUESS_ROWS: u32 = 16 << 10;
const GUESSED_LINES: usize = 16;
/// A line is worth a mention if it has this part of all the loads that peers served, and is among
/// the first few.
const NOTABLE_PART: u64 = 50;
const NOTABLE_LINES: usize = 4;

/// What some SPE records add up to, in an [`Overview`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SpeCounts {
    /// The records.
    pub samples: u64,
    /// Their summed total latency, in cycles.
    pub latency: u64,
    /// Those that are branches. One instruction may be sampled as a branch and as another operation.
    pub branches: u64,
    /// Those of the branches that were mispredicted.
    pub mispredicted: u64,
}

/// The [`SpeCounts`] of a few thousand records in one word: three counts, under the latency.
#[derive(Clone, Copy, Debug, Default)]
#[repr(Rust, packed(4))]
struct Packed(u64);

const COUNT_BITS: u32 = 12;
const MAX_COUNT: u64 = (1 << COUNT_BITS) - 1;

impl Packed {
    #[inline]
    fn of_one(latency: u16, is_branch: bool, mispredicted: bool) -> Self {
        let fields = [latency.into(), mispredicted.into(), is_branch.into(), 1];
        Self(fields.into_iter().fold(0, |word, field: u64| word << COUNT_BITS | field))
    }

    fn unpack(self) -> SpeCounts {
        let [samples, branches, mispredicted] =
            [0, 1, 2].map(|index| self.0 >> (index * COUNT_BITS) & MAX_COUNT);
        SpeCounts { samples, latency: self.0 >> (3 * COUNT_BITS), branches, mispredicted }
    }
}

impl AddAssign for Packed {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Accumulator<Self> for Packed {
    #[inline]
    fn is_full(&self) -> bool {
        self.0 & MAX_COUNT == MAX_COUNT
    }
}

impl AddAssign for SpeCounts {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.latency += other.latency;
        self.branches += other.branches;
        self.mispredicted += other.mispredicted;
    }
}

/// The top of each view of an SPE recording, for little more than the cost of one of them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Overview<'r> {
    /// All the records that have an instruction's address.
    pub total: SpeCounts,
    /// Every function, from the most sampled down.
    pub functions: Vec<(Function<'r>, SpeCounts)>,
    /// The instruction with the most latency.
    pub slowest: Option<(Site, SpeCounts)>,
    /// The branch with the most mispredictions.
    pub most_mispredicted: Option<(Site, SpeCounts)>,
    /// Each place that served loads, from the nearest out.
    pub sources: Vec<(Source, SpeCounts)>,
    /// Each known thread and its records, from the most down.
    pub threads: Vec<(Thread, u64)>,
    /// How many loads another core's cache served.
    pub peer_loads: u64,
    /// The first four contended lines, as far as each has at least two, and 2%, of those loads.
    pub lines: Vec<CacheLine<'r>>,
    /// The gaps that lay among the records.
    pub gaps: GapTally,
}

/// What threads add up, other than by place.
#[derive(Default)]
struct Partial {
    sources: [SpeCounts; Source::ALL.len()],
    threads: FxHashMap<Option<Thread>, u64>,
    peer_loads: HeavyHitters<Line>,
}

impl Partial {
    fn merge(mut self, other: Self) -> Self {
        for (totals, more) in self.sources.iter_mut().zip(other.sources) {
            *totals += more;
        }
        Self {
            threads: merge_counts(self.threads, other.threads),
            peer_loads: self.peer_loads.merge(other.peer_loads),
            ..self
        }
    }
}

/// One thread's counts.
struct Worker<'c> {
    code: PlaceCounter<'c, Packed, Packed>,
    watch: &'c WatchedLines<'c>,
    accesses: Accesses<'c>,
    /// The latest kind of core, and for each of its classes the records and their latency.
    core: DataSources,
    classes: [[u64; 2]; CLASSES],
    partial: Partial,
}

impl Worker<'_> {
    #[inline(never)]
    fn add(&mut self, first: &SpeRow, records: impl ExactSizeIterator<Item = Record>) {
        if self.core.midr != first.midr() {
            self.change_core(first.midr());
        }
        *self.partial.threads.entry(first.thread()).or_default() += records.len() as u64;
        let Self { code, watch, accesses, core, classes, partial } = self;
        code.add_spe(
            first,
            records,
            // With plain `#[inline]` on this path, `report` of SPE runs 11% more instructions.
            #[inline(always)]
            |record| {
                let filled = record.zero_filled();
                let latency = filled.total_latency().unwrap_or(0);
                let class = DataSources::class(record);
                let [count, cycles] = &mut classes[class];
                (*count, *cycles) = (*count + 1, *cycles + u64::from(latency));
                let is_peer_load = core.is_peer_load(record);
                if is_peer_load | watch.contains(filled.data_address().map_or(0, |it| it.address()))
                {
                    let op = first.with_record(*record);
                    if let Some(address) = op.data_address().filter(|_| is_peer_load) {
                        partial.peer_loads.add(watch.lines.at(address, op.pid()));
                    }
                    accesses.add_spe(&op, is_peer_load);
                }
                let is_branch = DataSources::is_of(class, OperationKind::Branch);
                let missed = filled.events().is_some_and(|it| it.contains(Events::MISPREDICTED));
                Packed::of_one(latency, is_branch, is_branch & missed)
            },
        );
    }

    #[cold]
    fn change_core(&mut self, midr: Option<Midr>) {
        for (class, source) in self.classes.iter_mut().zip(self.core.sources) {
            let [samples, latency] = std::mem::take(class);
            let totals = SpeCounts { samples, latency, ..SpeCounts::default() };
            if let Some(source) = source {
                self.partial.sources[source as usize] += totals;
            }
        }
        self.core = DataSources::of_core(midr);
    }

    fn finish(mut self) -> (Partial, AccessRuns) {
        self.change_core(None);
        self.code.finish();
        let peer_loads = self.partial.peer_loads.finish();
        (Partial { peer_loads, ..self.partial }, self.accesses.finish())
    }
}

impl<'r> Overview<'r> {
    /// Reads a query's SPE records, and no other rows.
    ///
    /// # Errors
    ///
    /// If a temporary file could not be read back.
    pub fn of(query: &Query<'r>) -> io::Result<Self> {
        let (recording, spill) = (query.recording(), &Spill::default());
        let lines = Lines::of(recording);
        let watch = guess_lines(query, &lines);
        let (sites, functions) = (Tally::new(), Tally::new());
        let collect = |totals: &[(Place, Packed)]| {
            let locate = |&((_, ip), totals): &(Place, Packed)| {
                ((ip, recording.locate(ip)), totals.unpack())
            };
            let totals = Vec::from_iter(totals.iter().map(locate));
            sites.add(&totals, |(ip, location)| Site::located(recording, ip, location));
            functions.add(&totals, |(ip, at)| ((), Function::located(recording, Some(ip), at)));
        };
        let (threads, gaps) = fold_with_spe(
            query,
            || Worker {
                code: PlaceCounter::new(recording, &collect),
                watch: &watch,
                accesses: Accesses::new(&watch, spill),
                core: DataSources::default(),
                classes: [[0; 2]; CLASSES],
                partial: Partial::default(),
            },
            |worker, run| worker.add(&run.first(), run.records()),
            |worker, row| {
                if let Some(op) = row.as_spe() {
                    worker.add(op, iter::once(*op.record()));
                }
            },
            Worker::finish,
        );
        let (partials, accesses): (Vec<_>, Vec<_>) = threads.into_iter().unzip();
        let Partial { sources, threads, peer_loads } =
            partials.into_iter().fold(Partial::default(), Partial::merge);

        // Only the accesses give exact counts, so they are needed of every line that may be notable.
        let (least, ranked) = (peer_loads.total.div_ceil(NOTABLE_PART).max(2), peer_loads.ranked());
        let bar = ranked.get(NOTABLE_LINES - 1).map_or(least, |last| last.1.max(least));
        let candidates = ranked.iter().filter(|(_, count)| count + peer_loads.error >= bar);
        let candidates = candidates.map(|&(line, _)| line);
        let is_watched = |line| lines.addresses(line).all(|address| watch.contains(address));
        let accesses = if candidates.clone().all(is_watched) {
            accesses.into_iter().flatten().collect()
        } else {
            let watch = WatchedLines::new(&lines, candidates, GUESSED_LINES);
            watch.pass(query, spill, |row| row.as_spe().map(|_| true))
        };
        let notable = accesses::contended(query, spill, accesses).take(NOTABLE_LINES);
        let notable = notable.filter(|line| line.weight >= least);

        let functions = functions.into_shards().into_iter().flat_map(Cache::into_iter);
        let functions = join_unnamed(functions, |totals| totals.samples).into_iter();
        let mut functions = Vec::from_iter(functions.map(|(((), function), it)| (function, it)));
        functions.sort_unstable_by_key(|&(function, it)| (Reverse(it.samples), function));
        let mut total = SpeCounts::default();
        for &(_, more) in functions.iter() {
            total += more;
        }
        let mut threads = Vec::from_iter(threads.into_iter().filter_map(|(it, n)| Some((it?, n))));
        threads.sort_unstable_by_key(|&(it, n)| (Reverse(n), it.tid(), recording.thread_name(it)));
        let (sites, sources) = (sites.into_shards(), Source::ALL.iter().copied().zip(sources));
        let overview = Self {
            total,
            functions,
            slowest: top_site(&sites, |it| (it.latency, it.samples)),
            most_mispredicted: top_site(&sites, |it| (it.mispredicted, it.branches)),
            sources: sources.filter(|(_, totals)| totals.samples > 0).collect(),
            threads,
            peer_loads: peer_loads.total,
            lines: notable
                .map(|line| CacheLine::new(recording, lines.mask, &line, |_| None))
                .collect(),
            gaps,
        };
        spill.check().map(|()| overview)
    }
}

/// The instruction with the most of a cost, as its view would rank it.
fn top_site(
    shards: &[Cache<Site, SpeCounts>],
    cost: fn(&SpeCounts) -> (u64, u64),
) -> Option<(Site, SpeCounts)> {
    let sites = shards.iter().flat_map(Cache::iter).filter(|(_, it)| cost(it).0 > 0);
    sites.min_by_key(|(site, it)| (Reverse(cost(it)), *site))
}

/// The most contended lines of the first rows.
///
/// The verdict on a line needs its every access, and those of all lines are too many to keep. If a
/// top line is not among the guesses, it takes a second pass. The answer is the same either way.
fn guess_lines<'l>(query: &Query<'_>, lines: &'l Lines<'l>) -> WatchedLines<'l> {
    let (Ok((.., peer_loads)) | Err(peer_loads)) = query.try_fold(
        <(u32, DataSources, HeavyHitters<Line>)>::default,
        |(rows, sources, peer_loads), row: &Row| {
            let load = row.as_spe().filter(|op| sources.of(op).1);
            if let Some(address) = load.and_then(SpeRow::data_address) {
                peer_loads.add(lines.at(address, row.pid()));
            }
            *rows += 1;
            if *rows < GUESS_ROWS { Ok(()) } else { Err(std::mem::take(peer_loads)) }
        },
        |one, other| (0, one.1, one.2.merge(other.2)),
    );
    let ranked = peer_loads.ranked().into_iter().take(GUESSED_LINES);
    WatchedLines::new(lines, ranked.map(|(line, _)| line), GUESSED_LINES)
}
