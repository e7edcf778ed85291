//! What the views of functions and of threads share: samples and their cost, for each event.

use std::cmp::Reverse;
use std::num::NonZeroU64;
use std::ops::AddAssign;

use hwtrace::spe::Record;
use hwtrace::{Recording, Row};

use super::ranking::Ranking;
use crate::events::{Event, Weights};
use crate::table::TextColumn;
use crate::{Cell, GapTally};

/// What one row adds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cost {
    period: Option<NonZeroU64>,
    latency: Option<u16>,
}

impl Cost {
    #[inline(always)]
    pub(super) fn of_spe(record: &Record) -> Self {
        Self { period: None, latency: record.total_latency() }
    }

    #[inline(always)]
    pub(super) fn of(row: &Row) -> Option<Self> {
        match row {
            Row::Spe(op) => Some(Self::of_spe(op.record())),
            Row::Sample(it) => {
                Some(Self { period: it.period().and_then(NonZeroU64::new), latency: None })
            }
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Totals {
    samples: u64,
    /// The sum of the samples' periods, and how many had one. A damaged file may overflow it.
    period: (u64, u64),
    /// The same for SPE's total latency.
    latency: (u64, u64),
}

impl Totals {
    /// A row with no period counts 1.
    pub(super) fn weight(&self) -> u64 {
        self.period.0.saturating_add(self.samples - self.period.1)
    }
}

impl AddAssign<Cost> for Totals {
    #[inline(always)]
    fn add_assign(&mut self, Cost { period, latency }: Cost) {
        let sum = |value: Option<u64>| (value.unwrap_or(0), value.is_some().into());
        let (period, latency) = (sum(period.map(u64::from)), sum(latency.map(u64::from)));
        *self += Self { samples: 1, period, latency };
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

/// The columns that name a row.
pub(super) struct Names<'r, N> {
    /// The keys that come before the counts, and those that come after.
    pub(super) keys: [&'static [&'static str]; 2],
    pub(super) text: Vec<TextColumn>,
    pub(super) cells: Box<dyn Fn(N) -> Vec<Cell> + 'r>,
}

impl<N> Names<'_, N> {
    pub(super) fn keys_around(&self, counts: &[&'static str]) -> Vec<&'static str> {
        [self.keys[0], counts, self.keys[1]].concat()
    }

    pub(super) fn row(&self, name: N, counts: impl IntoIterator<Item = Cell>) -> Vec<Cell> {
        let (mut cells, at) = ((self.cells)(name), self.keys[0].len());
        cells.splice(at..at, counts);
        cells
    }
}

type Counts<N> = (Vec<((Event, N), Totals)>, GapTally);

pub(super) fn rank<'r, N: Ord + Copy + 'r>(
    recording: &'r Recording<'r>,
    (mut ranked, gaps): Counts<N>,
    names: Names<'r, N>,
) -> Ranking<'r> {
    let events = Weights::new(recording, ranked.iter().map(|(key, it)| (key.0, it.weight())));
    ranked.sort_by_cached_key(|&((event, name), it)| {
        (events.order(event), Reverse(it.weight()), name)
    });
    let derived = |title, value: &dyn Fn(Event, Totals) -> Option<f64>, decimals, unit| {
        let values = ranked.iter().map(|&((event, _), totals)| value(event, totals)).collect();
        TextColumn::Derived { title, values, decimals, unit }
    };
    let share = |event, totals: Totals| events.share(event, totals.weight());
    let mean =
        |_, Totals { latency: (sum, count), .. }| (count > 0).then(|| sum as f64 / count as f64);
    let mut text = vec![
        derived("share", &share, 2, "%"),
        TextColumn::Key("period").spare(),
        TextColumn::Key("samples"),
        derived("mean latency", &mean, 1, ""),
    ];
    text.extend(events.are_several().then_some(TextColumn::Key("event")));
    text.extend(names.text.iter().cloned());

    let keys = names.keys_around(&["samples", "period", "total_latency", "event"]);
    let rows = ranked.into_iter().map(move |((event, name), totals)| {
        let known = |(sum, count): (u64, u64)| Cell::from((count > 0).then_some(sum));
        let event = event.name(recording).into();
        names.row(name, [totals.samples.into(), known(totals.period), known(totals.latency), event])
    });
    Ranking::new(&keys, rows, gaps)
        .with_text(text)
        .with_note(crate::notes::ranked_apart(recording, &events.all()))
}
