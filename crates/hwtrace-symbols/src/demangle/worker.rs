//! Puts a deadline on demangling C++.
//!
//! cpp_demangle backtracks without limit, and a malformed name of 100 bytes can keep it busy for
//! years. It cannot be interrupted, so it runs on a helper thread that can be left behind.

use std::{
    cell::Cell,
    sync::{
        Mutex, MutexGuard, PoisonError,
        mpsc::{self, Receiver, Sender},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

/// Real names take microseconds.
const DEADLINE: Duration = Duration::from_secs(2);
/// While this many helpers are stuck no more are started, and names stay mangled.
const MAX_STUCK: usize = 2;
/// Unoptimized, the parser overflows the default stack before it reaches its recursion limit.
const STACK_SIZE: usize = 16 << 20;

thread_local! {
    static IDLE: Cell<Option<Worker>> = const { Cell::new(None) };
}

pub(super) fn demangle(name: &str) -> Option<String> {
    let worker = IDLE.try_with(Cell::take).ok().flatten().or_else(Worker::start)?;
    worker.questions.send(name.into()).ok()?;
    let Ok(answer) = worker.answers.recv_timeout(DEADLINE) else {
        stuck().push(worker.thread);
        return None;
    };
    IDLE.try_with(|idle| idle.set(Some(worker))).ok();
    answer
}

/// A helper thread, which ends when this is dropped.
struct Worker {
    questions: Sender<String>,
    answers: Receiver<Option<String>>,
    thread: JoinHandle<()>,
}

impl Worker {
    fn start() -> Option<Self> {
        if stuck().len() >= MAX_STUCK {
            return None;
        }
        let ((questions, inbox), (outbox, answers)) = (mpsc::channel::<String>(), mpsc::channel());
        let work = move || {
            for name in inbox {
                outbox.send(super::cpp(&name)).ok();
            }
        };
        let builder = thread::Builder::new().name("demangle".into()).stack_size(STACK_SIZE);
        Some(Self { questions, answers, thread: builder.spawn(work).ok()? })
    }
}

/// The helpers that missed their deadline and are still running.
fn stuck() -> MutexGuard<'static, Vec<JoinHandle<()>>> {
    static STUCK: Mutex<Vec<JoinHandle<()>>> = Mutex::new(Vec::new());
    let mut stuck = STUCK.lock().unwrap_or_else(PoisonError::into_inner);
    stuck.retain(|thread| !thread.is_finished());
    stuck
}
