//! Shares pieces among threads, each of which decodes them into batches of its own.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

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
    /// Each has a lock of its own, since finding a cut may mean reading all the trace up to it.
    sources: Vec<Mutex<Option<Box<dyn Source<'r> + 'r>>>>,
    /// How many of the first are used up.
    spent: AtomicUsize,
    remaining: AtomicUsize,
    total: usize,
    threads: usize,
    piece_cost: Option<usize>,
    keeps: Option<Keeps<'q>>,
    progress: Option<&'q Progress>,
}

impl<'q, 'r> Pieces<'q, 'r> {
    pub(crate) fn new(
        sources: Vec<Box<dyn Source<'r> + 'r>>,
        (threads, piece_cost): (usize, Option<usize>),
        keeps: Option<Keeps<'q>>,
        progress: Option<&'q Progress>,
    ) -> Self {
        let total = sources.iter().fold(0, |sum, source| source.remaining().saturating_add(sum));
        let threads = threads.min(1 + total / piece_cost.unwrap_or(LEAST_PIECE).max(1));
        let sources = sources.into_iter().map(|source| Mutex::new(Some(source))).collect();
        Self {
            sources,
            spent: 0.into(),
            remaining: total.into(),
            total,
            threads,
            piece_cost,
            keeps,
            progress,
        }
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
        self.spent.store(self.sources.len(), Relaxed);
    }

    fn take(&self) -> Option<Box<dyn Piece<'r> + 'r>> {
        loop {
            let first = self.spent.load(Relaxed);
            let left = self.sources.get(first..).filter(|left| !left.is_empty())?;
            let mut idle = left.iter().filter_map(|source| source.try_lock().ok());
            let mut source = idle.find(|source| source.is_some()).unwrap_or_else(|| lock(&left[0]));
            let piece = self.cut(&mut source);
            drop(source);
            if piece.is_some() {
                return piece;
            } else if lock(&left[0]).is_none() {
                self.spent.fetch_max(first + 1, Relaxed);
            }
        }
    }

    /// A source's next piece. One that has no more is dropped.
    fn cut(&self, place: &mut Option<Box<dyn Source<'r> + 'r>>) -> Option<Box<dyn Piece<'r> + 'r>> {
        let (source, remaining) = (place.as_mut()?, self.remaining.load(Relaxed));
        let fair = (remaining / (4 * self.threads)).clamp(LEAST_PIECE, LARGEST_PIECE);
        let (before, piece) = (source.remaining(), source.cut(self.piece_cost.unwrap_or(fair)));
        let used = before - source.remaining();
        let remaining = self.remaining.fetch_sub(used, Relaxed).saturating_sub(used);
        self.progress
            .inspect(|it| it.set(self.total.saturating_sub(remaining) as u64, self.total as u64));
        place.take_if(|_| piece.is_none());
        piece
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
