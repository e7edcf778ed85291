//! Merges the buffers, the samples and the gaps by time.

use std::iter::FusedIterator;
use std::ops::ControlFlow;

use crate::batch::Walk;
use crate::row::Source;
use crate::samples::SortedSamples;
use crate::tournament::Tournament;
use crate::trace::SpeRows;
use crate::trace::pt::{CodeCache, PtRows, Told};
use crate::{Batch, Gap, Query, Row};

/// How many rows all lanes together may hold decoded. It keeps them in the processor's cache.
const ROW_BUDGET: usize = 2048;
const MAX_LOOKAHEAD: usize = 32;

/// A recording's rows in time order, from [`Recording::rows`](crate::Recording::rows).
#[derive(Debug)]
pub struct Rows<'r> {
    query: Query<'r>,
    lanes: Vec<Lane<'r>>,
    order: Tournament,
    /// One for all lanes, since all CPUs run much the same code.
    code: CodeCache,
}

#[derive(Debug)]
enum Input<'r> {
    Spe(Box<SpeRows<'r>>),
    /// With a walk, its hops are the lane's next rows.
    Pt(Box<PtRows<'r>>, Option<Walk>),
    Samples(SortedSamples<'r>),
    Gaps(std::vec::IntoIter<Gap>),
}

/// One input, with a few rows decoded ahead, since decoding is faster in a run.
#[derive(Debug)]
struct Lane<'r> {
    input: Input<'r>,
    ahead: Lookahead,
    next: usize,
}

#[derive(Debug)]
struct Lookahead {
    rows: Vec<Row>,
    keys: Vec<u64>,
    limit: usize,
    /// The greatest key so far, whether or not its row was kept.
    key: u64,
}

impl<'r> Rows<'r> {
    pub(crate) fn new(query: Query<'r>) -> Self {
        let (recording, data, buffers) =
            (query.recording(), query.recording().data(), query.spe_buffers());
        let trace = buffers.iter().map(|buffer| {
            Input::Spe(Box::new(SpeRows::new(recording, buffer, query.spe_slices(buffer))))
        });
        let samples = Input::Samples(SortedSamples::new(data, &recording.side_band));
        let pt = query.pt_buffers().map(|it| Input::Pt(Box::new(PtRows::new(recording, it)), None));
        let inputs = trace.chain(pt).chain([samples, Input::Gaps(query.loose_gaps().into_iter())]);
        let limit = (ROW_BUDGET / recording.buffers().len().max(1)).clamp(1, MAX_LOOKAHEAD);
        let mut lanes: Vec<_> = inputs
            .map(|input| Lane {
                input,
                ahead: Lookahead { rows: Vec::new(), keys: Vec::new(), limit, key: 0 },
                next: 0,
            })
            .collect();
        let mut code = CodeCache::new(1);
        lanes.retain_mut(|lane| lane.peek(&query, &mut code).is_some());
        let mut order = Tournament::new(lanes.len());
        for (index, lane) in lanes.iter_mut().enumerate() {
            order.set(index, lane.peek(&query, &mut code));
        }
        Self { query, lanes, order, code }
    }

    /// Puts the next rows in place of the batch's, and says how many. That is `limit` until the end.
    ///
    /// It copies much less than [`next`](Iterator::next) does.
    pub fn fill(&mut self, batch: &mut Batch, limit: usize) -> usize {
        batch.clear();
        let mut room = limit;
        while let Some(index) = self.order.winner().filter(|_| room > 0) {
            let lane = &self.lanes[index];
            let taken = match (lane.ahead.rows.get(lane.next), &lane.input) {
                (Some(row), _) => {
                    // `push` would copy it twice.
                    batch.rows.extend_from_slice(std::slice::from_ref(row));
                    1
                }
                // All hops have one key, so they go on winning.
                (None, Input::Pt(rows, Some(walk))) => {
                    let hops = &rows.hops()[lane.next..];
                    batch.push_walk(*walk, &hops[..hops.len().min(room)]);
                    hops.len().min(room)
                }
                (None, _) => break,
            };
            room -= taken;
            self.pass(index, taken);
        }
        limit - room
    }

    #[inline(always)]
    fn pass(&mut self, index: usize, rows: usize) {
        let lane = &mut self.lanes[index];
        lane.next += rows;
        self.order.set(index, lane.peek(&self.query, &mut self.code));
    }
}

impl Iterator for Rows<'_> {
    type Item = Row;

    #[inline]
    fn next(&mut self) -> Option<Row> {
        let index = self.order.winner()?;
        let lane = &self.lanes[index];
        let row = match &lane.input {
            Input::Pt(rows, Some(walk)) => Row::Branch(walk.branch(&rows.hops()[lane.next])),
            _ => lane.ahead.rows[lane.next],
        };
        self.pass(index, 1);
        Some(row)
    }
}

impl FusedIterator for Rows<'_> {}

impl Lane<'_> {
    /// The key of the next row.
    #[inline(always)]
    fn peek(&mut self, query: &Query<'_>, code: &mut CodeCache) -> Option<u64> {
        match (self.ahead.keys.get(self.next), &self.input) {
            (Some(&key), _) => Some(key),
            (_, Input::Pt(rows, Some(_))) if self.next < rows.hops().len() => Some(self.ahead.key),
            _ => self.refill(query, code),
        }
    }

    #[inline(never)]
    fn refill(&mut self, query: &Query<'_>, code: &mut CodeCache) -> Option<u64> {
        query.note_time(self.ahead.key);
        self.ahead.rows.clear();
        self.ahead.keys.clear();
        self.next = 0;
        let ahead = &mut self.ahead;
        match &mut self.input {
            Input::Spe(rows) => {
                _ = rows.feed(
                    #[inline(always)]
                    |row| ahead.accept(row, 0, query),
                )
            }
            Input::Pt(rows, walk) => {
                *walk = ahead.accept_flow(rows, query, code);
                if walk.is_some() {
                    return Some(ahead.key);
                }
            }
            Input::Samples(rows) => _ = rows.feed(|row| ahead.accept(row, 0, query)),
            Input::Gaps(gaps) => {
                _ = gaps.map(Row::Gap).feed(|row| ahead.accept(row, u64::MAX, query))
            }
        }
        ahead.keys.first().copied()
    }
}

impl Lookahead {
    /// Breaks when full. A row with no key of its own takes `untimed`.
    #[inline(always)]
    fn accept(&mut self, row: &Row, untimed: u64, query: &Query<'_>) -> ControlFlow<()> {
        self.key = key_of(row).unwrap_or(untimed).max(self.key);
        // Filtering the row where it has landed lets it be built there.
        self.rows.push(*row);
        if self.rows.pop_if(|row| !query.keeps(row)).is_none() {
            self.keys.push(self.key);
        }
        if self.rows.len() < self.limit {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    }

    /// Takes in one row, or else gives one walk.
    fn accept_flow(
        &mut self,
        rows: &mut PtRows<'_>,
        query: &Query<'_>,
        code: &mut CodeCache,
    ) -> Option<Walk> {
        while self.rows.is_empty() {
            match rows.next(code)? {
                Told::Row(row) => _ = self.accept(&row, 0, query),
                Told::Walk(walk) => {
                    let row = |hop: &_| Row::Branch(walk.branch(hop));
                    self.key = key_of(&row(&rows.hops()[0])).unwrap_or(0).max(self.key);
                    if query.is_filtered() {
                        rows.retain_hops(|hop| query.keeps(&row(hop)));
                    }
                    if !rows.hops().is_empty() {
                        return Some(walk);
                    }
                }
            }
        }
        None
    }
}

#[inline(always)]
fn key_of(row: &Row) -> Option<u64> {
    match (row.time(), row) {
        (Some(time), _) => Some(time.0),
        // Buffers whose counter cannot become a time still share that counter.
        (None, Row::Spe(op)) => op.record().counter().map(|counter| counter.0),
        (None, Row::Branch(branch)) => branch.counter().map(|counter| counter.0),
        (None, _) => None,
    }
}
