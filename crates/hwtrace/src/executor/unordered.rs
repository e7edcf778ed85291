//! Shares pieces among threads, each of which decodes them into batches of its own.

use std::sync::Mutex;

use super::pool::lock;
use crate::batch::{Batch, Columns, Keeps, Span};
use crate::progress::Progress;
use crate::source::{Piece, Source, Worker};

/// A batch of this cost stays in the processor's nearest caches, with the trace that it points to.
const BATCH_COST: usize = 512;
/// Pieces get smaller as the work runs out, so that the threads finish together, but not below this.
const LEAST_PIECE: usize = 4096;
/// Nor are they so large that progress stands still.
const LARGEST_PIECE: usize = 8 << 20;

/// The pieces that no thread has taken.
pub(crate) struct Pieces<'q, 'r> {
    queue: Mutex<Queue<'r>>,
    total: usize,
    threads: usize,
    piece_cost: Option<usize>,
    keeps: Option<Keeps<'q>>,
    progress: Option<&'q Progress>,
}

struct Queue<'r> {
    /// The last is cut first.
    sources: Vec<Box<dyn Source<'r> + 'r>>,
    remaining: usize,
}

impl<'q, 'r> Pieces<'q, 'r> {
    pub(crate) fn new(
        mut sources: Vec<Box<dyn Source<'r> + 'r>>,
        (threads, piece_cost): (usize, Option<usize>),
        keeps: Option<Keeps<'q>>,
        progress: Option<&'q Progress>,
    ) -> Self {
        sources.reverse();
        let total = sources.iter().fold(0, |sum, source| source.remaining().saturating_add(sum));
        let threads = threads.min(1 + total / piece_cost.unwrap_or(LEAST_PIECE).max(1));
        let queue = Mutex::new(Queue { sources, remaining: total });
        Self { queue, total, threads, piece_cost, keeps, progress }
    }

    /// How many threads there is work for.
    pub(crate) fn threads(&self) -> usize {
        self.threads
    }

    /// One thread's share.
    pub(crate) fn batches(&self) -> Batches<'_, 'r> {
        let span = [Span { part: 0, entries: 0..0 }];
        Batches { pieces: self, piece: None, columns: [Columns::default()], span }
    }

    /// Leaves nothing more to take.
    pub(crate) fn stop(&self) {
        lock(&self.queue).sources.clear();
    }

    fn take(&self) -> Option<Box<dyn Piece<'r> + 'r>> {
        let Queue { sources, remaining } = &mut *lock(&self.queue);
        let fair = (*remaining / (4 * self.threads)).clamp(LEAST_PIECE, LARGEST_PIECE);
        loop {
            let source = sources.last_mut()?;
            let (before, piece) = (source.remaining(), source.cut(self.piece_cost.unwrap_or(fair)));
            *remaining = remaining.saturating_sub(before - source.remaining());
            self.progress.inspect(|it| it.set((self.total - *remaining) as u64, self.total as u64));
            if piece.is_some() {
                return piece;
            }
            sources.pop();
        }
    }
}

pub(crate) struct Batches<'q, 'r> {
    pieces: &'q Pieces<'q, 'r>,
    piece: Option<Box<dyn Piece<'r> + 'r>>,
    columns: [Columns<'r>; 1],
    span: [Span; 1],
}

impl Batches<'_, '_> {
    pub(crate) fn next(&mut self, worker: &mut Worker<'_>) -> Option<Batch<'_>> {
        let (mut piece, [columns]) =
            (self.piece.take().or_else(|| self.pieces.take())?, &mut self.columns);
        columns.clear();
        columns.is_folded = true;
        self.piece = piece.decode(columns, BATCH_COST, worker).then_some(piece);
        self.pieces.keeps.inspect(|&keeps| columns.retain(keeps));
        self.span[0].entries.end = columns.keys.len() as u32;
        Some(Batch { parts: &self.columns, spans: &self.span })
    }
}
