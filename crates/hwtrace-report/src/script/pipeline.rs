//! Each thread in turn takes the next rows, formats them while others do likewise, and then writes
//! them when its turn comes round. No thread is set aside for merging or for writing.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use hwtrace::{Batch, Branches, Query, Row, Rows, Run};

use super::{Formatter, GROUP_ROWS};
use crate::buffer::Buffer;
use crate::{GapTally, Remarks};

/// How much text all threads together may hold while they wait for their turns.
const TEXT_BUDGET: usize = 64 << 20;
/// The bounds of each thread's share of that.
const HELD_BYTES: (usize, usize) = (256 << 10, 8 << 20);
/// A thread whose turn it is writes this much at a time, while it is still in the processor's cache.
const WRITE_BYTES: usize = 64 << 10;
const FIRST_ROWS: usize = 64;
/// Passing the decoders to another thread is costly, so a batch is as large as stays in that cache.
const MOST_ROWS: usize = 4 << 10;
const MOST_BRANCHES: usize = 16 << 10;

struct Pipeline<'r, W> {
    /// The rows, and the number of the next batch.
    input: Mutex<(Rows<'r>, u64)>,
    output: Mutex<Output<W>>,
    /// The number of the batch that may write. It changes only while `output` is locked.
    turn: AtomicU64,
    turn_passed: Condvar,
    held_bytes: usize,
}

struct Output<W> {
    out: W,
    outcome: io::Result<GapTally>,
}

/// The text of one batch, as far as it is not yet written.
struct Draft {
    number: u64,
    text: Buffer,
    written: usize,
    /// The length at which to see whether it can be written.
    mark: usize,
}

pub(super) fn run<F: Formatter>(
    query: &Query<'_>,
    formatter: impl Fn() -> F + Sync,
    out: impl Write + Send,
) -> io::Result<Remarks> {
    let threads = query.thread_count().min(TEXT_BUDGET / HELD_BYTES.0);
    let pipeline = Pipeline {
        input: Mutex::new((query.rows(), 0)),
        output: Mutex::new(Output { out, outcome: Ok(GapTally::default()) }),
        turn: AtomicU64::new(0),
        turn_passed: Condvar::new(),
        held_bytes: (TEXT_BUDGET / threads).min(HELD_BYTES.1),
    };
    thread::scope(|scope| {
        let work = || pipeline.work(formatter());
        // If the system refuses more threads, those that we have do the work.
        (1..threads)
            .try_for_each(|_| thread::Builder::new().spawn_scoped(scope, work).map(drop))
            .ok();
        work();
    });
    let mut output = pipeline.output.into_inner().unwrap_or_else(PoisonError::into_inner);
    output.outcome.and_then(|gaps| output.out.flush().map(|()| gaps.into()))
}

impl<W: Write> Pipeline<'_, W> {
    fn work(&self, mut formatter: impl Formatter) -> Option<()> {
        let _alarm = PanicAlarm(self);
        let (mut batch, mut limit) = (Batch::new(), FIRST_ROWS);
        let mut draft = Draft { number: 0, text: Buffer::default(), written: 0, mark: 0 };
        loop {
            let count = {
                let (source, next_number) = &mut *self.input.lock().ok()?;
                draft.number = std::mem::replace(next_number, *next_number + 1);
                source.fill(&mut batch, limit)
            };
            let (mut gaps, mut most) = (GapTally::default(), MOST_ROWS);
            (draft.written, draft.mark) = (0, WRITE_BYTES);
            for run in batch.runs() {
                match run {
                    Run::Rows(rows) => {
                        self.format_rows(rows, &mut formatter, &mut draft, &mut gaps)
                    }
                    Run::Branches(branches) => {
                        most = MOST_BRANCHES;
                        self.format_branches(branches, &mut formatter, &mut draft)
                    }
                }?;
            }
            let mut output = self.write(&mut draft)?;
            output.outcome.as_mut().ok()?.merge(&gaps);
            self.turn.fetch_add(1, Ordering::Relaxed);
            drop(output);
            self.turn_passed.notify_all();
            if count < limit {
                return Some(());
            }
            // A row with a call stack is many lines long.
            limit = (self.held_bytes / 2 / draft.written.div_ceil(count).max(1)).clamp(1, most);
        }
    }

    fn format_rows(
        &self,
        rows: &[Row],
        formatter: &mut impl Formatter,
        draft: &mut Draft,
        gaps: &mut GapTally,
    ) -> Option<()> {
        for group in rows.chunks(GROUP_ROWS) {
            formatter.expect(group);
            for row in group {
                row.as_gap().inspect(|gap| gaps.add(gap));
                formatter.row(row, &mut draft.text);
                self.keep_short(draft)?;
            }
        }
        Some(())
    }

    #[inline(never)]
    fn format_branches(
        &self,
        branches: Branches<'_>,
        formatter: &mut impl Formatter,
        draft: &mut Draft,
    ) -> Option<()> {
        formatter.open_run(&Row::Branch(branches.clone().next()?));
        for branch in branches {
            formatter.branch(branch, &mut draft.text);
            self.keep_short(draft)?;
        }
        Some(())
    }

    #[inline(always)]
    fn keep_short(&self, draft: &mut Draft) -> Option<()> {
        if draft.text.len() < draft.mark { Some(()) } else { self.write_early(draft) }
    }

    #[cold]
    fn write_early(&self, draft: &mut Draft) -> Option<()> {
        if self.turn.load(Ordering::Relaxed) == draft.number || draft.text.len() >= self.held_bytes
        {
            drop(self.write(draft)?);
        }
        draft.mark = draft.text.len() + WRITE_BYTES;
        Some(())
    }

    /// Waits for the draft's turn, and empties it. Gives `None` once any thread has failed.
    fn write(&self, draft: &mut Draft) -> Option<MutexGuard<'_, Output<W>>> {
        let is_early = |output: &mut Output<W>| {
            self.turn.load(Ordering::Relaxed) != draft.number && output.outcome.is_ok()
        };
        let mut output = self.turn_passed.wait_while(self.output.lock().ok()?, is_early).ok()?;
        output.outcome.as_ref().ok()?;
        if let Err(error) = output.out.write_all(&draft.text) {
            output.outcome = Err(error);
            self.turn_passed.notify_all();
            return None;
        }
        draft.written += draft.text.len();
        draft.text.truncate(0);
        Some(output)
    }
}

/// Wakes the threads that would wait for ever on the turn of one that panicked.
struct PanicAlarm<'a, 'r, W>(&'a Pipeline<'r, W>);

impl<W> Drop for PanicAlarm<'_, '_, W> {
    fn drop(&mut self) {
        if thread::panicking() {
            let mut output = self.0.output.lock().unwrap_or_else(PoisonError::into_inner);
            output.outcome = Err(io::ErrorKind::Other.into());
            self.0.turn_passed.notify_all();
        }
    }
}
