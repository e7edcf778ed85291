//! The view of members.

use hwtrace::Row;

use super::field::Field;
use super::finder::{FieldFinder, FieldId};
use crate::cache::Cache;
use crate::count::{Tally, fold_with_spe};
use crate::events::Event;
use crate::places::Accumulator;
use crate::profile::group::{Groups, data_address};
use crate::profile::totals::{SpeCost, SpeTotals, Totals};
use crate::profile::{Profile, Profiler};

/// One thread's totals.
struct Counter<'r> {
    finder: FieldFinder<'r>,
    totals: Cache<(Event, Option<FieldId>), Totals>,
    /// The latest runs of SPE records: their event, and their totals by field.
    spe_event: Event,
    spe: Vec<(Option<FieldId>, SpeTotals)>,
}

impl Counter<'_> {
    fn count_pending_spe(&mut self) {
        for (field, totals) in self.spe.drain(..) {
            let totals = Totals::from(totals);
            if totals.samples() > 0 {
                *self.totals.or_default((self.spe_event, field)) += totals;
            }
        }
    }
}

impl<'r> Profiler<'r> {
    /// Members of types, by the loads and stores that touched them, as a [`FieldFinder`] names them.
    ///
    /// The row with no key has all the accesses that cannot be named.
    pub fn fields(&self) -> Profile<'r, Option<Field>> {
        let (recording, tally) = (self.query.recording(), Tally::new());
        let finder = FieldFinder::new(recording);
        let (_, gaps) = fold_with_spe(
            &self.query,
            || Counter {
                finder: finder.clone(),
                totals: Cache::new(),
                spe_event: Event::UNKNOWN,
                spe: Vec::new(),
            },
            |counter, run| {
                let first = run.first();
                counter.spe_event = Event::of(&Row::Spe(first), recording);
                for record in run.records() {
                    let op = first.with_record(record);
                    let Some(address) = op.data_address() else { continue };
                    let field = counter.finder.id_at(op.ip(), address, true);
                    let index = field.map_or(0, |field| field.index() + 1);
                    if index >= counter.spe.len() {
                        counter.spe.resize(index + 1, Default::default());
                    }
                    let (known, some) = &mut counter.spe[index];
                    *known = field;
                    *some += SpeCost::of(&record);
                    if some.is_full() {
                        *counter.totals.or_default((counter.spe_event, field)) +=
                            std::mem::take(some).into();
                    }
                }
            },
            |counter, row| {
                if data_address(row).is_some() {
                    let key = (Event::of(row, recording), counter.finder.id(row));
                    counter.totals.or_default(key).add_row(row);
                }
            },
            |mut counter| {
                counter.count_pending_spe();
                tally.add(&Vec::from_iter(counter.totals.iter()), |key| key);
            },
        );
        let name = |((event, id), totals): ((_, Option<_>), _)| {
            ((event, id.map(|id| finder.named(id))), totals)
        };
        self.rank(Groups { rows: tally.finish().into_iter().map(name).collect(), gaps })
    }
}
