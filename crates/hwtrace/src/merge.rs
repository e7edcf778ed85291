//! Merges the buffers, the samples and the gaps by time.

use std::convert::Infallible;
use std::iter::FusedIterator;
use std::ops::ControlFlow;

use crate::row::Source;
use crate::samples::SortedSamples;
use crate::tournament::Tournament;
use crate::trace::SpeRows;
use crate::trace::pt::{CodeCache, PtRows};
use crate::{Gap, Query, Row};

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
    Pt(Box<PtRows<'r>>),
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
        let pt = query.pt_buffers().map(|it| Input::Pt(Box::new(PtRows::new(recording, it))));
        let inputs = trace.chain(pt).chain([samples, Input::Gaps(query.loose_gaps().into_iter())]);
        let limit = (ROW_BUDGET / recording.buffers().len().max(1)).clamp(1, MAX_LOOKAHEAD);
        let mut lanes: Vec<_> = inputs
            .map(|input| Lane {
                input,
                ahead: Lookahead { rows: Vec::new(), keys: Vec::new(), limit, key: 0 },
                next: 0,
            })
            .collect();
        let (mut order, mut code) = (Tournament::new(lanes.len()), CodeCache::new(1));
        for (index, lane) in lanes.iter_mut().enumerate() {
            order.set(index, lane.peek(&query, &mut code));
        }
        Self { query, lanes, order, code }
    }

    /// Appends up to `limit` rows to `rows`. It copies less than [`next`](Iterator::next) does.
    pub fn fill(&mut self, rows: &mut Vec<Row>, limit: usize) {
        let end = rows.len().saturating_add(limit);
        while let Some(index) = self.order.winner().filter(|_| rows.len() < end) {
            let lane = &mut self.lanes[index];
            let (keys, ready) = (&lane.ahead.keys[lane.next..], &lane.ahead.rows[lane.next..]);
            // Rows with one key go on winning, and PT has them by the hundred.
            let run = match keys {
                [key, next, ..] if key == next => {
                    keys.partition_point(|it| it == key).min(end - rows.len())
                }
                _ => 1,
            };
            match ready[..run] {
                [row] => rows.push(row),
                ref run => rows.extend_from_slice(run),
            }
            self.pass(index, run);
        }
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
        let row = self.lanes[index].ahead.rows[self.lanes[index].next];
        self.pass(index, 1);
        Some(row)
    }
}

impl FusedIterator for Rows<'_> {}

impl Lane<'_> {
    /// The key of the next row.
    #[inline]
    fn peek(&mut self, query: &Query<'_>, code: &mut CodeCache) -> Option<u64> {
        if self.next == self.ahead.rows.len() {
            self.refill(query, code);
        }
        self.ahead.keys.get(self.next).copied()
    }

    #[inline(never)]
    fn refill(&mut self, query: &Query<'_>, code: &mut CodeCache) {
        query.note_time(self.ahead.key);
        self.ahead.rows.clear();
        self.ahead.keys.clear();
        self.next = 0;
        let ahead = &mut self.ahead;
        _ = match &mut self.input {
            Input::Spe(rows) => rows.feed(
                #[inline(always)]
                |row| ahead.accept(row, 0, query),
            ),
            // Another lane may clear the cache, so a walk is made into rows all at once.
            Input::Pt(rows) => loop {
                let more = rows.advance(
                    code,
                    #[inline(always)]
                    |row| {
                        _ = ahead.accept(row, 0, query);
                        ControlFlow::<Infallible>::Continue(())
                    },
                );
                if more == ControlFlow::Continue(false) || ahead.rows.len() >= ahead.limit {
                    break ControlFlow::Break(());
                }
            },
            Input::Samples(rows) => rows.feed(|row| ahead.accept(row, 0, query)),
            Input::Gaps(gaps) => gaps.map(Row::Gap).feed(|row| ahead.accept(row, u64::MAX, query)),
        };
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
