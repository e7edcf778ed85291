//! A bar on standard error, while work takes long and somebody is watching.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{io, thread};

use hwtrace::Progress;
use indicatif::{ProgressBar, ProgressStyle};

/// Work that ends sooner shows nothing.
const DELAY: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);
const STEPS: u64 = 1000;

/// Standard output, which takes the bar away for good before it writes to a terminal.
pub(crate) struct Output<'a> {
    bar: Option<&'a Mutex<Option<ProgressBar>>>,
}

impl io::Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(bar) = self.bar.take() {
            clear(bar);
        }
        io::stdout().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

fn clear(bar: &Mutex<Option<ProgressBar>>) {
    if let Some(bar) = bar.lock().unwrap_or_else(PoisonError::into_inner).take() {
        bar.finish_and_clear();
    }
}

/// Shows `progress` until `work` is done or its output reaches a terminal, perhaps through a pager.
pub(crate) fn showing<T>(
    progress: &Progress,
    is_wanted: bool,
    work: impl FnOnce(Output<'_>) -> T,
) -> T {
    use io::IsTerminal;
    if !is_wanted || !io::stderr().is_terminal() {
        return work(Output { bar: None });
    }
    let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_bar} {percent}%");
    let bar =
        ProgressBar::new(STEPS).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let (bar, (working, done)) = (&Mutex::new(Some(bar)), mpsc::channel::<()>());
    let outcome = thread::scope(|scope| {
        let draw = move || {
            let mut wait = DELAY;
            while done.recv_timeout(wait) == Err(RecvTimeoutError::Timeout)
                && let Ok(Some(bar)) = bar.lock().as_deref()
            {
                if let Some(part) = progress.fraction() {
                    bar.set_position((part * STEPS as f32) as u64);
                }
                bar.tick();
                wait = TICK;
            }
        };
        // If the system refuses a thread, the work goes on unseen.
        _ = thread::Builder::new().spawn_scoped(scope, draw);
        let _working = working;
        work(Output { bar: (!crate::stdout::is_file()).then_some(bar) })
    });
    clear(bar);
    outcome
}
