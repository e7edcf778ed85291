//! Shares a recording's pieces among threads.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{iter, panic, thread};

use crate::row::Source;
use crate::samples::{Run, RunRows};
use crate::trace::pt::{CodeCache, Piece, PtRows, Told};
use crate::trace::{Slice, SpeRows};
use crate::{Query, Row, TraceBuffer};

enum Task<'r> {
    Spe(&'r TraceBuffer, &'r [Slice]),
    Pt(Piece<'r>),
    Samples(&'r Run),
    Gaps,
}

pub(crate) fn try_fold<A: Send, E: Send>(
    query: &Query<'_>,
    init: impl Fn() -> A + Sync,
    step: impl Fn(&mut A, &Row) -> Result<(), E> + Sync,
    merge: impl FnMut(A, A) -> A,
) -> Result<A, E> {
    let recording = query.recording();
    let (data, side_band) = (recording.data(), &recording.side_band);
    let spe = query
        .spe_buffers()
        .iter()
        .flat_map(|buffer| query.spe_batches(buffer).map(move |slices| Task::Spe(buffer, slices)));
    let pt = query.pt_pieces().into_iter().map(Task::Pt);
    let samples = side_band.runs.runs.iter().map(Task::Samples);
    let tasks: Vec<Task<'_>> = spe.chain(pt).chain(samples).chain([Task::Gaps]).collect();

    let work = |tasks: &mut dyn Iterator<Item = &Task<'_>>| {
        let (mut value, mut code) = (init(), CodeCache::new(query.thread_count()));
        for task in tasks {
            match *task {
                Task::Spe(buffer, slices) => {
                    feed(query, SpeRows::new(recording, buffer, slices), &mut value, &step)
                }
                Task::Pt(piece) => feed(
                    query,
                    ToTheEnd(PtRows::new(recording, piece), &mut code),
                    &mut value,
                    &step,
                ),
                Task::Samples(run) => {
                    feed(query, RunRows::new(data, side_band, run), &mut value, &step)
                }
                Task::Gaps => {
                    feed(query, query.loose_gaps().into_iter().map(Row::Gap), &mut value, &step)
                }
            }?;
        }
        Ok(value)
    };
    share(query, &tasks, work, merge)
}

/// Runs `work` on each thread, with the tasks that no other has taken. An error stops them all.
pub(crate) fn share<T: Sync, A: Send, E: Send>(
    query: &Query<'_>,
    tasks: &[T],
    work: impl Fn(&mut dyn Iterator<Item = &T>) -> Result<A, E> + Sync,
    mut merge: impl FnMut(A, A) -> A,
) -> Result<A, E> {
    let next = AtomicUsize::new(0);
    let take = || {
        let index = next.fetch_add(1, Ordering::Relaxed);
        query.note_tasks(index + 1, tasks.len());
        tasks.get(index)
    };
    let work = || {
        work(&mut iter::from_fn(take)).inspect_err(|_| next.store(tasks.len(), Ordering::Relaxed))
    };
    thread::scope(|scope| {
        // If the system refuses more threads, those that we have do the work.
        let spawn = || thread::Builder::new().spawn_scoped(scope, work).ok();
        let wanted = query.thread_count().min(tasks.len()).saturating_sub(1);
        let helpers: Vec<_> = iter::from_fn(spawn).take(wanted).collect();
        helpers.into_iter().fold(work(), |total, helper| {
            let value = helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
            Ok(merge(total?, value?))
        })
    })
}

/// PT rows for a sink that will not be fed again once it breaks.
struct ToTheEnd<'a, 'r>(PtRows<'r>, &'a mut CodeCache);

impl Source for ToTheEnd<'_, '_> {
    #[inline(always)]
    fn feed<B>(&mut self, mut sink: impl FnMut(&Row) -> ControlFlow<B>) -> ControlFlow<B> {
        while let Some(told) = self.0.next(self.1) {
            match told {
                Told::Row(row) => tell(row, &mut sink)?,
                Told::Walk(walk) => {
                    for hop in self.0.hops() {
                        sink(&Row::Branch(walk.branch(hop)))?;
                    }
                }
            }
        }
        ControlFlow::Continue(())
    }
}

/// The rarer rows share one copy of the sink's code.
#[inline(never)]
fn tell<B>(row: Row, sink: &mut impl FnMut(&Row) -> ControlFlow<B>) -> ControlFlow<B> {
    sink(&row)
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
