//! What the views of functions and of threads share: samples and their cost, for each event.

use std::cmp::Reverse;
use std::hash::Hash;
use std::num::NonZeroU64;
use std::ops::AddAssign;

use hwtrace::{Query, Recording, Row};
use rustc_hash::FxHashMap;

use super::Ranking;
use crate::table::TextColumn;
use crate::{Cell, GapTally};

/// What one row adds.
#[derive(Clone, Copy, Debug)]
struct Cost {
    period: Option<NonZeroU64>,
    latency: Option<u16>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Totals {
    samples: u64,
    /// The sum of the samples' periods, and how many had one. A damaged file may overflow it.
    period: (u64, u64),
    /// The same for SPE's total latency.
    latency: (u64, u64),
}

impl AddAssign<Cost> for Totals {
    #[inline]
    fn add_assign(&mut self, Cost { period, latency }: Cost) {
        let sum = |value: Option<u64>| (value.unwrap_or(0), value.is_some().into());
        *self += Self {
            samples: 1,
            period: sum(period.map(u64::from)),
            latency: sum(latency.map(u64::from)),
        };
    }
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

type Counts<N> = (Vec<((Event, N), Totals)>, GapTally);

pub(super) fn count<K: Copy + Hash + Eq + Send, N: Hash + Eq + Send>(
    query: &Query<'_>,
    key: impl Fn(&Row) -> K + Sync,
    name: impl Fn(K) -> N + Sync,
) -> Counts<N> {
    let recording = query.recording();
    crate::count::count(
        query,
        #[inline(always)]
        |row| {
            let cost = match row {
                Row::Spe(op) => Cost { period: None, latency: op.total_latency() },
                Row::Sample(sample) => {
                    Cost { period: sample.period().and_then(NonZeroU64::new), latency: None }
                }
                _ => return None,
            };
            let event = recording.event_of(row).map_or(Event::MAX, |event| event as Event);
            Some(((event, key(row)), cost))
        },
        |(event, key)| (event, name(key)),
    )
}

pub(super) fn rank<'r, N: Ord + Copy + 'r, const WIDTH: usize>(
    recording: &'r Recording<'r>,
    (mut ranked, gaps): Counts<N>,
    name_keys: [&'static str; WIDTH],
    name_cells: impl Fn(N) -> [Cell; WIDTH] + 'r,
) -> Ranking<'r> {
    ranked.sort_unstable_by_key(|&((event, name), totals)| (Reverse(totals.samples), name, event));
    let mut per_event = FxHashMap::<_, u64>::default();
    for ((event, _), totals) in &ranked {
        *per_event.entry(*event).or_default() += totals.samples;
    }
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

    let rows = ranked.into_iter().map(move |((event, name), totals)| {
        let known = |(sum, count): (u64, u64)| Cell::from((count > 0).then_some(sum));
        let event = recording.event_names().get(event as usize).map(String::as_str);
        let counts =
            [totals.samples.into(), known(totals.period), known(totals.latency), event.into()];
        name_cells(name).into_iter().chain(counts).collect()
    });
    let keys = [&name_keys[..], &["samples", "period", "total_latency", "event"]].concat();
    Ranking::new(&keys, rows, gaps).with_text(text)
}
