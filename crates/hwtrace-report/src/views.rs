//! Ranked tables. Rows are counted on all cores, and each address or thread is named once.

use std::cmp::Reverse;
use std::hash::Hash;
use std::num::NonZeroU64;
use std::ops::AddAssign;

use hwtrace::{Query, Row};
use rustc_hash::FxHashMap;

use crate::cache::Cache;
use crate::table::TextColumn;
use crate::{Cell, GapTally, Table, View};

/// How many keys all threads together may remember the names of.
const KEY_BUDGET: usize = 1 << 20;
const PENDING_ROWS: usize = 256;

/// Ranks a query's rows, and tells what gaps lay among them.
///
/// Each event's rows are counted apart. Rows that tie are ordered by name.
pub fn report(query: &Query<'_>, view: View) -> (Table, GapTally) {
    let recording = query.recording();
    match view {
        View::Function => {
            let name = |ip| {
                let location = recording.locate(ip);
                let symbol = location.and_then(|location| location.symbol());
                (
                    location.map(|location| location.file().name()),
                    symbol.map(|symbol| symbol.name()),
                )
            };
            let counts = count(
                query,
                #[inline(always)]
                |row| row.ip(),
                name,
            );
            rank(query, counts, ["dso", "symbol"], |(dso, symbol)| [dso.into(), symbol.into()])
        }
        View::Thread => {
            let name = |(pid, thread)| {
                (pid, Option::map(thread, hwtrace::Thread::tid), recording.thread_name(thread))
            };
            let counts = count(query, |row| (row.pid(), row.thread()), name);
            rank(query, counts, ["pid", "tid", "comm"], |(pid, tid, comm)| {
                [pid.map(|pid| pid.0).into(), tid.map(|tid| tid.0).into(), comm.into()]
            })
        }
    }
}

/// What one row adds.
#[derive(Clone, Copy, Debug)]
struct Cost {
    period: Option<NonZeroU64>,
    latency: Option<u16>,
}

impl From<Cost> for Totals {
    #[inline]
    fn from(Cost { period, latency }: Cost) -> Self {
        let sum = |value: Option<u64>| (value.unwrap_or(0), value.is_some().into());
        Self {
            samples: 1,
            period: sum(period.map(u64::from)),
            latency: sum(latency.map(u64::from)),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    samples: u64,
    /// The sum of the samples' periods, and how many had one. A damaged file may overflow it.
    period: (u64, u64),
    /// The same for SPE's total latency.
    latency: (u64, u64),
}

impl AddAssign for Totals {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.period =
            (self.period.0.saturating_add(other.period.0), self.period.1 + other.period.1);
        self.latency = (self.latency.0 + other.latency.0, self.latency.1 + other.latency.1);
    }
}

/// A row's event, as an index that is past the end if unknown. An `Option` would widen every key.
type Event = u32;

/// Totals for each event and name.
struct Tally<N> {
    slots: FxHashMap<(Event, N), u32>,
    totals: Vec<Totals>,
    gaps: GapTally,
}

impl<N: Hash + Eq> Tally<N> {
    fn slot(&mut self, name: (Event, N)) -> u32 {
        *self.slots.entry(name).or_insert_with(|| {
            self.totals.push(Totals::default());
            self.totals.len() as u32 - 1
        })
    }

    fn merge(mut self, other: Self) -> Self {
        for (name, theirs) in other.slots {
            let ours = self.slot(name);
            self.totals[ours as usize] += other.totals[theirs as usize];
        }
        self.gaps.merge(&other.gaps);
        self
    }
}

/// One thread's count. It names each key once, and remembers that name's slot.
struct Counter<K, N> {
    /// Rows wait here, since lookups in a tight loop overlap their cache misses.
    pending: Vec<((Event, K), Cost)>,
    known: Cache<(Event, K), u32>,
    most_keys: usize,
    tally: Tally<N>,
}

impl<K: Copy + Hash + Eq, N: Hash + Eq> Counter<K, N> {
    #[inline(never)]
    fn settle(&mut self, name: impl Fn(K) -> N) {
        if self.known.len() >= self.most_keys {
            self.known.clear();
        }
        for &((event, key), cost) in &self.pending {
            let slot = self.known.get((event, key)).unwrap_or_else(|| {
                let slot = self.tally.slot((event, name(key)));
                self.known.insert((event, key), slot);
                slot
            });
            self.tally.totals[slot as usize] += cost.into();
        }
        self.pending.clear();
    }
}

fn count<K, N>(
    query: &Query<'_>,
    key: impl Fn(&Row) -> K + Sync,
    name: impl Fn(K) -> N + Sync,
) -> Tally<N>
where
    K: Copy + Hash + Eq + Send,
    N: Hash + Eq + Send,
{
    let (recording, most_keys) = (query.recording(), KEY_BUDGET / query.thread_count());
    let mut counter = query.fold(
        || {
            let (pending, slots, totals, gaps) = Default::default();
            Counter {
                pending,
                known: Cache::new(),
                most_keys,
                tally: Tally { slots, totals, gaps },
            }
        },
        #[inline(always)]
        |counter, row| {
            let cost = match row {
                Row::Spe(op) => Cost { period: None, latency: op.total_latency() },
                Row::Sample(sample) => {
                    Cost { period: sample.period().and_then(NonZeroU64::new), latency: None }
                }
                Row::Gap(gap) => return counter.tally.gaps.add(gap.reason(), 1),
                _ => return,
            };
            let event = recording.event_of(row).map_or(Event::MAX, |event| event as Event);
            counter.pending.push(((event, key(row)), cost));
            if counter.pending.len() == PENDING_ROWS {
                counter.settle(&name);
            }
        },
        |counter, mut other| {
            other.settle(&name);
            Counter { tally: counter.tally.merge(other.tally), ..counter }
        },
    );
    counter.settle(&name);
    counter.tally
}

fn rank<N: Ord + Copy, const WIDTH: usize>(
    query: &Query<'_>,
    Tally { slots, totals, gaps }: Tally<N>,
    name_keys: [&'static str; WIDTH],
    name_cells: impl Fn(N) -> [Cell; WIDTH],
) -> (Table, GapTally) {
    let mut ranked: Vec<_> =
        slots.into_iter().map(|(name, slot)| (name, totals[slot as usize])).collect();
    ranked.sort_unstable_by_key(|&((event, name), totals)| (Reverse(totals.samples), name, event));
    let known = |(sum, count): (u64, u64)| Cell::from((count > 0).then_some(sum));
    let rows = ranked.iter().map(|&((event, name), totals)| {
        let event = query.recording().event_names().get(event as usize).map(String::as_str);
        let counts =
            [totals.samples.into(), known(totals.period), known(totals.latency), event.into()];
        name_cells(name).into_iter().chain(counts).collect()
    });
    let table = Table::new(
        &[&name_keys[..], &["samples", "period", "total_latency", "event"]].concat(),
        rows.collect(),
    );

    let mut per_event = FxHashMap::<_, u64>::default();
    ranked
        .iter()
        .for_each(|((event, _), totals)| *per_event.entry(*event).or_default() += totals.samples);
    let derived = |title, value: &dyn Fn(Event, Totals) -> Option<f64>, decimals, unit| {
        let values = ranked.iter().map(|&((event, _), totals)| value(event, totals)).collect();
        TextColumn::Derived { title, values, decimals, unit }
    };
    let share =
        |event, totals: Totals| Some(100.0 * totals.samples as f64 / per_event[&event] as f64);
    let mean =
        |_, Totals { latency: (sum, count), .. }| (count > 0).then(|| sum as f64 / count as f64);
    let mut text = vec![
        derived("share", &share, 2, "%"),
        TextColumn::Key("samples"),
        derived("mean latency", &mean, 1, ""),
    ];
    text.extend((per_event.len() > 1).then_some(TextColumn::Key("event")));
    text.extend(name_keys.map(TextColumn::Key));
    (table.with_text(text), gaps)
}
