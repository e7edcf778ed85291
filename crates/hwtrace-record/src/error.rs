use std::io;
use std::path::PathBuf;

use hwtrace_abi::{Cpu, Tid};
use hwtrace_coresight::{Device, Route};
use hwtrace_event::CpuList;
use hwtrace_symbols::BuildIdCache;

/// Why a recording could not start or go on. It prints as one line, with the cause and the cure.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The kernel refused something, or an event is misspelt.
    #[error(transparent)]
    Event(#[from] hwtrace_event::Error),
    /// CoreSight trace cannot go to the sink.
    #[error(transparent)]
    Sink(#[from] hwtrace_coresight::Error),
    /// A CoreSight tracer does not show one of its registers.
    #[error("cannot read {file} of the tracer {name}, without which its trace cannot be decoded")]
    #[non_exhaustive]
    Tracer {
        /// The device's name.
        name: String,
        /// The register's file in sysfs.
        file: &'static str,
    },
    /// The kernel refused a trigger's breakpoint or probe.
    #[error("cannot watch calls of `{function}` with {means}: {cause}")]
    #[non_exhaustive]
    Trigger {
        /// The function.
        function: String,
        /// What was refused.
        means: &'static str,
        /// Why.
        cause: hwtrace_event::Error,
    },
    /// This function's trigger needs uprobes, which this user may not open.
    #[error("timing calls of `{0}`, or watching whole CPUs for them, takes uprobes; run as root")]
    UprobesForbidden(String),
    /// The options do not fit together, or do not fit the events.
    #[error("{0}")]
    Options(String),
    /// A process or thread to be recorded does not exist.
    #[error("there is no process or thread {0}")]
    NoSuchTask(Tid),
    /// The command could not be run.
    #[error("cannot run `{program}`: {cause}")]
    #[non_exhaustive]
    Command {
        /// The program.
        program: String,
        /// What the system said.
        cause: io::Error,
    },
    /// A file of a rotation could not be made, or given its name.
    #[error("cannot create {}: {cause}", path.display())]
    #[non_exhaustive]
    Create {
        /// The name.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The recording could not be written.
    #[error("cannot write the recording: {0}; what was written before can still be read")]
    Output(io::Error),
}

/// A way in which a recording differs from what might be expected.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Note {
    /// The kernel may not be watched, so this event leaves it out.
    #[error(
        "recording `{0}` in user space only, as perf_event_paranoid forbids watching the kernel"
    )]
    UserOnly(String),
    /// No event was named, and the machine cannot sample cycles.
    #[error("recording cpu-clock, as this machine cannot sample cycles")]
    NoCycles,
    /// The kernel hides its addresses.
    #[error(
        "the kernel's addresses are hidden (kernel.kptr_restrict), so its symbols may be missing"
    )]
    KernelHidden,
    /// The kernel does not relate the CPU's counter to perf time.
    #[error(
        "this kernel offers no way to turn trace timestamps into times, so trace rows will have none"
    )]
    NoConversion,
    /// Only hardware events can sample this register.
    #[error(
        "`{event}` is recorded without the register {register}, which only hardware events can sample"
    )]
    #[non_exhaustive]
    RegisterLeftOut {
        /// The event's name.
        event: String,
        /// The register's.
        register: &'static str,
    },
    /// This tracepoint's fields may not be read, so its samples lack them.
    #[error(
        "recording `{0}` without its fields, which need perf_event_paranoid at -1 or CAP_PERFMON"
    )]
    FieldsForbidden(String),
    /// Weights were asked for, and this event has none.
    #[error("`{0}` gives no weights; those come from memory events, such as mem-loads:P")]
    NoWeight(String),
    /// This event reads counters, which this kernel cannot do for the tasks that others start.
    #[error("`{0}` does not follow new threads and processes, as it can from Linux 6.12 on")]
    NotInherited(String),
    /// This CPU came online, and was recorded once that was noticed.
    #[error("CPU {0} came online; up to a second of its work from then is missing")]
    CpuJoined(Cpu),
    /// A CPU came online, and could not be recorded.
    #[error("CPU {cpu} came online, and is not recorded: {why}")]
    #[non_exhaustive]
    CpuLeftOut {
        /// The CPU.
        cpu: Cpu,
        /// The cause.
        why: String,
    },
    /// tracefs does not show this tracepoint's format.
    #[error("cannot read the format of `{0}` in tracefs, so its fields cannot be shown")]
    NoFormat(String),
    /// One thread's ring takes the trace of one PMU, and this one was left out.
    #[error("with one ring for each thread, the cores of `{0}` are not traced")]
    PmuLeftOut(String),
    /// CoreSight trace goes to the sink that the event named.
    #[error("tracing to the sink {sink}, chosen by {route}")]
    #[non_exhaustive]
    Sink {
        /// The sink.
        sink: Device,
        /// How the kernel was told.
        route: Route,
    },
    /// The CoreSight event named no sink.
    #[error("the kernel chooses the sink; to name one, write cs_etm/@SINK/")]
    DefaultSink,
    /// These CPUs have no path to the CoreSight sink.
    #[error("threads give no trace while they run on CPUs {0}, which have no path to the sink")]
    UntracedCpus(CpuList),
    /// The kernel is traced, but its code cannot be saved, for this reason.
    #[error(
        "cannot save the kernel's code ({0}), so its trace will have gaps; record as root, or \
         trace user space only"
    )]
    NoKernelCode(String),
    /// The trigger's breakpoint can be set only after this function's file has been mapped.
    #[error(
        "calls of `{0}` may be missed for a moment after its file is loaded; as root, none would be"
    )]
    LateTrigger(String),
    /// The trigger may have missed calls, for this reason.
    #[error("the trigger may have missed calls: {0}")]
    CallsMissed(String),
    /// No call of this function took a snapshot.
    #[error("no call of `{0}` fired the trigger")]
    NeverFired(String),
    /// The build-id cache could not be written, for this reason.
    #[error("cannot copy binaries to {0}; a rebuild would cost this recording their names")]
    NotKept(String),
    /// These binaries went, or could not be read, before they were copied.
    #[error("{count} of the binaries could not be copied while they ran, such as {example}")]
    #[non_exhaustive]
    BinariesGone {
        /// How many.
        count: usize,
        /// The path of one.
        example: String,
    },
}

impl Note {
    pub(crate) fn not_kept(cache: &BuildIdCache, cause: &io::Error) -> Self {
        Self::NotKept(format!("{}: {cause}", cache.directory().display()))
    }
}
