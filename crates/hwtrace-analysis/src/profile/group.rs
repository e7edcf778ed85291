//! The three ways from a sample or an SPE record to its key: by its code, by its context, or by
//! anything else that it holds.

use std::hash::Hash;

use hwtrace::spe::{OperationKind, Record};
use hwtrace::{Address, Query, Recording, Row, SampleRow};

use super::totals::{SpeCost, SpeTotals, Totals};
use crate::cache::Cache;
use crate::count::{Counter, Tally, Total, fold, fold_with_spe};
use crate::events::Event;
use crate::gaps::GapTally;
use crate::places::{Accumulator, Place, PlaceCounter};

/// Each event's and key's measures, in no order.
pub(crate) struct Groups<K, M = Totals> {
    pub(crate) rows: Vec<((Event, K), M)>,
    pub(crate) gaps: GapTally,
}

pub(crate) trait Key: Copy + Hash + Eq + Send {}

impl<K: Copy + Hash + Eq + Send> Key for K {}

/// What is added up for each instruction.
pub(crate) trait Measures: Total + Accumulator<Self> {
    /// What one SPE record adds, and what some of them add up to. Both should be small.
    type Cost: Copy + Default + Send;
    type Spe: Accumulator<Self::Cost> + Send + Into<Self>;

    /// The only kind of SPE record that counts, if not all do.
    const OP: Option<OperationKind> = None;

    fn of_spe(record: &Record) -> Self::Cost;

    /// Gives each instruction that a sample tells of.
    fn of_sample(
        recording: &Recording<'_>,
        sample: &SampleRow,
        add: impl FnMut(Option<Address>, Self),
    );
}

impl Measures for Totals {
    type Cost = SpeCost;
    type Spe = SpeTotals;

    #[inline]
    fn of_spe(record: &Record) -> SpeCost {
        SpeCost::of(record)
    }

    fn of_sample(_: &Recording<'_>, it: &SampleRow, mut add: impl FnMut(Option<Address>, Self)) {
        add(it.ip(), Self::of_sample(it));
    }
}

/// Counts by place in the code, and asks `name` once for each place. With no key, it is left out.
pub(crate) fn by_code<K: Key, M: Measures>(
    query: &Query<'_>,
    name: impl Fn(Option<Address>) -> Option<K> + Sync,
) -> Groups<K, M> {
    let tally = Tally::new();
    let collect = |totals: &mut dyn Iterator<Item = ((Event, Option<Address>), M)>| {
        let named = totals.filter_map(|((event, ip), it)| Some(((event, name(ip)?), it)));
        tally.add(&Vec::from_iter(named), |key| key);
    };
    let gaps = count_code(query, &collect);
    Groups { rows: tally.finish(), gaps }
}

type CollectCode<'c, M> =
    dyn Fn(&mut dyn Iterator<Item = ((Event, Option<Address>), M)>) + Sync + 'c;

/// All views with the same measures share this loop.
fn count_code<M: Measures>(query: &Query<'_>, collect: &CollectCode<'_, M>) -> GapTally {
    let recording = query.recording();
    let collect_spe = |totals: &[(Place, M::Spe)]| {
        collect(&mut totals.iter().map(|&((event, ip), it)| ((event, Some(ip)), it.into())));
    };
    let collect_samples = |totals: &[(Place, M)]| {
        collect(&mut totals.iter().map(|&((event, ip), it)| ((event, Some(ip)), it)));
    };
    let init = || {
        let samples = PlaceCounter::<M, M>::new(recording, &collect_samples);
        (PlaceCounter::new(recording, &collect_spe), samples, Cache::<Event, M>::new())
    };
    let (_, gaps) = fold_with_spe(
        query,
        init,
        |(spe, ..), run| {
            let first = run.first();
            if M::OP.is_none() {
                spe.add_spe(&first, run.records(), M::of_spe);
                return;
            }
            let event = Event::of(&Row::Spe(first), recording);
            for op in run.records().map(|it| first.with_record(it)).filter(|it| it.op() == M::OP) {
                if let Some(ip) = op.ip() {
                    spe.add(event, ip, M::of_spe(op.record()));
                }
            }
        },
        |(spe, samples, nowhere), row| {
            let event = Event::of(row, recording);
            match (row, row.ip()) {
                (Row::Spe(op), _) if M::OP.is_some() && op.op() != M::OP => {}
                (Row::Spe(op), Some(ip)) => spe.add(event, ip, M::of_spe(op.record())),
                (Row::Spe(op), None) => {
                    let mut one = M::Spe::default();
                    one += M::of_spe(op.record());
                    *nowhere.or_default(event) += one.into();
                }
                (Row::Sample(sample), _) => M::of_sample(recording, sample, |ip, it| match ip {
                    Some(ip) => samples.add(event, ip, it),
                    None => *nowhere.or_default(event) += it,
                }),
                _ => {}
            }
        },
        |(spe, samples, nowhere)| {
            spe.finish();
            samples.finish();
            collect(&mut nowhere.iter().map(|(event, it)| ((event, None), it)));
        },
    );
    gaps
}

/// Counts by what a run of rows has in common, which is its thread and its CPU.
pub(crate) fn by_context<C: Key, K: Key>(
    query: &Query<'_>,
    context: impl Fn(&Row) -> C + Sync,
    name: impl Fn(C) -> K + Sync,
) -> Groups<K> {
    let (recording, tally) = (query.recording(), Tally::new());
    let collect = |totals: &[(_, Totals)]| tally.add(totals, |(event, it)| (event, name(it)));
    let key = |row: &Row| (Event::of(row, recording), context(row));
    let (_, gaps) = fold_with_spe(
        query,
        || Counter::new(&collect),
        |counter, run| {
            let (all, mut some) =
                (counter.entry(key(&Row::Spe(run.first()))), SpeTotals::default());
            for record in run.records() {
                some += SpeCost::of(&record);
                if some.is_full() {
                    *all += std::mem::take(&mut some).into();
                }
            }
            *all += some.into();
        },
        |counter, row| {
            if let Row::Spe(_) | Row::Sample(_) = row {
                counter.entry(key(row)).add_row(row);
            }
        },
        Counter::finish,
    );
    Groups { rows: tally.finish(), gaps }
}

/// Asks for each row's key, with a state for each thread. With no key, a row is left out.
///
/// The keys must not grow in number with the trace. It also gives what `finish` makes of each state.
pub(crate) fn by_row<S: Send, C: Key, K: Key, A: Send>(
    query: &Query<'_>,
    init: impl Fn() -> S + Sync,
    key: impl Fn(&mut S, &Row) -> Option<C> + Sync,
    name: impl Fn(C) -> K + Sync,
    finish: impl Fn(S) -> A + Sync,
) -> (Groups<K>, Vec<A>) {
    let (recording, tally) = (query.recording(), Tally::new());
    let collect = |totals: &[(_, Totals)]| tally.add(totals, |(event, it)| (event, name(it)));
    let (states, gaps) = fold(
        query,
        || (Counter::new(&collect), init()),
        // With plain `#[inline]` on this path, `report --by node` of SPE runs 60% more instructions.
        #[inline(always)]
        |(counter, state), row| {
            if let Some(key) = key(state, row) {
                counter.entry((Event::of(row, recording), key)).add_row(row);
            }
        },
        |(counter, state)| {
            counter.finish();
            finish(state)
        },
    );
    (Groups { rows: tally.finish(), gaps }, states)
}

/// The address that a load or a store used.
#[inline]
pub(crate) fn data_address(row: &Row) -> Option<Address> {
    match row {
        Row::Spe(op) => op.data_address(),
        Row::Sample(sample) => sample.data_address(),
        _ => None,
    }
}
