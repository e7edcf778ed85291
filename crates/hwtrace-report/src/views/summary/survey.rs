//! What the summary needs of every view, in one pass over the SPE records.

use std::ops::AddAssign;

use hwtrace::spe::{Events, OperationKind, Source};
use hwtrace::{Address, Query, SpeRow, Thread};
use rustc_hash::FxHashMap;

use crate::count::{Tally, fold, merge_counts};
use crate::events::Event;
use crate::views::function::Function;
use crate::views::origin::{Origin, Origins};
use crate::views::sharing::lines::{self, Geometry, Line, PeerLoads, Touches, Watch};
use crate::views::sharing::{self, describe};
use crate::views::site::Site;
use crate::{GapTally, Table};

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
        let (branches, mispredicted) = (is_branch.into(), (is_branch & mispredicted).into());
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

/// An instruction, and the function that holds it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place<'r> {
    pub(super) site: Site,
    pub(super) function: Function<'r>,
}

impl PartialEq for Place<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.site == other.site
    }
}

impl Eq for Place<'_> {}

impl std::hash::Hash for Place<'_> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.site.hash(state);
    }
}

pub(super) struct Survey<'r> {
    pub(super) places: Vec<(Place<'r>, Totals)>,
    pub(super) sources: Vec<(Source, Totals)>,
    pub(super) threads: FxHashMap<Option<Thread>, u64>,
    /// The top rows of the sharing view, as far as they stand out.
    pub(super) lines: Table,
    pub(super) peer_loads: u64,
    pub(super) gaps: GapTally,
}

#[derive(Default)]
struct Counts {
    /// The last is for the records that have no source.
    sources: [Totals; Source::ALL.len() + 1],
    /// The thread of the latest records, and how many they are.
    run: (Option<Thread>, u64),
    threads: FxHashMap<Option<Thread>, u64>,
    event: Option<Event>,
    origins: Origins,
    peer_loads: PeerLoads,
    touches: Touches,
}

impl Counts {
    #[inline(always)]
    fn add(&mut self, op: &SpeRow, cost: Cost, watch: &Watch, geometry: Geometry) {
        let Origin { source, is_peer_load } = self.origins.of(op);
        let totals = &mut self.sources[source.map_or(Source::ALL.len(), |source| source as usize)];
        totals.samples += 1;
        totals.latency += u64::from(cost.latency);
        if self.run.0 != op.thread() {
            self.end_run(op.thread());
        }
        self.run.1 += 1;
        if is_peer_load {
            self.peer_loads.add(geometry.line(op));
        }
        watch.see(op, is_peer_load, &mut self.touches);
    }

    #[inline(never)]
    fn end_run(&mut self, next: Option<Thread>) {
        let (thread, records) = std::mem::replace(&mut self.run, (next, 0));
        *self.threads.entry(thread).or_default() += records;
    }

    fn merge(mut self, mut other: Self) -> Self {
        other.end_run(None);
        self.sources.iter_mut().zip(other.sources).for_each(|(totals, more)| *totals += more);
        Self {
            threads: merge_counts(self.threads, other.threads),
            event: self.event.or(other.event),
            peer_loads: self.peer_loads.merge(other.peer_loads),
            touches: merge_counts(self.touches, other.touches),
            ..self
        }
    }
}

impl<'r> Survey<'r> {
    pub(super) fn take(query: &Query<'r>) -> Self {
        let (recording, geometry) = (query.recording(), Geometry::of(query.recording()));
        let watch = Watch::new(geometry, guess_lines(query, geometry));
        let tally = Tally::new(query, |ip: Address| Place {
            site: Site::new(recording, ip),
            function: Function::at(recording, Some(ip)),
        });
        let ((counter, mut counts), gaps) = fold(
            query,
            || (tally.counter(), Counts::default()),
            #[inline(always)]
            |(counter, counts), row| {
                let Some(op) = row.as_spe() else { return };
                let Some(ip) = op.ip() else { return };
                let cost = Cost {
                    latency: op.total_latency().unwrap_or(0),
                    mispredicted: op.events().is_some_and(|it| it.contains(Events::MISPREDICTED)),
                    is_branch: op.op() == Some(OperationKind::Branch),
                };
                counter.add(ip, cost);
                counts.event = Some(Event::of(row, recording));
                counts.add(op, cost, &watch, geometry);
            },
            |(counter, counts), (_, more)| (counter, counts.merge(more)),
        );
        drop(counter);
        counts.end_run(None);

        let by_line = counts.peer_loads.finish();
        let peer_loads = by_line.values().sum();
        let top = standing_out(by_line, peer_loads);
        let was_guessed = top.iter().all(|&line| watch.contains(line));
        let is_spe = |event| Some(event) == counts.event;
        let touches =
            if was_guessed { counts.touches } else { sharing::watch(query, &top, is_spe) };
        let sources = Source::ALL.iter().copied().zip(counts.sources);
        Self {
            places: tally.finish(),
            sources: sources.filter(|(_, totals)| totals.samples > 0).collect(),
            threads: counts.threads,
            peer_loads,
            lines: Table::new(&sharing::KEYS, describe(recording, &top, touches)),
            gaps,
        }
    }
}

fn standing_out(peer_loads: FxHashMap<Line, u64>, all: u64) -> Vec<Line> {
    let least = all.div_ceil(NOTABLE_PART).max(2);
    let mut notable = Vec::from_iter(peer_loads.into_iter().filter(|&(_, loads)| loads >= least));
    notable.sort_unstable_by_key(lines::order);
    notable.into_iter().take(NOTABLE_LINES).map(|(line, _)| line).collect()
}

/// The most contended lines of the first rows.
///
/// The verdict on a line needs its every access, and those of all lines are too many to keep. If a
/// top line is not among the guesses, it takes a second pass. The answer is the same either way.
fn guess_lines(query: &Query<'_>, geometry: Geometry) -> impl Iterator<Item = Line> {
    let (Ok((.., peer_loads)) | Err(peer_loads)) = query.try_fold(
        <(u32, Origins, PeerLoads)>::default,
        |(rows, origins, peer_loads), row| {
            let load = row.as_spe().filter(|op| origins.of(op).is_peer_load);
            peer_loads.add(load.and_then(|op| geometry.line(op)));
            *rows += 1;
            if *rows < GUESS_ROWS { Ok(()) } else { Err(std::mem::take(peer_loads)) }
        },
        |one, other| (0, one.1, one.2.merge(other.2)),
    );
    let mut ranked = Vec::from_iter(peer_loads.finish());
    ranked.sort_unstable_by_key(lines::order);
    ranked.into_iter().take(GUESSED_LINES).map(|(line, _)| line)
}
