//! What the summary needs of every view, in one pass over the SPE records.

use std::ops::AddAssign;

use hwtrace::spe::{Events, OperationKind, Source};
use hwtrace::{Query, Row, SpeRow, Thread};
use rustc_hash::FxHashMap;

use super::heavy_hitters::HeavyHitters;
use crate::cache::Cache;
use crate::count::{Tally, fold, merge_counts};
use crate::events::Event;
use crate::gaps::GapTally;
use crate::places::{Place, PlaceCounter};
use crate::spill::Spill;
use crate::table::Cell;
use crate::views::data_source::{DataSources, Load};
use crate::views::function::Function;
use crate::views::sharing::lines::{self, Accesses, Line, LineSize, Watch};
use crate::views::sharing::view as sharing;
use crate::views::site::Site;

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

#[derive(Clone, Copy, Debug)]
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

/// One thread's counts of all but the code.
#[derive(Default)]
struct Partial {
    /// The last is for the records that have no source.
    sources: [Totals; Source::ALL.len() + 1],
    /// The thread of the latest records, and how many they are.
    run: (Option<Thread>, u64),
    threads: FxHashMap<Option<Thread>, u64>,
    peer_loads: HeavyHitters<Line>,
}

impl Partial {
    #[inline(always)]
    fn add(&mut self, op: &SpeRow, Load { source, is_peer_load }: Load, size: LineSize) {
        let totals = &mut self.sources[source.map_or(Source::ALL.len(), |source| source as usize)];
        totals.samples += 1;
        totals.latency += u64::from(op.total_latency().unwrap_or(0));
        if self.run.0 != op.thread() {
            self.end_run(op.thread());
        }
        self.run.1 += 1;
        if is_peer_load && let Some(address) = op.data_address() {
            self.peer_loads.add(size.line(address, op.pid()));
        }
    }

    #[inline(never)]
    fn end_run(&mut self, next: Option<Thread>) {
        let (thread, records) = std::mem::replace(&mut self.run, (next, 0));
        *self.threads.entry(thread).or_default() += records;
    }

    fn merge(mut self, other: Self) -> Self {
        self.sources.iter_mut().zip(other.sources).for_each(|(totals, more)| *totals += more);
        Self {
            threads: merge_counts(self.threads, other.threads),
            peer_loads: self.peer_loads.merge(other.peer_loads),
            ..self
        }
    }
}

impl<'r> Counts<'r> {
    pub(super) fn of(query: &Query<'r>, spill: &Spill) -> Self {
        let (recording, watch) = (query.recording(), guess_lines(query));
        let (sites, functions) = (Tally::new(), Tally::new());
        let collect = |totals: &Cache<Place, Totals>| {
            sites.add(totals, |(_, ip)| Site::new(recording, ip));
            functions.add(totals, |(_, ip)| ((), Function::at(recording, Some(ip))));
        };
        let (threads, gaps) = fold(
            query,
            || {
                let code = PlaceCounter::new(recording, &collect);
                (code, Partial::default(), DataSources::default(), Accesses::new(&watch, spill))
            },
            #[inline(always)]
            |(counter, partial, sources, accesses), row| {
                let Some(op) = row.as_spe() else { return };
                let Some(ip) = op.ip() else { return };
                let is_branch = op.op() == Some(OperationKind::Branch);
                let missed = op.events().unwrap_or(Events::empty()).contains(Events::MISPREDICTED);
                let latency = op.total_latency().unwrap_or(0);
                let cost = Cost { latency, is_branch, mispredicted: is_branch & missed };
                counter.add(Event::of(row, recording), ip, cost);
                let load = sources.of(op);
                partial.add(op, load, watch.size);
                accesses.add_spe(op, load.is_peer_load);
            },
            |(counter, mut partial, _, accesses)| {
                counter.finish();
                partial.end_run(None);
                (Partial { peer_loads: partial.peer_loads.finish(), ..partial }, accesses.finish())
            },
        );
        let (partials, accesses): (Vec<_>, Vec<_>) = threads.into_iter().unzip();
        let Partial { sources, threads, peer_loads, .. } =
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
        Self {
            sites: sites.into_shards(),
            functions: functions.finish(),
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
            let load = row.as_spe().filter(|op| sources.of(op).is_peer_load);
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
