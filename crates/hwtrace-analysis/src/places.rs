//! Counts by place in the code, so that neither new mappings nor more processes make more keys.

use std::ops::AddAssign;

use hwtrace::spe::{CodeAddress, Record};
use hwtrace::{Address, Recording, Row, SpeRow};

use crate::cache::Cache;
use crate::count::{Collect, MAX_KEYS, send_in_chunks};
use crate::events::Event;

const PAGE_SIZE: u64 = 4096;
/// A page has a slot for each instruction of A64.
const ALIGNMENT: u64 = 4;
const PAGE_SLOTS: usize = (PAGE_SIZE / ALIGNMENT) as usize;
const MAX_SLOTS: usize = if cfg!(test) { 4 } else { 4096 } * PAGE_SLOTS;
/// The first page's slots stay vacant, for the addresses that have none of their own.
const NO_PAGE: u32 = 0;
const VACANT: u32 = u32::MAX;
const PENDING_ROWS: usize = 256;
const RECENT_PAGE_BITS: u32 = 12;

/// An event, and a [canonical](Recording::canonical) address.
pub(crate) type Place = (Event, Address);

/// The totals of one place, to which each row adds a `C`.
///
/// Most of the time of counting goes on cache misses, so it pays to keep them in a few narrow fields.
pub(crate) trait Accumulator<C>: Copy + Default + AddAssign<C> {
    /// Whether one more row might overflow it. It is then passed on, and starts again.
    #[inline]
    fn is_full(&self) -> bool {
        false
    }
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

    // With plain `#[inline]` on this path, `report` of SPE runs 11% more instructions.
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

#[inline]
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
    /// Rows that are known by their slot, and then by the index of their totals.
    found: Box<[(u32, C); PENDING_ROWS]>,
    /// Their addresses, in case a slot is vacant.
    seen: Box<[Option<(Event, Address)>; PENDING_ROWS]>,
    /// The first slot of some pages as they were seen, by their hash, and of each canonical page.
    recent_pages: Box<[([u64; 2], u32); 1 << RECENT_PAGE_BITS]>,
    pages: Cache<Place, u32>,
    slots: Vec<u32>,
    places: Places<'c>,
    /// The totals lie apart from their keys, so that more of them stay in the caches.
    keys: Vec<Place>,
    totals: Vec<T>,
    full: Vec<(Place, T)>,
    /// The index of each place that has no slot.
    others: Cache<Place, u32>,
    collect: Collect<'c, Place, T>,
}

impl<'c, C: Copy + Default, T: Accumulator<C>> PlaceCounter<'c, C, T> {
    pub(crate) fn new(recording: &'c Recording<'c>, collect: Collect<'c, Place, T>) -> Self {
        Self {
            pending: Vec::with_capacity(PENDING_ROWS),
            found: Box::new([Default::default(); PENDING_ROWS]),
            seen: Box::new([None; PENDING_ROWS]),
            recent_pages: Box::new([Default::default(); 1 << RECENT_PAGE_BITS]),
            pages: Cache::new(),
            slots: vec![VACANT; PAGE_SLOTS],
            places: Places::new(recording),
            keys: Vec::new(),
            others: Cache::new(),
            totals: Vec::new(),
            full: Vec::new(),
            collect,
        }
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, event: Event, ip: Address, cost: C) {
        self.pending.push((event, ip, cost));
        if self.pending.len() == PENDING_ROWS {
            self.count_pending();
        }
    }

    pub(crate) fn finish(mut self) {
        self.count_pending();
        self.flush();
    }

    fn flush(&mut self) {
        // Neighbours are named faster, and often alike.
        let mut order = Vec::from_iter(self.keys.iter().map(|(_, ip)| ip.value()).zip(0..));
        order.sort_unstable_by_key(|&(value, _)| value);
        send_in_chunks(
            order.iter().map(|&(_, at): &(_, usize)| (self.keys[at], self.totals[at])),
            self.collect,
        );
        (self.collect)(&self.full);
        self.full.clear();
        self.keys.clear();
        self.totals.clear();
        self.others.clear();
    }

    #[inline(never)]
    fn count_pending(&mut self) {
        let mut pending = std::mem::take(&mut self.pending);
        self.extend(pending.drain(..));
        self.pending = pending;
    }

    /// Adds the records of a run, of which `first` is a row. Each must have a PC.
    #[inline(always)]
    pub(crate) fn add_spe(
        &mut self,
        first: &SpeRow,
        records: impl ExactSizeIterator<Item = Record>,
        mut cost: impl FnMut(&Record) -> C,
    ) -> Option<()> {
        let event = Event::of(&Row::Spe(*first), self.places.recording);
        let at = |el| first.with_record(Record::default().with_pc(CodeAddress::new(0, el))).ip();
        let by_level = [at(0)?, at(1)?, at(2)?, at(3)?];
        self.extend(records.map(
            #[inline(always)]
            |record| {
                let pc = record.zero_filled().pc().unwrap_or(CodeAddress::from_bits(0));
                (event, by_level[usize::from(pc.el())].with_value(pc.address()), cost(&record))
            },
        ));
        Some(())
    }

    #[inline(always)]
    fn extend(&mut self, mut rows: impl ExactSizeIterator<Item = (Event, Address, C)>) {
        if self.totals.len() >= MAX_KEYS {
            self.flush();
            self.slots.fill(VACANT);
        }
        while let count @ 1.. = rows.len().min(PENDING_ROWS) {
            for at in 0..count {
                let Some((event, ip, cost)) = rows.next() else { break };
                (self.found[at], self.seen[at]) = ((self.slot(event, ip), cost), Some((event, ip)));
            }
            for at in 0..count {
                let slot = self.found[at].0 as usize;
                self.found[at].0 = match self.slots[slot] {
                    VACANT => self.seen[at].map_or(0, |it| self.add_place(slot, it)),
                    index => index,
                };
            }
            let totals = &mut self.totals[..];
            for &(index, cost) in &self.found[..count] {
                let total = &mut totals[index as usize];
                *total += cost;
                if total.is_full() {
                    Self::evict_full(
                        &mut self.full,
                        (self.keys[index as usize], total),
                        self.collect,
                    );
                }
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn evict_full(
        full: &mut Vec<(Place, T)>,
        (place, total): (Place, &mut T),
        to: Collect<'_, Place, T>,
    ) {
        full.push((place, std::mem::take(total)));
        if full.len() == PENDING_ROWS {
            to(full);
            full.clear();
        }
    }

    #[inline(always)]
    fn slot(&mut self, event: Event, ip: Address) -> u32 {
        let [value, space] = ip.to_bits();
        // An address that is not aligned has a page of its own here, with no slots.
        let page = [value & !(PAGE_SIZE - ALIGNMENT), event.bits() << 32 | space];
        let hash = page[0].wrapping_add(space << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let at = (hash >> (u64::BITS - RECENT_PAGE_BITS)) as usize;
        if self.recent_pages[at].0[0] != page[0] || self.recent_pages[at].0[1] != page[1] {
            self.recent_pages[at] = (page, self.first_slot(event, ip));
        }
        self.recent_pages[at].1 + (value % PAGE_SIZE / ALIGNMENT) as u32
    }

    #[cold]
    #[inline(never)]
    fn first_slot(&mut self, event: Event, ip: Address) -> u32 {
        if !ip.value().is_multiple_of(ALIGNMENT) {
            return NO_PAGE;
        }
        let Some(page) = self.places.page(page_of(ip)) else { return NO_PAGE };
        if self.pages.get((event, page)).is_none() && self.slots.len() < MAX_SLOTS {
            self.pages.insert((event, page), self.slots.len() as u32);
            self.slots.resize(self.slots.len() + PAGE_SLOTS, VACANT);
        }
        self.pages.get((event, page)).unwrap_or(NO_PAGE)
    }

    #[cold]
    #[inline(never)]
    fn add_place(&mut self, slot: usize, (event, ip): (Event, Address)) -> u32 {
        let place = (event, self.places.of(ip));
        let index = self.keys.len() as u32;
        if slot >= PAGE_SLOTS {
            self.slots[slot] = index;
        } else if let Some(index) = self.others.get(place) {
            return index;
        } else {
            self.others.insert(place, index);
        }
        self.keys.push(place);
        self.totals.push(T::default());
        index
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use hwtrace::{Address, Recording};
    use hwtrace_testkit::{Story, Task, op};
    use proptest::prelude::*;

    use super::{Event, Place, PlaceCounter};
    use crate::count::{Tally, fold, fold_with_spe};
    use crate::profile::group::Key;

    impl super::Accumulator<u64> for u64 {
        fn is_full(&self) -> bool {
            *self == 3
        }
    }

    /// The rows under each name, added one at a time.
    fn count<N: Key>(recording: &Recording<'_>, name: impl Fn(Place) -> N + Sync) -> Vec<(N, u64)> {
        let tally = Tally::new();
        let collect = |totals: &[(Place, u64)]| tally.add(totals, &name);
        fold(
            &recording.query(),
            || PlaceCounter::new(recording, &collect),
            |counter, row| counter.add(Event::of(row, recording), row.ip().unwrap(), 1u64),
            PlaceCounter::finish,
        );
        tally.finish()
    }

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
            let counted = count(&recording, |(_, ip)| name(ip));
            prop_assert_eq!(&BTreeMap::from_iter(counted), &model);

            let tally = Tally::new();
            let collect = |totals: &[(Place, u64)]| tally.add(totals, |(_, ip)| name(ip));
            fold_with_spe(
                &recording.query(),
                || PlaceCounter::new(&recording, &collect),
                |counter, run| _ = counter.add_spe(&run.first(), run.records(), |_| 1u64),
                |counter, row| counter.add(Event::of(row, &recording), row.ip().unwrap(), 1),
                PlaceCounter::finish,
            );
            prop_assert_eq!(BTreeMap::from_iter(tally.finish()), model);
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
        let places = count(&recording, |place| place);
        assert!(places.iter().map(|(_, rows)| *rows).eq([350, 350]));
    }
}
