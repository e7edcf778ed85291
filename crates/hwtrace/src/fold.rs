//! Shares a recording's pieces among threads.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{iter, panic, thread};

use crate::row::Source;
use crate::samples::{Run, RunRows};
use crate::trace::{Slice, SpeRows};
use crate::{Query, Row, TraceBuffer};

/// Large enough to make a thread's setting out cheap, and small enough to share the work evenly.
const BATCH_BYTES: usize = 256 << 10;

enum Task<'r> {
    Spe(&'r TraceBuffer, &'r [Slice]),
    Samples(&'r Run),
    Gaps,
}

pub(crate) fn try_fold<A: Send, E: Send>(
    query: &Query<'_>,
    init: impl Fn() -> A + Sync,
    step: impl Fn(&mut A, &Row) -> Result<(), E> + Sync,
    mut merge: impl FnMut(A, A) -> A,
) -> Result<A, E> {
    let recording = query.recording();
    let (data, side_band) = (recording.data(), &recording.side_band);
    let trace = query.spe_buffers().iter().flat_map(|buffer| {
        buffer.pieces(data).batches(BATCH_BYTES).map(move |slices| Task::Spe(buffer, slices))
    });
    let samples = side_band.runs.runs.iter().map(Task::Samples);
    let tasks: Vec<Task<'_>> = trace.chain(samples).chain([Task::Gaps]).collect();

    let next = AtomicUsize::new(0);
    let work = || {
        let mut value = init();
        while let Some(task) = tasks.get(next.fetch_add(1, Ordering::Relaxed)) {
            query.note_tasks(next.load(Ordering::Relaxed), tasks.len());
            let outcome = match *task {
                Task::Spe(buffer, slices) => {
                    feed(query, SpeRows::new(recording, buffer, slices), &mut value, &step)
                }
                Task::Samples(run) => {
                    feed(query, RunRows::new(data, side_band, run), &mut value, &step)
                }
                Task::Gaps => {
                    feed(query, query.loose_gaps().into_iter().map(Row::Gap), &mut value, &step)
                }
            };
            outcome.inspect_err(|_| next.store(tasks.len(), Ordering::Relaxed))?;
        }
        Ok(value)
    };
    thread::scope(|scope| {
        // If the system refuses more threads, those that we have do the work.
        let spawn = || thread::Builder::new().spawn_scoped(scope, work).ok();
        let helpers: Vec<_> =
            iter::from_fn(spawn).take(query.thread_count().min(tasks.len()) - 1).collect();
        helpers.into_iter().fold(work(), |total, helper| {
            let value = helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
            Ok(merge(total?, value?))
        })
    })
}

#[inline(never)]
fn feed<A, E>(
    query: &Query<'_>,
    mut rows: impl Source,
    value: &mut A,
    step: &impl Fn(&mut A, &Row) -> Result<(), E>,
) -> Result<(), E> {
    let flow =
        |outcome: Result<(), E>| outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue);
    // Without a filter, the fields that `step` does not read are never decoded.
    let end = match query.is_filtered() {
        true => rows.feed(|row| flow(if query.keeps(row) { step(value, row) } else { Ok(()) })),
        false => rows.feed(
            #[inline(always)]
            |row| flow(step(value, row)),
        ),
    };
    end.break_value().map_or(Ok(()), Err)
}
