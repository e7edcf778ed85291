//! Branches, by how often they were mispredicted, from SPE records and from branch stacks.

use std::cmp::Reverse;
use std::ops::AddAssign;

use hwtrace::abi::CpuMode;
use hwtrace::spe::{Events, OperationKind};
use hwtrace::{Query, Row};

use super::site::{self, Site};
use super::{Ranking, needs};
use crate::Cell;
use crate::count::{Tally, visit};
use crate::table::TextColumn;

#[derive(Clone, Copy, Debug)]
struct Outcome {
    /// A branch stack holds only taken branches, so it does not tell how often one is taken.
    taken: Option<bool>,
    mispredicted: Option<bool>,
}

/// How often something was so, and how often it was known whether.
#[derive(Clone, Copy, Debug, Default)]
struct Rate(u64, u64);

impl Rate {
    fn of(flag: Option<bool>) -> Self {
        Self((flag == Some(true)).into(), flag.is_some().into())
    }

    fn count(self) -> Cell {
        (self.1 > 0).then_some(self.0).into()
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    samples: u64,
    taken: Rate,
    mispredicted: Rate,
}

impl AddAssign<Outcome> for Totals {
    #[inline]
    fn add_assign(&mut self, Outcome { taken, mispredicted }: Outcome) {
        *self += Self { samples: 1, taken: Rate::of(taken), mispredicted: Rate::of(mispredicted) };
    }
}

impl AddAssign for Totals {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        let sum = |a: Rate, b: Rate| Rate(a.0 + b.0, a.1 + b.1);
        self.samples += other.samples;
        self.taken = sum(self.taken, other.taken);
        self.mispredicted = sum(self.mispredicted, other.mispredicted);
    }
}

pub(super) fn rank<'r>(query: &Query<'r>) -> Ranking<'r> {
    let recording = query.recording();
    let tally = Tally::<_, _, Totals, _>::new(query, |ip| Site::new(recording, ip));
    let gaps = visit(
        query,
        || tally.counter(),
        #[inline(always)]
        |counter, row| match row {
            Row::Spe(op) if op.op() == Some(OperationKind::Branch) => {
                let has = |event| op.events().map(|events| events.contains(event));
                let taken = has(Events::NOT_TAKEN).map(|not_taken| !not_taken);
                if let Some(ip) = op.ip() {
                    counter.add(ip, Outcome { taken, mispredicted: has(Events::MISPREDICTED) });
                }
            }
            Row::Sample(sample) => {
                for branch in crate::branches::history(recording, sample) {
                    let outcome = Outcome { taken: None, mispredicted: branch.mispredicted() };
                    counter.add(sample.address(CpuMode::UNKNOWN, branch.ip()), outcome);
                }
            }
            _ => {}
        },
    );
    let mut ranked = tally.finish();
    ranked.sort_unstable_by_key(|&(site, it)| (Reverse((it.mispredicted.0, it.samples)), site));

    let rate = |Rate(part, whole)| (whole > 0).then(|| 100.0 * part as f64 / whole as f64);
    let values = ranked.iter().map(|(_, totals)| rate(totals.taken)).collect();
    let mut text = vec![
        TextColumn::Key("mispredicted"),
        TextColumn::Key("samples"),
        TextColumn::Titled("miss rate", "miss_rate"),
        TextColumn::Derived { title: "taken", values, decimals: 1, unit: "%" }.lesser(),
    ];
    text.extend(Site::text("branch"));
    let note = ranked.is_empty().then(|| needs::branches(recording));

    let rows = ranked.into_iter().map(|(site, Totals { samples, taken, mispredicted })| {
        let miss_rate = (mispredicted.1 > 0).then_some(Cell::Ratio(mispredicted.0, mispredicted.1));
        let counts = [samples.into(), mispredicted.count(), miss_rate.into(), taken.count()];
        site.cells(recording).into_iter().chain(counts).collect()
    });
    let keys = [&site::KEYS[..], &["samples", "mispredicted", "miss_rate", "taken"]].concat();
    Ranking::new(&keys, rows, gaps).with_text(text).with_note(note)
}
