use std::fmt;
use std::iter::FusedIterator;

use crate::batch::{Batch, Span};
use crate::executor::{Merge, Round};
use crate::query::Query;
use crate::recording::Recording;
use crate::row::Row;
use crate::source::Worker;

/// A window's rows, put together, stay in the processor's cache.
const WINDOW: usize = 512;

/// A recording's rows in time order, from [`Recording::rows`].
pub struct Rows<'r> {
    query: Query<'r>,
    merge: Merge<'r>,
    worker: Worker<'r>,
    /// The round in hand, and how many of its windows have been read.
    round: Option<(Round<'r>, usize)>,
    spans: Vec<Span>,
    rows: Vec<Row>,
    next: usize,
}

impl Recording<'_> {
    /// All rows, in time order.
    ///
    /// Each buffer's rows keep the order in which they ran. Buffers without times follow one
    /// another. Losses whose time is unknown come where they were found, or else last.
    pub fn rows(&self) -> Rows<'_> {
        self.query().rows()
    }
}

impl<'r> Query<'r> {
    /// The rows in time order, decoded on the calling thread.
    pub fn rows(&self) -> Rows<'r> {
        let (worker, round, spans, rows, next) = Default::default();
        let merge = self.merge(self.sources(), 1, WINDOW);
        Rows { query: self.clone(), merge, worker, round, spans, rows, next }
    }
}

impl Rows<'_> {
    /// Reads the next window, or else decodes towards one. Gives `None` at the end.
    fn refill(&mut self) -> Option<()> {
        let (mut round, read) = self.round.take().or_else(|| Some((self.merge.plan()?, 0)))?;
        self.rows.clear();
        self.next = 0;
        if let Some(&window) = round.windows.get(read) {
            self.merge.parts.merge(window, &mut self.spans);
            let batch = Batch { parts: &self.merge.parts.columns, spans: &self.spans };
            batch.for_each(|row| self.rows.push(*row));
            self.query.note_time(window.last_key());
            self.round = Some((round, read + 1));
        } else {
            round.tasks.iter_mut().for_each(|task| task.run(&mut self.worker, self.query.keeps()));
            self.merge.finish(round);
        }
        Some(())
    }
}

impl Iterator for Rows<'_> {
    type Item = Row;

    #[inline]
    fn next(&mut self) -> Option<Row> {
        while self.next == self.rows.len() {
            self.refill()?;
        }
        self.next += 1;
        Some(self.rows[self.next - 1])
    }
}

impl FusedIterator for Rows<'_> {}

impl fmt::Debug for Rows<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("query", &self.query).finish_non_exhaustive()
    }
}
