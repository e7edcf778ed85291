use std::num::NonZeroU64;
use std::ops::Range;
use std::process::Command;
use std::time::Duration;

use hwtrace_abi::{Pid, Tid};
use hwtrace_event::{CpuList, Sysfs};
use hwtrace_regs::Mask;
use hwtrace_symbols::BuildIdCache;

use crate::options::Options;
use crate::{BranchFilter, CallGraph, Clock, Error, Rate, Ready, Trigger};

/// What to record, and how.
///
/// Give it a [`command`](Self::command), or something that runs already. With both, the command
/// only decides how long the recording lasts.
#[derive(Debug, Default)]
#[must_use]
pub struct Recorder {
    pub(crate) options: Options,
}

impl Recorder {
    /// A recorder of `cycles` or, where the machine cannot sample those, of `cpu-clock`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds events in [perf's syntax](hwtrace_event::Spec), in place of the default.
    ///
    /// One without the modifiers `u` and `k` includes the kernel if that is allowed.
    pub fn events(mut self, list: impl Into<String>) -> Self {
        self.options.events.push(list.into());
        self
    }

    /// Runs a command, and records it from its exec with all that it starts.
    ///
    /// Nothing reads a stream that is [`piped`](std::process::Stdio::piped). To have the command's
    /// output, give it the writing end of an [`io::pipe`](std::io::pipe), and read on another thread.
    pub fn command(mut self, command: Command) -> Self {
        self.options.command = Some(command);
        self
    }

    /// Records every thread of these processes, with all that they start.
    pub fn processes(mut self, pids: impl IntoIterator<Item = Pid>) -> Self {
        self.options.processes.extend(pids);
        self
    }

    /// Records these threads, with all that they start.
    pub fn threads(mut self, tids: impl IntoIterator<Item = Tid>) -> Self {
        self.options.threads.extend(tids);
        self
    }

    /// Records all that runs.
    pub fn system_wide(mut self, system_wide: bool) -> Self {
        self.options.system_wide = system_wide;
        self
    }

    /// Records only on these CPUs. Unless processes or threads are named, that is all that runs there.
    pub fn cpus(mut self, cpus: CpuList) -> Self {
        self.options.cpus = Some(cpus);
        self
    }

    /// Gives each thread its own rings, in place of each CPU. What the threads start is not followed.
    pub fn per_thread(mut self, per_thread: bool) -> Self {
        self.options.per_thread = per_thread;
        self
    }

    /// Sets the rate of the events that have none of their own.
    ///
    /// The default is 4,000 times a second, every tracepoint hit, and one in 4,096 operations for SPE.
    pub fn rate(mut self, rate: Rate) -> Self {
        self.options.rate = Some(rate);
        self
    }

    /// Sets the bytes in each ring of records. The default is 512 KiB, or 4 MiB for copies of stacks,
    /// or less if less may be locked.
    pub fn data_size(mut self, bytes: usize) -> Self {
        self.options.data_size = Some(bytes);
        self
    }

    /// Sets the bytes in each ring of trace. The default is 4 MiB, or less if less may be locked.
    pub fn aux_size(mut self, bytes: usize) -> Self {
        self.options.aux_size = Some(bytes);
        self
    }

    /// Lets new trace overwrite old, and keeps it only at each [snapshot](crate::Session::snapshot).
    pub fn snapshots(mut self, snapshots: bool) -> Self {
        self.options.snapshots = snapshots;
        self
    }

    /// Takes a [snapshot](Self::snapshots) when the trigger fires, and none at the end.
    ///
    /// Tracing stops once the session has woken, so [step](crate::Session::step) it without pause.
    pub fn snapshot_on(mut self, trigger: Trigger) -> Self {
        self.options.snapshots = true;
        self.options.trigger = Some(trigger);
        self
    }

    /// Stops tracing after this many [snapshots](Self::snapshots). With no command, that is the end.
    pub fn max_snapshots(mut self, count: NonZeroU64) -> Self {
        self.options.snapshots = true;
        self.options.max_snapshots = Some(count);
        self
    }

    /// Limits Intel PT or CoreSight to some code, as in `filter parse @ ./app`.
    ///
    /// The syntax is perf's: `filter|tracestop|start|stop START [/ END] [@ FILE]`, any number of times.
    pub fn address_filter(mut self, filters: impl Into<String>) -> Self {
        self.options.address_filters.push(filters.into());
        self
    }

    /// Records each sample's data address, and the mappings of data that give those their names.
    pub fn data_addresses(mut self, data_addresses: bool) -> Self {
        self.options.data_addresses = data_addresses;
        self
    }

    /// Records each sample's call stack.
    pub fn call_graph(mut self, call_graph: CallGraph) -> Self {
        self.options.stacks.call_graph = Some(call_graph);
        self
    }

    /// Records the last taken branches with each sample. The events must be the CPU's own.
    pub fn branch_stacks(mut self, filter: BranchFilter) -> Self {
        self.options.stacks.branches = Some(filter);
        self
    }

    /// Records each sample's weight, which for a memory event is its latency.
    pub fn weights(mut self, weights: bool) -> Self {
        self.options.weights = weights;
        self
    }

    /// Dates the records by this clock, and not by perf's own. Hardware trace cannot do that.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.options.clock = Some(clock);
        self
    }

    /// Starts the events this long after the recording. Tasks and mappings are followed throughout.
    pub fn delay(self, delay: Duration) -> Self {
        self.window(delay..Duration::MAX)
    }

    /// Adds a span of time after the start in which the events are on. Give them in order.
    ///
    /// The recording ends with the last. They are kept to as the session is [stepped](crate::Session::step).
    pub fn window(mut self, span: Range<Duration>) -> Self {
        self.options.windows.push(span);
        self
    }

    /// Compresses the records with zstd. As in perf, hardware trace stays as it is.
    pub fn compress(mut self, is_compressed: bool) -> Self {
        self.options.is_compressed = is_compressed;
        self
    }

    /// Records these registers of user space with each sample, as [this kernel](crate::kernel_arch) numbers them.
    pub fn user_registers(mut self, mask: Mask) -> Self {
        self.options.stacks.user_registers = Some(mask);
        self
    }

    /// Whether the side band of [per-thread](Self::per_thread) SPE or CoreSight has times, as it does by default.
    ///
    /// Without them, rows get their thread's last mappings. With them, perf fails on SPE that has
    /// context packets.
    pub fn timestamps(mut self, timestamps: bool) -> Self {
        self.options.is_untimed = !timestamps;
        self
    }

    /// Copies the binaries that have rows to this cache, such as [`BuildIdCache::in_home`], so that
    /// the recording keeps its names after a rebuild or a container's end. By default none are copied.
    ///
    /// The kernel's symbols go there too and, if PT or CoreSight traces it, its code.
    pub fn keep_binaries(mut self, cache: impl Into<Option<BuildIdCache>>) -> Self {
        self.options.cache = cache.into();
        self
    }

    /// Sets the command line that the recording says it was made by.
    pub fn command_line(mut self, words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.command_line = words.into_iter().map(Into::into).collect();
        self
    }

    /// Finds CPUs, PMUs and CoreSight devices in this tree, where sysfs is not at `/sys`.
    pub fn sysfs(mut self, sysfs: Sysfs) -> Self {
        self.options.sysfs = sysfs;
        self
    }

    /// Opens the events and their rings. Nothing is recorded yet, and the command has not run.
    pub fn open(self) -> Result<Ready, Error> {
        Ready::open(self.options)
    }
}
