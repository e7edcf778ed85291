//! Branches, by how often they were mispredicted, from SPE records and from branch stacks.

use std::cmp::Reverse;
use std::ops::AddAssign;

use hwtrace::spe::{Events, OperationKind};
use hwtrace::{Query, Row};

use super::needs;
use super::ranking::Ranking;
use super::site;
use crate::Cell;
use crate::events::{Event, Weights};
use crate::places::count;
use crate::table::TextColumn;
use hwtrace_analysis::Site;

/// How often something was so, and how often it was known whether.
#[derive(Clone, Copy, Debug, Default)]
struct Rate(u64, u64);

impl Rate {
    fn of(flag: Option<bool>, weight: u64) -> Self {
        Self(u64::from(flag == Some(true)) * weight, u64::from(flag.is_some()) * weight)
    }

    fn count(self) -> Cell {
        (self.1 > 0).then_some(self.0).into()
    }
}

impl AddAssign for Rate {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = Self(self.0.saturating_add(other.0), self.1.saturating_add(other.1));
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    samples: u64,
    taken: Rate,
    mispredicted: Rate,
    /// These two count each sample as often as its period says.
    weight: u64,
    missed_weight: Rate,
    has_period: bool,
}

impl Totals {
    /// A branch stack holds only taken branches, so it does not tell how often one is taken.
    #[inline(always)]
    fn of_one(taken: Option<bool>, mispredicted: Option<bool>, period: Option<u64>) -> Self {
        let weight = period.unwrap_or(1);
        Self {
            samples: 1,
            taken: Rate::of(taken, 1),
            mispredicted: Rate::of(mispredicted, 1),
            weight,
            missed_weight: Rate::of(mispredicted, weight),
            has_period: period.is_some(),
        }
    }
}

impl AddAssign for Totals {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.taken += other.taken;
        self.mispredicted += other.mispredicted;
        self.weight = self.weight.saturating_add(other.weight);
        self.missed_weight += other.missed_weight;
        self.has_period |= other.has_period;
    }
}

pub(super) fn rank<'r>(query: &Query<'r>) -> Ranking<'r> {
    let recording = query.recording();
    let (mut ranked, gaps) = count::<_, _, Totals>(
        query,
        #[inline(always)]
        |counter, row| match row {
            Row::Spe(op) if op.op() == Some(OperationKind::Branch) => {
                let has = |event| op.events().map(|events| events.contains(event));
                let taken = has(Events::NOT_TAKEN).map(|not_taken| !not_taken);
                let totals = Totals::of_one(taken, has(Events::MISPREDICTED), None);
                if let Some(ip) = op.ip() {
                    counter.add(Event::of(row, recording), ip, totals);
                }
            }
            Row::Sample(sample) => {
                let branches = recording.branches(sample).into_iter().flatten();
                for branch in branches.filter(|it| !it.is_frame()) {
                    let totals =
                        Totals::of_one(None, branch.entry().mispredicted(), sample.period());
                    counter.add(Event::of(row, recording), branch.ip(), totals);
                }
            }
            _ => {}
        },
        |(event, ip)| (event, Site::at(recording, ip)),
    );
    let events = Weights::new(recording, ranked.iter().map(|(key, it)| (key.0, it.weight)));
    ranked.sort_unstable_by_key(|&((event, site), it)| {
        (events.order(event), Reverse((it.missed_weight.0, it.weight)), site)
    });

    let rate = |Rate(part, whole)| (whole > 0).then(|| 100.0 * part as f64 / whole as f64);
    let values = ranked.iter().map(|(_, totals)| rate(totals.taken)).collect();
    let mut text = vec![
        TextColumn::Titled("missed period", "mispredicted_period").spare(),
        TextColumn::Key("mispredicted"),
        TextColumn::Key("samples"),
        TextColumn::Titled("miss rate", "miss_rate"),
        TextColumn::Derived { title: "taken", values, decimals: 1, unit: "%" }.lesser(),
    ];
    text.extend(events.are_several().then_some(TextColumn::Key("event")));
    text.extend(site::text("branch"));
    let note = ranked.is_empty().then(|| needs::branches(recording));

    let rows = ranked.into_iter().map(|((event, site), it)| {
        let Rate(missed, known) = it.missed_weight;
        let counts = [
            it.samples.into(),
            it.mispredicted.count(),
            (known > 0).then_some(Cell::Ratio(missed, known)).into(),
            it.taken.count(),
            it.has_period.then_some(it.weight).into(),
            it.has_period.then(|| it.missed_weight.count()).into(),
            event.name(recording).into(),
            site::dso_offset(site, recording),
        ];
        site::cells(site, recording).into_iter().chain(counts).collect()
    });
    let counts = ["samples", "mispredicted", "miss_rate", "taken", "period", "mispredicted_period"];
    let keys = [&site::KEYS[..], &counts, &["event", "dso_offset"]].concat();
    Ranking::new(&keys, rows, gaps)
        .with_text(text)
        .with_note(note.or(crate::notes::ranked_apart(recording, &events.all())))
}
