//! Merges the buffers, the samples and the gaps by time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::iter::FusedIterator;

use crate::samples::SortedSamples;
use crate::trace::SpeRows;
use crate::{Gap, Query, Row};

/// How many rows all lanes together may hold decoded. It keeps them in the processor's cache.
const ROW_BUDGET: usize = 2048;
const MAX_LOOKAHEAD: usize = 64;

/// A recording's rows in time order, from [`Recording::rows`](crate::Recording::rows).
#[derive(Debug)]
pub struct Rows<'r> {
    query: Query<'r>,
    lanes: Vec<Lane<'r>>,
    /// The key of each lane's next row, and the lane's index.
    order: BinaryHeap<Reverse<(u64, usize)>>,
    lookahead: usize,
}

#[derive(Debug)]
enum Source<'r> {
    Spe(Box<SpeRows<'r>>),
    Samples(SortedSamples<'r>),
    Gaps(std::vec::IntoIter<Gap>),
}

/// One source, with a few rows decoded ahead, since decoding is faster in a run.
#[derive(Debug)]
struct Lane<'r> {
    source: Source<'r>,
    ready: Vec<(u64, Row)>,
    next: usize,
    /// The greatest key so far, whether or not its row was kept.
    key: u64,
}

impl<'r> Rows<'r> {
    pub(crate) fn new(query: Query<'r>) -> Self {
        let (recording, data) = (query.recording(), query.recording().data());
        let trace = query.spe_buffers().iter().map(|buffer| {
            Source::Spe(Box::new(SpeRows::new(recording, buffer, &buffer.pieces(data).slices)))
        });
        let samples = Source::Samples(SortedSamples::new(data, &recording.side_band));
        let sources = trace.chain([samples, Source::Gaps(query.loose_gaps().into_iter())]);
        let mut lanes: Vec<_> =
            sources.map(|source| Lane { source, ready: Vec::new(), next: 0, key: 0 }).collect();
        let lookahead = (ROW_BUDGET / lanes.len()).clamp(1, MAX_LOOKAHEAD);
        let first_keys = lanes.iter_mut().map(|lane| lane.peek(&query, lookahead));
        let order = first_keys
            .enumerate()
            .filter_map(|(index, key)| Some(Reverse((key?, index))))
            .collect();
        Self { query, lanes, order, lookahead }
    }
}

impl Iterator for Rows<'_> {
    type Item = Row;

    #[inline]
    fn next(&mut self) -> Option<Row> {
        let mut earliest = self.order.peek_mut()?;
        let lane = &mut self.lanes[earliest.0.1];
        let row = lane.ready[lane.next].1;
        lane.next += 1;
        match lane.peek(&self.query, self.lookahead) {
            Some(key) => earliest.0.0 = key,
            None => _ = PeekMut::pop(earliest),
        }
        Some(row)
    }
}

impl FusedIterator for Rows<'_> {}

impl Lane<'_> {
    /// The key of the next row.
    #[inline]
    fn peek(&mut self, query: &Query<'_>, lookahead: usize) -> Option<u64> {
        if self.next == self.ready.len() {
            self.refill(query, lookahead);
        }
        self.ready.get(self.next).map(|&(key, _)| key)
    }

    #[inline(never)]
    fn refill(&mut self, query: &Query<'_>, lookahead: usize) {
        self.ready.clear();
        self.next = 0;
        let mut accept = |row: Row, untimed: u64| {
            // Buffers whose counter cannot become a time still share that counter.
            let counter = match &row {
                Row::Spe(op) => op.record().counter().map(|counter| counter.0),
                _ => None,
            };
            self.key = self.key.max(row.time().map(|time| time.0).or(counter).unwrap_or(untimed));
            if query.keeps(&row) {
                self.ready.push((self.key, row));
            }
            self.ready.len() == lookahead
        };
        match &mut self.source {
            Source::Spe(rows) => rows.any(|row| accept(row, 0)),
            Source::Samples(rows) => rows.any(|row| accept(row, 0)),
            Source::Gaps(gaps) => gaps.any(|gap| accept(Row::Gap(gap), u64::MAX)),
        };
    }
}
