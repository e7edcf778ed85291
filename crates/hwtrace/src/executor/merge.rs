//! Plans a merge by time, in rounds. Each decodes some pieces, and hands out windows of what earlier
//! rounds decoded. All of that may run at once; only the planning is serial.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::window::{Parts, Window};
use crate::batch::{Columns, Keeps};
use crate::source::{Piece, Source, Worker};

/// The cost of a piece, if threads and sources are few. A batch may be twice that.
const PIECE_COST: usize = 16 << 10;
const LEAST_PIECE_COST: usize = 256;
/// The cost that one round may decode, and that all sources together may hold ahead: this much for
/// each thread, within these bounds.
const THREAD_COST: usize = 16 << 10;
const LEAST_ROUND_COST: usize = 256 << 10;
const MOST_ROUND_COST: usize = 1 << 20;
/// With this many tasks for each thread, few wait long for the end of a round.
const TASKS_PER_THREAD: usize = 6;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sizes {
    pub(crate) threads: usize,
    /// The cost of a window, and of a piece if that is not left to the merge.
    pub(crate) window: usize,
    pub(crate) piece: Option<usize>,
}

pub(crate) struct Merge<'r> {
    lanes: Vec<Lane<'r>>,
    pub(crate) parts: Parts<'r>,
    /// Columns that have been used, and still have their memory.
    spare: Vec<Columns<'r>>,
    threads: usize,
    window: usize,
    piece: usize,
    /// The most tasks in a round, and the cost beyond which only those that block it are run.
    tasks: usize,
    budget: usize,
}

/// One source, as far as it has yet to reach the parts.
struct Lane<'r> {
    source: Option<Box<dyn Source<'r> + 'r>>,
    slots: VecDeque<Slot<'r>>,
    /// No row to come has a lesser key.
    key: u64,
}

/// A piece, until it is used up, and its batches, until the pieces before it are.
struct Slot<'r> {
    piece: Option<Box<dyn Piece<'r> + 'r>>,
    batches: Vec<Columns<'r>>,
    /// A guess at the next row's key.
    key: u64,
}

/// The decoding of one batch.
pub(crate) struct Task<'r> {
    lane: usize,
    slot: usize,
    piece: Option<Box<dyn Piece<'r> + 'r>>,
    columns: Columns<'r>,
    limit: usize,
}

impl Task<'_> {
    pub(crate) fn run(&mut self, worker: &mut Worker<'_>, keeps: Option<Keeps<'_>>) {
        self.columns.clear();
        self.piece.take_if(|piece| !piece.decode(&mut self.columns, self.limit, worker));
        keeps.inspect(|&keeps| self.columns.retain(keeps));
    }
}

pub(crate) struct Round<'r> {
    pub(crate) windows: Vec<Window>,
    pub(crate) tasks: Vec<Task<'r>>,
}

impl<'r> Merge<'r> {
    pub(crate) fn new(sources: Vec<Box<dyn Source<'r> + 'r>>, sizes: Sizes) -> Self {
        let Sizes { threads, window, piece } = sizes;
        let least_tasks = if threads == 1 { 1 } else { TASKS_PER_THREAD * threads };
        let most = threads.saturating_mul(THREAD_COST).clamp(LEAST_ROUND_COST, MOST_ROUND_COST);
        let fair = (most / least_tasks.max(sources.len())).clamp(LEAST_PIECE_COST, PIECE_COST);
        let piece = piece.unwrap_or(fair).max(1);
        // Finding a window's rows takes a search in each part.
        let window = window.max(sizes.piece.map_or(32 * sources.len(), |_| 1));
        let round = (2 * threads).saturating_mul(window).min(most.max(window));
        let tasks = if threads == 1 { 1 } else { least_tasks.max(round / piece) };
        let budget = (2 * sources.len() + 4 * tasks).saturating_mul(piece).saturating_add(window);
        let lane = |source| Lane { source: Some(source), slots: VecDeque::new(), key: 0 };
        let lanes = sources.into_iter().map(lane).collect();
        Self {
            lanes,
            parts: Parts::default(),
            spare: Vec::new(),
            threads,
            window,
            piece,
            tasks,
            budget,
        }
    }

    /// Whether a window is more work than a task.
    pub(crate) fn has_large_windows(&self) -> bool {
        self.window > self.piece
    }

    /// The next round, unless all is done.
    pub(crate) fn plan(&mut self) -> Option<Round<'r>> {
        let open = self.lanes.iter_mut().enumerate();
        let heads = open.filter_map(|(index, lane)| {
            lane.slot(0, self.piece).is_some().then_some(Reverse((lane.key, index, 0)))
        });
        let mut queue = BinaryHeap::from_iter(heads);
        let horizon = queue.peek().map(|&Reverse((key, lane, _))| (key, lane));
        let mut windows = self.parts.windows(self.window, horizon);

        let waiting = self.lanes.iter().flat_map(|lane| &lane.slots).flat_map(|slot| &slot.batches);
        let mut held: usize = waiting.chain(&self.parts.columns).map(Columns::cost).sum();
        // Where a thread gets only one or two windows, the others should not stand by.
        if self.has_large_windows() && horizon.is_some() && held < self.budget {
            windows.truncate(windows.len() - windows.len() % self.threads);
        }
        let mut tasks = Vec::new();
        // The first task is always the one that holds back the horizon.
        while (tasks.is_empty()
            || self.threads > 1 && tasks.len() < self.tasks && held < self.budget)
            && let Some(Reverse((key, lane, slot))) = queue.pop()
        {
            if let piece @ Some(_) = self.lanes[lane].slots[slot].piece.take() {
                let (columns, limit) =
                    (self.spare.pop().unwrap_or_default(), self.piece.saturating_mul(2));
                tasks.push(Task { lane, slot, piece, columns, limit });
                held = held.saturating_add(self.piece);
            }
            if self.threads > 1
                && let Some(next) = self.lanes[lane].slot(slot + 1, self.piece)
            {
                queue.push(Reverse((key.max(next.key), lane, slot + 1)));
            }
        }
        (!windows.is_empty() || !tasks.is_empty()).then_some(Round { windows, tasks })
    }

    /// Takes in what a round decoded, and lets go of what its windows used.
    pub(crate) fn finish(&mut self, Round { windows, tasks }: Round<'r>) {
        let ends = Vec::from_iter((0..self.parts.columns.len()).map(|part| match windows.last() {
            Some(window) => self.parts.rank(part, window.last),
            None => self.parts.places[part].1,
        }));
        let mut lanes = Vec::from_iter(tasks.iter().map(|task| task.lane));
        for Task { lane, slot, piece, columns, .. } in tasks {
            let slot = &mut self.lanes[lane].slots[slot];
            (slot.piece, slot.key) = (piece, slot.key.max(columns.last_key));
            slot.batches.push(columns);
        }
        let Parts { columns, places } = &mut self.parts;
        places.iter_mut().zip(ends).for_each(|(place, end)| place.1 = end);
        lanes.sort_unstable();
        lanes.dedup();
        for index in lanes {
            let at = places.partition_point(|place| place.0 <= index);
            let ready = self.lanes[index].take_ready();
            places.splice(at..at, ready.iter().map(|_| (index, 0)));
            columns.splice(at..at, ready);
        }
        let mut starts = std::mem::take(places).into_iter();
        self.spare.extend(columns.extract_if(.., |part| {
            let place = starts.next().filter(|place| (place.1 as usize) < part.keys.len());
            places.extend(place);
            place.is_none()
        }));
    }
}

impl<'r> Lane<'r> {
    /// One of the slots, which is cut if it is the next.
    fn slot(&mut self, index: usize, cost: usize) -> Option<&Slot<'r>> {
        if index == self.slots.len() {
            let Some(piece) = self.source.as_mut()?.cut(cost) else {
                self.source = None;
                return None;
            };
            let key = piece.first_key();
            self.slots.push_back(Slot { piece: Some(piece), batches: Vec::new(), key });
        }
        self.slots.get(index)
    }

    /// The batches that no undecoded row comes before, with their keys made to rise throughout.
    fn take_ready(&mut self) -> Vec<Columns<'r>> {
        let mut ready = Vec::new();
        while let Some(slot) = self.slots.front_mut() {
            ready.append(&mut slot.batches);
            if slot.piece.is_some() {
                break;
            }
            self.slots.pop_front();
        }
        for batch in &mut ready {
            batch
                .keys
                .iter_mut()
                .take_while(|key| **key < self.key)
                .for_each(|key| *key = self.key);
            self.key = self.key.max(batch.last_key);
        }
        ready
    }
}
