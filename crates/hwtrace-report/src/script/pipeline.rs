//! Each thread in turn takes the next rows, formats them while others do likewise, and then writes
//! them when its turn comes round. No thread is set aside for merging or for writing.

use std::io::{self, Write};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use hwtrace::{Query, Row, Rows};

use super::{Formatter, GROUP_ROWS};
use crate::GapTally;
use crate::buffer::Buffer;

/// How many rows all threads together hold, within these bounds for each.
const ROW_BUDGET: usize = 32 << 10;
const BATCH_ROWS: (usize, usize) = (64, 1024);
/// Batches are sized to come to this many bytes for each row that they may hold.
const USUAL_LINE: usize = 512;
/// A batch that comes to this many times that is written in parts.
const OVERRUN: usize = 2;

struct Pipeline<'r, W> {
    /// The rows, and the number of the next batch.
    input: Mutex<(Rows<'r>, u64)>,
    output: Mutex<Output<W>>,
    turn_passed: Condvar,
    batch_rows: usize,
}

struct Output<W> {
    out: W,
    /// The number of the batch that may write.
    turn: u64,
    outcome: io::Result<GapTally>,
}

pub(super) fn run<F: Formatter>(
    query: &Query<'_>,
    formatter: impl Fn() -> F + Sync,
    out: impl Write + Send,
) -> io::Result<GapTally> {
    let threads = query.thread_count().min(ROW_BUDGET / BATCH_ROWS.0);
    let pipeline = Pipeline {
        input: Mutex::new((query.rows(), 0)),
        output: Mutex::new(Output { out, turn: 0, outcome: Ok(GapTally::default()) }),
        turn_passed: Condvar::new(),
        batch_rows: (ROW_BUDGET / threads).min(BATCH_ROWS.1),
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
    output.outcome.and_then(|gaps| output.out.flush().map(|()| gaps))
}

impl<W: Write> Pipeline<'_, W> {
    fn work(&self, mut formatter: impl Formatter) -> Option<()> {
        let _alarm = PanicAlarm(self);
        let (mut rows, mut text) = (Vec::with_capacity(self.batch_rows), Buffer::default());
        let (usual_bytes, mut limit) = (self.batch_rows * USUAL_LINE, BATCH_ROWS.0);
        loop {
            let batch = {
                let (source, next_batch) = &mut *self.input.lock().ok()?;
                rows.clear();
                source.fill(&mut rows, limit);
                std::mem::replace(next_batch, *next_batch + 1)
            };
            let (mut gaps, mut bytes) = (GapTally::default(), 1);
            for (index, row) in rows.iter().enumerate() {
                if index % GROUP_ROWS == 0 {
                    formatter.expect(&rows[index..rows.len().min(index + GROUP_ROWS)]);
                }
                if let Row::Gap(gap) = row {
                    gaps.add(gap.reason(), 1);
                }
                formatter.row(row, &mut text);
                if text.len() > usual_bytes * OVERRUN {
                    bytes += text.len();
                    drop(self.write(batch, &mut text)?);
                }
            }
            bytes += text.len();
            let mut output = self.write(batch, &mut text)?;
            output.outcome.as_mut().ok()?.merge(&gaps);
            output.turn += 1;
            self.turn_passed.notify_all();
            if rows.len() < limit {
                return Some(());
            }
            // A row with a call stack is many lines long.
            limit = (usual_bytes / bytes.div_ceil(limit)).clamp(1, self.batch_rows);
        }
    }

    /// Waits for the batch's turn, and empties `text`. Gives `None` once any thread has failed.
    fn write(&self, batch: u64, text: &mut Buffer) -> Option<MutexGuard<'_, Output<W>>> {
        let is_early = |output: &mut Output<W>| output.turn != batch && output.outcome.is_ok();
        let mut output = self.turn_passed.wait_while(self.output.lock().ok()?, is_early).ok()?;
        output.outcome.as_ref().ok()?;
        if let Err(error) = output.out.write_all(text) {
            output.outcome = Err(error);
            self.turn_passed.notify_all();
            return None;
        }
        text.truncate(0);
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
