//! What the summary needs of every view, in one pass over the SPE records.

use std::iter;
use std::ops::AddAssign;

use hwtrace::spe::{Events, Midr, OperationKind, Record, Source};
use hwtrace::{Query, Row, SpeRow, Thread};
use rustc_hash::FxHashMap;

use super::heavy_hitters::HeavyHitters;
use crate::cache::Cache;
use crate::count::{Tally, fold_with_spe, merge_counts};
use crate::places::{Place, PlaceCounter};
use crate::spill::Spill;
use crate::table::Cell;
use crate::views::data_source::{CLASSES, DataSources};
use crate::views::sharing::lines::{self, AccessRuns, Accesses, Line, LineSize, Watch};
use crate::views::sharing::view as sharing;
use hwtrace_analysis::GapTally;
use hwtrace_analysis::Site;
use hwtrace_analysis::{Function, join_unnamed};

/// How many rows each thread reads to guess the most contended lines, and how many lines are guessed.
const GUESS_ROWS: u32 = 16 << 10;
const GUESSED_LINES: usize = 16;
/// A line is worth a mention if it has this part of all the loads that peers served, and is among
/// the first few.
const NOTABLE_PART: u64 = 50;
const NOTABLE_LINES: usize = 4;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Totals {
    pub(super) samples: u64,
    pub(super) latency: u64,
    /// One instruction may be sampled as a branch and as another operation.
    pub(super) branches: u64,
    pub(super) mispredicted: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Cost {
    latency: u16,
    is_branch: bool,
    mispredicted: bool,
}

impl AddAssign<Cost> for Totals {
    #[inline(always)]
    fn add_assign(&mut self, Cost { latency, is_branch, mispredicted }: Cost) {
        let (branches, mispredicted) = (is_branch.into(), mispredicted.into());
        *self += Self { samples: 1, latency: latency.into(), branches, mispredicted };
    }
}

impl AddAssign for Totals {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.latency += other.latency;
        self.branches += other.branches;
        self.mispredicted += other.mispredicted;
    }
}

pub(super) struct Counts<'r> {
    pub(super) sites: Vec<Cache<Site, Totals>>,
    pub(super) functions: Vec<(((), Function<'r>), Totals)>,
    pub(super) sources: Vec<(Source, Totals)>,
    pub(super) threads: FxHashMap<Option<Thread>, u64>,
    /// The top rows of the sharing view, as far as they stand out.
    pub(super) lines: Vec<Vec<Cell>>,
    pub(super) peer_loads: u64,
    pub(super) gaps: GapTally,
}

/// What threads add up, other than by place.
#[derive(Default)]
struct Partial {
    sources: [Totals; Source::ALL.len()],
    threads: FxHashMap<Option<Thread>, u64>,
    peer_loads: HeavyHitters<Line>,
}

impl Partial {
    fn merge(mut self, other: Self) -> Self {
        self.sources.iter_mut().zip(other.sources).for_each(|(totals, more)| *totals += more);
        Self {
            threads: merge_counts(self.threads, other.threads),
            peer_loads: self.peer_loads.merge(other.peer_loads),
            ..self
        }
    }
}

/// One thread's counts.
struct Worker<'c> {
    code: PlaceCounter<'c, Cost, Totals>,
    watch: &'c Watch,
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
            #[inline(always)]
            |record| {
                let filled = record.zero_filled();
                let latency = filled.total_latency().unwrap_or(0);
                let [count, cycles] = &mut classes[DataSources::class(record)];
                (*count, *cycles) = (*count + 1, *cycles + u64::from(latency));
                let is_peer_load = core.is_peer_load(record);
                if is_peer_load | watch.contains(filled.data_address().map_or(0, |it| it.address()))
                {
                    let op = first.with_record(*record);
                    if let Some(address) = op.data_address().filter(|_| is_peer_load) {
                        partial.peer_loads.add(watch.size.line(address, op.pid()));
                    }
                    accesses.add_spe(&op, is_peer_load);
                }
                let is_branch =
                    filled.operation().is_some_and(|it| it.kind() == OperationKind::Branch);
                let missed = filled.events().is_some_and(|it| it.contains(Events::MISPREDICTED));
                Cost { latency, is_branch, mispredicted: is_branch & missed }
            },
        );
    }

    #[cold]
    fn change_core(&mut self, midr: Option<Midr>) {
        for (class, source) in self.classes.iter_mut().zip(self.core.sources) {
            let [samples, latency] = std::mem::take(class);
            let totals = Totals { samples, latency, ..Totals::default() };
            source.inspect(|&source| self.partial.sources[source as usize] += totals);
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

impl<'r> Counts<'r> {
    pub(super) fn of(query: &Query<'r>, spill: &Spill) -> Self {
        let (recording, watch) = (query.recording(), guess_lines(query));
        let (sites, functions) = (Tally::new(), Tally::new());
        let collect = |totals: &[(Place, Totals)]| {
            let locate =
                |&((_, ip), totals): &(Place, Totals)| ((ip, recording.locate(ip)), totals);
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
            |worker, row| _ = row.as_spe().inspect(|op| worker.add(op, iter::once(*op.record()))),
            Worker::finish,
        );
        let (partials, accesses): (Vec<_>, Vec<_>) = threads.into_iter().unzip();
        let Partial { sources, threads, peer_loads } =
            partials.into_iter().fold(Partial::default(), Partial::merge);

        // Only the accesses give exact counts, so they are needed of every line that may be notable.
        let (least, ranked) = (peer_loads.total.div_ceil(NOTABLE_PART).max(2), peer_loads.ranked());
        let bar = ranked.get(NOTABLE_LINES - 1).map_or(least, |last| last.1.max(least));
        let candidates = ranked.iter().filter(|(_, count)| count + peer_loads.error >= bar);
        let mut candidates = candidates.map(|(line, _)| line.address);
        let accesses = if candidates.clone().all(|address| watch.contains(address)) {
            accesses.into_iter().flatten().collect()
        } else {
            let watch = Watch::new(watch.size, &mut candidates, GUESSED_LINES);
            watch.pass(query, spill, |row| row.as_spe().map(|_| true))
        };
        let lines = lines::contended(query, spill, accesses).take(NOTABLE_LINES);
        let rows = lines.filter(|it| it.weight >= least).map(|it| sharing::row(recording, &it));
        let sources = Source::ALL.iter().copied().zip(sources);
        let functions = functions.into_shards().into_iter().flat_map(Cache::into_iter);
        Self {
            sites: sites.into_shards(),
            functions: join_unnamed(functions, |totals| totals.samples),
            sources: sources.filter(|(_, totals)| totals.samples > 0).collect(),
            threads,
            peer_loads: peer_loads.total,
            lines: rows.collect(),
            gaps,
        }
    }
}

/// The most contended lines of the first rows.
///
/// The verdict on a line needs its every access, and those of all lines are too many to keep. If a
/// top line is not among the guesses, it takes a second pass. The answer is the same either way.
fn guess_lines(query: &Query<'_>) -> Watch {
    let size = LineSize::of(query.recording());
    let (Ok((.., peer_loads)) | Err(peer_loads)) = query.try_fold(
        <(u32, DataSources, HeavyHitters<Line>)>::default,
        |(rows, sources, peer_loads), row: &Row| {
            let load = row.as_spe().filter(|op| sources.of(op).1);
            if let Some(address) = load.and_then(SpeRow::data_address) {
                peer_loads.add(size.line(address, row.pid()));
            }
            *rows += 1;
            if *rows < GUESS_ROWS { Ok(()) } else { Err(std::mem::take(peer_loads)) }
        },
        |one, other| (0, one.1, one.2.merge(other.2)),
    );
    let ranked = peer_loads.ranked().into_iter().take(GUESSED_LINES);
    Watch::new(size, ranked.map(|(line, _)| line.address), GUESSED_LINES)
}
