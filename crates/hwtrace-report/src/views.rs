//! Ranked tables. Rows are counted by number, on all cores, and names are looked up last.

use std::cmp::Reverse;
use std::hash::Hash;
use std::ops::AddAssign;

use hwtrace::{Query, Row};
use rustc_hash::FxHashMap;

use crate::table::TextColumn;
use crate::{Cell, GapTally, Table, View};

/// How many unnamed keys all threads together may hold. Past that they are named, and so merged.
const KEY_BUDGET: usize = 1 << 19;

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
            let counts = count(query, Row::ip, name);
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

/// Totals for each event and key.
type Tally<K> = FxHashMap<(Option<u32>, K), Totals>;

struct Counts<K, N> {
    unnamed: Tally<K>,
    named: Tally<N>,
    gaps: GapTally,
}

impl<K, N: Hash + Eq> Counts<K, N> {
    fn name_all(&mut self, name: impl Fn(K) -> N) {
        for ((event, key), totals) in self.unnamed.drain() {
            *self.named.entry((event, name(key))).or_default() += totals;
        }
    }
}

fn count<K, N>(
    query: &Query<'_>,
    key: impl Fn(&Row) -> K + Sync,
    name: impl Fn(K) -> N + Sync,
) -> (Tally<N>, GapTally)
where
    K: Hash + Eq + Send,
    N: Hash + Eq + Send,
{
    let (recording, most_keys) = (query.recording(), (KEY_BUDGET / query.thread_count()).max(1024));
    let sum = |value: Option<u64>| (value.unwrap_or(0), value.is_some().into());
    let mut counts = query.fold(
        || Counts { unnamed: Tally::default(), named: Tally::default(), gaps: GapTally::default() },
        #[inline(always)]
        |counts, row| {
            let one = Totals { samples: 1, ..Totals::default() };
            let totals = match row {
                Row::Spe(op) => Totals { latency: sum(op.total_latency().map(u64::from)), ..one },
                Row::Sample(sample) => Totals { period: sum(sample.period()), ..one },
                Row::Gap(gap) => return counts.gaps.add(gap.reason(), 1),
                _ => return,
            };
            let event = recording.event_of(row).map(|event| event as u32);
            *counts.unnamed.entry((event, key(row))).or_default() += totals;
            if counts.unnamed.len() >= most_keys {
                counts.name_all(&name);
            }
        },
        |mut counts, mut other| {
            other.name_all(&name);
            other
                .named
                .into_iter()
                .for_each(|(key, totals)| *counts.named.entry(key).or_default() += totals);
            counts.gaps.merge(&other.gaps);
            counts
        },
    );
    counts.name_all(&name);
    (counts.named, counts.gaps)
}

fn rank<N: Ord + Copy, const WIDTH: usize>(
    query: &Query<'_>,
    (tally, gaps): (Tally<N>, GapTally),
    name_keys: [&'static str; WIDTH],
    name_cells: impl Fn(N) -> [Cell; WIDTH],
) -> (Table, GapTally) {
    let mut ranked: Vec<_> = tally.into_iter().collect();
    ranked.sort_unstable_by_key(|&((event, name), totals)| (Reverse(totals.samples), name, event));
    let known = |(sum, count): (u64, u64)| Cell::from((count > 0).then_some(sum));
    let rows = ranked.iter().map(|&((event, name), totals)| {
        let event = event.map(|event| query.recording().event_names()[event as usize].as_str());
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
    let numeric = |title, cell: &dyn Fn(Option<u32>, Totals) -> String| {
        let cells = ranked.iter().map(|&((event, _), totals)| cell(event, totals)).collect();
        TextColumn { title, is_numeric: true, cells }
    };
    let share = |event, totals: Totals| {
        format!("{:.2}%", 100.0 * totals.samples as f64 / per_event[&event] as f64)
    };
    let mean = |_, totals: Totals| match totals.latency {
        (_, 0) => Cell::Unknown.to_text(),
        (sum, count) => format!("{:.1}", sum as f64 / count as f64),
    };
    let mut text = vec![numeric("share", &share), table.text_column("samples")];
    text.extend(
        ranked
            .iter()
            .any(|(_, totals)| totals.latency.1 > 0)
            .then(|| numeric("mean latency", &mean)),
    );
    text.extend((per_event.len() > 1).then(|| table.text_column("event")));
    text.extend(name_keys.map(|key| table.text_column(key)));
    (table.with_text(text), gaps)
}
