//! Runs a merge on all threads. Each maps a window at a time, and only the results wait their turn.

use std::collections::VecDeque;
use std::iter::repeat_with;
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

use super::merge::{Merge, Round, Task};
use super::pool::{Pool, lock};
use super::window::{Parts, Window};
use crate::batch::{Batch, Keeps, Span};
use crate::source::Worker;

enum Job<'a, 'r> {
    Decode(&'a mut Task<'r>),
    Map(usize, Window),
}

/// A window's order and what it was mapped to. Their memory is used again.
#[derive(Default)]
struct Output<T> {
    spans: Vec<Span>,
    value: T,
}

/// The outputs of one round.
struct Queue<T> {
    /// The number of the next window to hand over, and the outputs from that one on.
    next: usize,
    waiting: VecDeque<Option<Output<T>>>,
    /// Whether a thread is handing them over, and will look for more when it has done so.
    is_served: bool,
    /// The latest is the likeliest to be in a processor's cache.
    spare: Vec<Output<T>>,
    has_failed: bool,
}

/// A thread takes an output before it takes a job. So the window that is due always has one, and
/// when that window or the sink is slow, the others run out of outputs and wait.
struct Delivery<T, F, E> {
    queue: Mutex<Queue<T>>,
    has_spare: Condvar,
    sink: Mutex<(F, Result<(), E>)>,
}

impl<T, F: FnMut(&Batch<'_>, &mut T) -> Result<(), E>, E> Delivery<T, F, E> {
    /// Hands an output over if it is its turn, with any that then follow. Gives one to use next.
    fn deliver(&self, parts: &Parts<'_>, number: usize, output: Output<T>) -> Option<Output<T>> {
        let mut queue = lock(&self.queue);
        let place = number - queue.next;
        if queue.waiting.len() <= place {
            queue.waiting.resize_with(place + 1, || None);
        }
        queue.waiting[place] = Some(output);
        if !queue.is_served && place == 0 {
            queue.is_served = true;
            let (sink, outcome) = &mut *lock(&self.sink);
            while let Some(mut output) = queue.waiting.front_mut().and_then(Option::take) {
                queue.waiting.pop_front();
                queue.next += 1;
                drop(queue);
                *outcome =
                    sink(&Batch { parts: &parts.columns, spans: &output.spans }, &mut output.value);
                if outcome.is_err() {
                    self.fail();
                    return None;
                }
                queue = lock(&self.queue);
                queue.spare.push(output);
                self.has_spare.notify_one();
            }
            queue.is_served = false;
        }
        let queue = self.has_spare.wait_while(queue, |it| it.spare.is_empty() && !it.has_failed);
        let mut queue = queue.unwrap_or_else(PoisonError::into_inner);
        if queue.has_failed { None } else { queue.spare.pop() }
    }

    fn fail(&self) {
        lock(&self.queue).has_failed = true;
        self.has_spare.notify_all();
    }
}

/// A thread that panics never delivers, and must not be waited for.
struct OnPanic<F: Fn()>(F);

impl<F: Fn()> Drop for OnPanic<F> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0();
        }
    }
}

/// See [`Query::map_ordered`](crate::Query::map_ordered). `reached` hears of the keys that are done.
pub(crate) fn map_ordered<S: Send, T: Default + Send, E: Send>(
    (pool, mut merge): (&Pool<'_>, Merge<'_>),
    keeps: Option<Keeps<'_>>,
    reached: impl Fn(u64),
    init: impl Fn() -> S + Sync,
    map: impl Fn(&mut S, &Batch<'_>, &mut T) + Sync,
    sink: impl FnMut(&Batch<'_>, &mut T) -> Result<(), E> + Send,
) -> Result<(), E> {
    let spare = Vec::from_iter(repeat_with(Output::default).take(pool.threads() + 2));
    let waiting = VecDeque::new();
    let queue = Mutex::new(Queue { next: 0, waiting, is_served: false, spare, has_failed: false });
    let delivery = Delivery { queue, has_spare: Condvar::new(), sink: Mutex::new((sink, Ok(()))) };
    let new_thread = || (Worker::default(), None, Some(Output::default()));
    let mut threads = Vec::from_iter(repeat_with(new_thread).take(pool.threads()));

    while let Some(mut round) = merge.plan() {
        let jobs = Mutex::new(jobs(&mut round, merge.has_large_windows()).into_iter());
        let (next_job, parts) = (|| lock(&jobs).next(), &merge.parts);
        pool.each(&mut threads, |(worker, state, output)| {
            let _guard = OnPanic(|| delivery.fail());
            while let Some(mut own) = output.take() {
                *output = match next_job() {
                    Some(Job::Map(number, window)) => {
                        parts.merge(window, &mut own.spans);
                        let batch = Batch { parts: &parts.columns, spans: &own.spans };
                        map(state.get_or_insert_with(&init), &batch, &mut own.value);
                        delivery.deliver(parts, number, own)
                    }
                    Some(Job::Decode(task)) => {
                        task.run(worker, keeps);
                        Some(own)
                    }
                    None => return *output = Some(own),
                };
            }
        });
        std::mem::replace(&mut lock(&delivery.sink).1, Ok(()))?;
        lock(&delivery.queue).next = 0;
        drop(jobs);
        round.windows.last().inspect(|window| reached(window.last_key()));
        merge.finish(round);
    }
    Ok(())
}

/// Large jobs come early, so that the threads finish together. Small windows are spread among the
/// tasks, so that a slow sink always has work.
fn jobs<'a, 'r>(round: &'a mut Round<'r>, has_large_windows: bool) -> Vec<Job<'a, 'r>> {
    let (window_count, task_count) = (round.windows.len(), round.tasks.len());
    let mut windows = round.windows.iter().enumerate().map(|(number, &it)| Job::Map(number, it));
    let mut jobs = Vec::with_capacity(window_count + task_count);
    for (index, task) in round.tasks.iter_mut().enumerate() {
        let due =
            if has_large_windows { window_count } else { index * window_count / (task_count + 2) };
        jobs.extend(windows.by_ref().take(due + index - jobs.len()));
        jobs.push(Job::Decode(task));
    }
    jobs.extend(windows);
    jobs
}
