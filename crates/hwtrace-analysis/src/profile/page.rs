//! Pages of data. There may be as many as rows, so their table spills.

use std::sync::atomic::{AtomicUsize, Ordering};

use hwtrace::{Address, Pid, Query, Row};

use super::group::data_address;
use super::ranked::{Profile, Weighting};
use super::totals::{SpeCost, SpeTotals, Totals};
use crate::cache::Cache;
use crate::count::fold;
use crate::events::Event;
use crate::places::Accumulator;
use crate::spill::{Sorter, Spill};
use crate::weight::Weight;

const WORDS: usize = Totals::WORDS;
/// How many pages each thread adds SPE records to, in 4 MB, before it passes them to its sorter.
const RECENT_PAGES: usize = 1 << 17;

/// A page of virtual memory, as a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Page {
    /// Its first address.
    pub address: u64,
    /// Its process. The kernel's pages are common to all.
    pub pid: Option<Pid>,
}

impl Page {
    /// The size of every page, in bytes. A recording does not say what the machine's was.
    pub const SIZE: u64 = 4096;
}

/// The page, and then the process and the event in one word.
type Key = [u64; 2];

/// The same, as it is counted.
type UnpackedKey = (u64, u32, Event);

/// One thread's pages, and the totals of their events.
struct Table<'s> {
    events: Cache<Event, Totals>,
    sorter: Sorter<'s, 2, WORDS>,
}

impl Table<'_> {
    #[inline(never)]
    fn add(&mut self, (address, pid, event): UnpackedKey, totals: Totals) {
        *self.events.or_default(event) += totals;
        self.sorter.add([address, u64::from(pid) << 32 | event.bits()], totals.to_words());
    }

    #[cold]
    fn drain(&mut self, recent: &mut Cache<UnpackedKey, SpeTotals>) {
        for (key, totals) in recent.iter() {
            self.add(key, totals.into());
        }
        recent.clear();
    }
}

pub(super) fn rank<'r>(query: &Query<'r>, weight: Weight, top: usize) -> Profile<'r, Page> {
    let (recording, spill) = (query.recording(), Spill::default());
    let (threads, gaps) = fold(
        query,
        || {
            (
                Cache::<UnpackedKey, SpeTotals>::new(),
                Table { events: Cache::new(), sorter: spill.sorter(1) },
            )
        },
        // With plain `#[inline]` on this path, `report --by page` of SPE runs 19% more instructions.
        #[inline(always)]
        |(recent, table), row| {
            let Some(address) = data_address(row) else { return };
            let pid = row.pid().filter(|_| !Address::is_kernel(address)).unwrap_or(Pid::NONE);
            let key = (address.value() & !(Page::SIZE - 1), pid.0, Event::of(row, recording));
            match row {
                Row::Spe(op) => {
                    let totals = recent.or_default(key);
                    *totals += SpeCost::of(op.record());
                    if totals.is_full() {
                        table.add(key, std::mem::take(totals).into());
                    }
                    if recent.len() == RECENT_PAGES {
                        table.drain(recent);
                    }
                }
                Row::Sample(sample) => table.add(key, Totals::of_sample(sample)),
                _ => {}
            }
        },
        |(mut recent, mut table)| {
            table.drain(&mut recent);
            (table.sorter.finish(), table.events)
        },
    );
    let (runs, events): (Vec<_>, Vec<_>) = threads.into_iter().unzip();
    let scale = Weighting::of_totals(recording, weight, events.iter().flat_map(Cache::iter));

    let (runs, count) = (runs.into_iter().flatten().collect(), AtomicUsize::new(0));
    let ranked = spill.regroup(query, (runs, 1), |pages: &[(Key, _)], ranked| {
        for &([address, owner], words) in pages {
            let event = Event::from_bits(owner as u32);
            let [weight, period] = scale.rank(event, &Totals::from_words(words));
            ranked
                .add([scale.position(event) as u64, !weight, !period, address, owner >> 32], words);
        }
        count.fetch_add(pages.len(), Ordering::Relaxed);
    });
    let whole = (scale.clone(), gaps);
    let rows =
        spill.merge(ranked).filter_map(move |([position, weight, _, address, pid], words)| {
            let key = (
                scale.event_at(position as usize)?,
                Page { address, pid: Pid(pid as u32).known() },
            );
            Some(scale.entry(key, Totals::from_words(words), !weight))
        });
    let mut profile = Profile::new(recording, whole, rows, [count.into_inner(), top]);
    profile.spill = spill;
    profile
}
