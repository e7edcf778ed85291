//! What the user asks of a trigger, and is told of it.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use hwtrace_abi::Tid;
use hwtrace_time::Time;

use crate::function::FunctionName;

/// The calls that [take a snapshot](crate::Recorder::snapshot_on).
///
/// ```no_run
/// use std::{fs::File, io::BufWriter, process::Command, time::Duration};
/// use hwtrace_record::{Recorder, Trigger};
///
/// let slow = Trigger::call_of("handle_request").longer_than(Duration::from_millis(5));
/// let recorder = Recorder::new().events("intel_pt//u").snapshot_on(slow);
/// let ready = recorder.command(Command::new("./server")).open()?;
/// let (_, summary) = ready.start_file(BufWriter::new(File::create("perf.data")?))?.run()?;
/// for firing in &summary.firings {
///     println!("{firing}");
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Trigger {
    pub(crate) function: FunctionName,
    pub(crate) file: Option<PathBuf>,
    pub(crate) longer_than: Option<Duration>,
}

impl Trigger {
    /// Each call of a function of user space, given as `NAME`, or as `NAME @ FILE`.
    ///
    /// The name may be mangled or not, and `NAME #2` is the second of several. With no file, it is
    /// sought in the recorded program and then in its libraries. A call is caught by a hardware
    /// breakpoint where that will do, which needs no privilege, and otherwise by a uprobe.
    pub fn call_of(function: &str) -> Self {
        let (function, file) = match function.split_once('@') {
            Some((function, file)) => (function, Some(file.trim().into())),
            None => (function, None),
        };
        Self { function: FunctionName::parse(function), file, longer_than: None }
    }

    /// Fires at the end of a call, and only if that took more than `limit`, on a CPU or off it.
    ///
    /// This takes uprobes, and so root. They go on the function's first instruction and on its
    /// returns, so the stack is left as it is. A call that an exception, a panic or a `longjmp`
    /// ends does not fire. A function whose returns cannot be found is refused.
    pub fn longer_than(self, limit: Duration) -> Self {
        Self { longer_than: Some(limit), ..self }
    }
}

/// A call that took a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Firing {
    /// The thread that made it.
    pub tid: Tid,
    /// When it began, on the recording's clock.
    pub time: Time,
    /// How long it took, if the trigger [times calls](Trigger::longer_than).
    pub duration: Option<Duration>,
}

impl fmt::Display for Firing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (tid, time) = (self.tid, Duration::from_nanos(self.time.0));
        write!(f, "a call by thread {tid} at {}.{:09}", time.as_secs(), time.subsec_nanos())?;
        if let Some(duration) = self.duration {
            write!(f, " took {duration:.3?}")?;
        }
        Ok(())
    }
}
