//! Counts by place in the code, so that neither new mappings nor more processes make more keys.

use std::hash::Hash;
use std::ops::AddAssign;

use hwtrace::{Address, Query, Recording, Row};

use crate::cache::Cache;
use crate::count::{MAX_KEYS, Tally, Total, fold};
use crate::events::Event;
use crate::gaps::GapTally;

const PAGE_SIZE: u64 = 4096;
/// A page has a slot for each instruction of A64.
const ALIGNMENT: u64 = 4;
const PAGE_SLOTS: usize = (PAGE_SIZE / ALIGNMENT) as usize;
const MAX_SLOTS: usize = if cfg!(test) { 4 } else { 4096 } * PAGE_SLOTS;
/// The first page's slots stay vacant, for the addresses that have none of their own.
const NO_PAGE: u32 = 0;
const VACANT: u32 = u32::MAX;
const PENDING_ROWS: usize = 256;

/// An event, and a [canonical](Recording::canonical) address.
pub(crate) type Place = (Event, Address);

/// The totals of each name, in no order, and the gaps among the rows. Many places may have one name.
pub(crate) fn count<C: Copy + Send, N: Copy + Hash + Eq + Send, T: Total + AddAssign<C>>(
    query: &Query<'_>,
    step: impl Fn(&mut PlaceCounter<'_, C, T>, &Row) + Sync,
    name: impl Fn(Place) -> N + Sync,
) -> (Vec<(N, T)>, GapTally) {
    let tally = Tally::new();
    let collect = |totals: &Cache<Place, T>| tally.add(totals, &name);
    let init = || PlaceCounter::new(query.recording(), &collect);
    let (_, gaps) = fold(query, init, step, PlaceCounter::finish);
    (tally.finish(), gaps)
}

/// Gives canonical addresses, and keeps the answer for each page.
pub(crate) struct Places<'r> {
    recording: &'r Recording<'r>,
    /// `None` for a page that is not mapped as one.
    pages: Cache<Address, Option<Address>>,
}

impl<'r> Places<'r> {
    pub(crate) fn new(recording: &'r Recording<'r>) -> Self {
        Self { recording, pages: Cache::new() }
    }

    #[inline(always)]
    pub(crate) fn of(&mut self, address: Address) -> Address {
        match self.page(page_of(address)) {
            Some(page) => page.with_value(page.value() + address.value() % PAGE_SIZE),
            None => self.recording.canonical(address, 1).unwrap_or(address),
        }
    }

    #[inline(always)]
    fn page(&mut self, page: Address) -> Option<Address> {
        self.pages.memo(page, |page| self.recording.canonical(page, PAGE_SIZE))
    }
}

#[inline(always)]
fn page_of(address: Address) -> Address {
    address.with_value(address.value() / PAGE_SIZE * PAGE_SIZE)
}

/// One thread's totals by place, which it passes on when they are many and at the end.
///
/// A hash would scatter neighbouring instructions over memory, so each page of code has an array
/// that leads to their totals.
pub(crate) struct PlaceCounter<'c, C, T> {
    /// Rows wait here, since lookups in a tight loop overlap their cache misses.
    pending: Vec<(Event, Address, C)>,
    /// The first slot of a page as it was seen, and of a canonical page.
    pages: Cache<Place, u32>,
    canonical_pages: Cache<Place, u32>,
    slots: Vec<u32>,
    places: Places<'c>,
    totals: Cache<Place, T>,
    collect: &'c (dyn Fn(&Cache<Place, T>) + Sync),
}

impl<'c, C: Copy, T: Total + AddAssign<C>> PlaceCounter<'c, C, T> {
    pub(crate) fn new(
        recording: &'c Recording<'c>,
        collect: &'c (dyn Fn(&Cache<Place, T>) + Sync),
    ) -> Self {
        Self {
            pending: Vec::with_capacity(PENDING_ROWS),
            pages: Cache::new(),
            canonical_pages: Cache::new(),
            slots: vec![VACANT; PAGE_SLOTS],
            places: Places::new(recording),
            totals: Cache::new(),
            collect,
        }
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, event: Event, ip: Address, cost: C) {
        self.pending.push((event, ip, cost));
        if self.pending.len() == PENDING_ROWS {
            self.settle();
        }
    }

    pub(crate) fn finish(mut self) {
        self.settle();
        (self.collect)(&self.totals);
    }

    #[inline(never)]
    fn settle(&mut self) {
        if self.totals.len() >= MAX_KEYS {
            (self.collect)(&self.totals);
            self.totals.clear();
            self.slots.fill(VACANT);
        }
        let (mut pending, mut slots) = (std::mem::take(&mut self.pending), [0; PENDING_ROWS]);
        for (slot, &(event, ip, _)) in slots.iter_mut().zip(&pending) {
            let page = (event, page_of(ip));
            let first = match self.pages.get(page) {
                Some(first) => first,
                None => self.add_page(page),
            };
            let is_aligned = ip.value() % ALIGNMENT == 0;
            *slot = if is_aligned {
                first + (ip.value() % PAGE_SIZE / ALIGNMENT) as u32
            } else {
                NO_PAGE
            };
        }
        for (&slot, row) in slots.iter().zip(&pending) {
            let index = match self.slots[slot as usize] {
                VACANT => self.add_place(slot as usize, row),
                index => index,
            };
            *self.totals.at_mut(index) += row.2;
        }
        pending.clear();
        self.pending = pending;
    }

    #[cold]
    #[inline(never)]
    fn add_page(&mut self, (event, page): Place) -> u32 {
        let first = self.places.page(page).and_then(|page| {
            if self.canonical_pages.get((event, page)).is_none() && self.slots.len() < MAX_SLOTS {
                self.canonical_pages.insert((event, page), self.slots.len() as u32);
                self.slots.resize(self.slots.len() + PAGE_SLOTS, VACANT);
            }
            self.canonical_pages.get((event, page))
        });
        self.pages.memo((event, page), |_| first.unwrap_or(NO_PAGE))
    }

    #[cold]
    #[inline(never)]
    fn add_place(&mut self, slot: usize, &(event, ip, _): &(Event, Address, C)) -> u32 {
        let place = (event, self.places.of(ip));
        let index =
            self.totals.find(place).unwrap_or_else(|| self.totals.insert(place, T::default()));
        if slot >= PAGE_SLOTS {
            self.slots[slot] = index;
        }
        index
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use hwtrace::{Address, Recording};
    use hwtrace_testkit::{Story, Task, op};
    use proptest::prelude::*;

    use super::{Event, count};

    proptest! {
        #[test]
        fn counting_by_place_equals_locating_each_row(
            steps in prop::collection::vec((0..4u32, 0..12u64, 1..5u64, 0..8usize, any::<u16>()), 0..99),
        ) {
            let mut story = Story::default();
            for (time, (pid, start, length, choice, offset)) in (1..).zip(steps) {
                let (task, start) = (Task::process(1 + pid), start * 0x1800);
                story.at(1000 * time).switch_in(task);
                if let Some(path) = ["/lib/a.so", "/lib/b.so", "//anon"].get(choice) {
                    story.map_range(task, path, start..start + length * 0x1000);
                }
                let ip = start + u64::from(offset) % 0x80 * 0x42;
                story.at(1000 * time + 500).spe(op::other(ip)).spe(op::other(ip / 4 * 4));
            }
            let bytes = story.finish().bytes();
            let recording = Recording::from_bytes(&bytes).unwrap();
            let name = |ip: Address| {
                let file = recording.locate(ip).map(|it| it.file().id());
                (file, recording.dso_offset(ip).unwrap_or(ip.value()))
            };
            let mut model = BTreeMap::<_, u64>::new();
            recording.rows().filter_map(|row| row.ip()).for_each(|ip| *model.entry(name(ip)).or_default() += 1);
            let (counted, _) = count::<u64, _, u64>(
                &recording.query(),
                |counter, row| counter.add(Event::of(row, &recording), row.ip().unwrap(), 1),
                |(_, ip)| name(ip),
            );
            prop_assert_eq!(BTreeMap::from_iter(counted), model);
        }
    }

    #[test]
    fn neither_processes_nor_mappings_make_more_keys() {
        let mut story = Story::default();
        for pid in 1..=50 {
            let (task, start) = (Task::process(pid), u64::from(pid) << 20);
            story.at(start).map_range(task, "/bin/app", start..start + 0x2000).switch_in(task);
            for page in 2..9 {
                let start_of_other = start + page * 0x1000;
                story.at(start_of_other).map_range(
                    task,
                    "//anon",
                    start_of_other..start_of_other + 0x1000,
                );
                story.at(start_of_other + 500).spe(op::other(start + 0x10)).spe(op::other(0x20));
            }
        }
        let bytes = story.finish().bytes();
        let recording = Recording::from_bytes(&bytes).unwrap();
        let (places, _) = count::<u64, _, u64>(
            &recording.query(),
            |counter, row| counter.add(Event::of(row, &recording), row.ip().unwrap(), 1),
            |place| place,
        );
        assert!(places.iter().map(|(_, rows)| *rows).eq([350, 350]));
    }
}
