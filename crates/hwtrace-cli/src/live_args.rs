//! The arguments of the subcommands that talk to the running kernel.

use std::ffi::OsString;
use std::num::{NonZeroU64, NonZeroUsize};
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Subcommand};
use hwtrace_record::event::{Limits, page_size};
use hwtrace_record::{
    BranchFilter, BuildIdCache, CallGraph, Clock, CpuList, Pid, Rate, Recorder, SwitchAt, Tid,
};
use hwtrace_report::Format;

use crate::flight_args::Flight;
use crate::read_args::{Ids, ids, one_of};

const RECORD_EXAMPLES: &str = "\
Examples:
  hwtrace record -e arm_spe// -- ./app                 every kind of operation in a command
  hwtrace record -e arm_spe/min_latency=40/u -p 1234   a process's slow operations, until Ctrl-C
  hwtrace record -e cpu-clock -a -- sleep 10           the whole machine, for ten seconds
  hwtrace record --call-graph dwarf -- ./app           samples with their call stacks
  hwtrace record -az --switch-output=1m                the whole machine, in a file for each minute
  hwtrace record -e cs_etm/@tmc_etr0/u -- ./app        CoreSight trace, to a sink that `probe` lists
  hwtrace record -e intel_pt//u -S -- ./app            the newest trace, at each `kill -USR2`

The exit status is the command's: 128 plus the signal if one ended it, 126 or 127 if it cannot run.";

#[derive(Debug, Subcommand)]
pub(crate) enum Live {
    /// Record a command, a process or the whole machine
    #[command(after_help = RECORD_EXAMPLES)]
    Record(Box<Record>),
    /// Show what this machine can trace, and why not
    Probe {
        /// List what a copy of some machine's /sys offers
        #[arg(long, value_name = "DIR", default_value = "/sys")]
        sysfs: PathBuf,
        /// How to write
        #[arg(long, default_value_t, value_parser = one_of::<Format>(Format::NAMES))]
        format: Format,
    },
}

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("target").required(true).multiple(true)))]
pub(crate) struct Record {
    /// Events in perf's syntax, such as arm_spe/min_latency=40/u [default: cycles, else cpu-clock]
    #[arg(short, long)]
    event: Vec<String>,
    /// Where to write, or `-` for standard output. An existing file is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    pub(crate) output: PathBuf,
    /// Record all that runs
    #[arg(short, long, group = "target", conflicts_with_all = ["pid", "tid"])]
    all_cpus: bool,
    /// Record these processes
    #[arg(short, long, group = "target", value_parser = ids::<Pid>)]
    pid: Vec<Ids<Pid>>,
    /// Record these threads
    #[arg(short, long, group = "target", value_parser = ids::<Tid>)]
    tid: Vec<Ids<Tid>>,
    /// Record only on these CPUs, as in 0,4-7. Without -p or -t, that is all that runs there
    #[arg(short = 'C', long, group = "target", value_name = "CPUS")]
    cpu: Option<CpuList>,
    /// Give each thread its own rings, and do not follow what it starts
    #[arg(long, conflicts_with_all = ["all_cpus", "cpu"])]
    per_thread: bool,
    /// Sample once in this many events or operations [default for SPE: 4096]
    #[arg(short, long, value_name = "PERIOD", conflicts_with = "freq")]
    count: Option<NonZeroU64>,
    /// Sample this many times a second, or `max` [default: 4000]
    #[arg(short = 'F', long, value_name = "HERTZ", value_parser = frequency)]
    freq: Option<NonZeroU64>,
    /// The sizes of the rings for records and for trace, in pages or with K, M or G
    #[arg(short, long, value_name = "[DATA][,AUX]", value_parser = ring_sizes)]
    mmap_pages: Option<[Option<usize>; 2]>,
    /// Record call stacks: by frame pointers, by Intel's branch records, or by copying BYTES of the stack [default: 8192]
    #[arg(long, value_name = "fp|lbr|dwarf[,BYTES]")]
    call_graph: Option<CallGraph>,
    /// Record call stacks, by frame pointers unless --call-graph says otherwise
    #[arg(short = 'g')]
    frame_pointers: bool,
    /// Record the last taken branches with each sample
    #[arg(short, long, conflicts_with = "branch_filter")]
    branch_any: bool,
    /// The same, for only some branches, as in any_call,any_ret,u
    #[arg(short = 'j', long, value_name = "FILTERS")]
    branch_filter: Option<BranchFilter>,
    /// Record these registers, as in --user-regs=pc,sp, or with no list the general ones. `?` lists them
    #[arg(long, value_name = "LIST", num_args = 0..=1, require_equals = true, default_missing_value = "", group = "target")]
    pub(crate) user_regs: Option<String>,
    /// Keep only the newest trace, at each SIGUSR2 and at the end
    #[arg(short = 'S', long)]
    snapshot: bool,
    #[command(flatten)]
    flight: Flight,
    /// Record samples' data addresses, and the mappings of data
    #[arg(short, long)]
    data: bool,
    /// Record samples' weights, such as a load's latency
    #[arg(short = 'W', long)]
    weight: bool,
    /// Date the records by monotonic, monotonic_raw, realtime, boottime or tai [default: perf's clock]
    #[arg(short = 'k', long, value_name = "CLOCK")]
    clockid: Option<Clock>,
    /// Start this many milliseconds late, or record only in these spans and then stop, as in 10-20,30-40
    #[arg(short = 'D', long, value_name = "MS", value_delimiter = ',', value_parser = window, allow_negative_numbers = true)]
    delay: Vec<Range<Duration>>,
    /// Compress the records with zstd. Every LEVEL but 0 is the fastest
    #[arg(short = 'z', long, value_name = "LEVEL", num_args = 0..=1, require_equals = true, default_missing_value = "1", value_parser = clap::value_parser!(u8).range(..=22))]
    compression_level: Option<u8>,
    /// Rename FILE to FILE.TIME and start anew: at each SIGUSR2, at a size such as 100M, or after a time such as 30s
    #[arg(long, value_name = "signal|SIZE|TIME", num_args = 0..=1, require_equals = true, default_missing_value = "signal")]
    pub(crate) switch_output: Option<SwitchAt>,
    /// Keep only the newest N of the files that this run has completed
    #[arg(long, value_name = "N", requires = "switch_output")]
    pub(crate) switch_max_files: Option<NonZeroUsize>,
    /// Give times to the side band, which is the default
    #[arg(short = 'T', long)]
    timestamp: bool,
    /// Leave times out of --per-thread SPE's or CoreSight's side band, for perf. Rows then get the last mappings
    #[arg(long, conflicts_with = "timestamp", requires = "per_thread")]
    no_timestamp: bool,
    /// Copy no binaries, and nothing of the kernel, to the build-id cache in ~/.debug
    #[arg(short = 'N', long)]
    no_buildid_cache: bool,
    /// The command to run. With -a, -p, -t or -C it sets how long to record
    #[arg(group = "target", trailing_var_arg = true)]
    pub(crate) command: Vec<OsString>,
}

impl Record {
    /// All but the command and the registers.
    pub(crate) fn recorder(&self) -> Recorder {
        let mut recorder = Recorder::new()
            .system_wide(self.all_cpus)
            .processes(self.pid.concat())
            .threads(self.tid.concat())
            .weights(self.weight)
            .compress(self.compression_level > Some(0))
            .per_thread(self.per_thread)
            .snapshots(self.snapshot)
            .keep_binaries(BuildIdCache::in_home().filter(|_| !self.no_buildid_cache))
            .data_addresses(self.data)
            .timestamps(self.timestamp || !self.no_timestamp)
            .command_line(std::env::args_os().map(|word| word.to_string_lossy().into_owned()));
        for list in &self.event {
            recorder = recorder.events(list);
        }
        if let Some(cpus) = &self.cpu {
            recorder = recorder.cpus(cpus.clone());
        }
        if let Some(rate) = self.count.map(Rate::Period).or(self.freq.map(Rate::Frequency)) {
            recorder = recorder.rate(rate);
        }
        if let Some(filter) = self.branch_filter {
            recorder = recorder.branch_stacks(filter);
        } else if self.branch_any {
            recorder = recorder.branch_stacks(BranchFilter::ANY);
        }
        if let Some(call_graph) = self.call_graph {
            recorder = recorder.call_graph(call_graph);
        } else if self.frame_pointers {
            recorder = recorder.call_graph(CallGraph::FramePointers);
        }
        if let Some(clock) = self.clockid {
            recorder = recorder.clock(clock);
        }
        for window in &self.delay {
            recorder = recorder.window(window.clone());
        }
        if let Some([Some(bytes), _]) = self.mmap_pages {
            recorder = recorder.data_size(bytes);
        }
        if let Some([_, Some(bytes)]) = self.mmap_pages {
            recorder = recorder.aux_size(bytes);
        }
        self.flight.apply(recorder)
    }

    /// Refuses a number that was meant for an option, but that a space has made the command.
    pub(crate) fn check_optional_values(&self) -> Result<(), String> {
        let word = self.command.first().and_then(|word| word.to_str()).unwrap_or_default();
        if !word.starts_with(|c: char| c.is_ascii_digit()) {
            return Ok(());
        }
        let meant = if self.compression_level.is_some() && word.parse::<u8>().is_ok() {
            "-z"
        } else if self.switch_output == Some(SwitchAt::Request) && word.parse::<SwitchAt>().is_ok()
        {
            "--switch-output="
        } else {
            return Ok(());
        };
        Err(format!("after a space, `{word}` is the command to run; write `{meant}{word}`"))
    }
}

fn frequency(text: &str) -> Result<NonZeroU64, &'static str> {
    if text == "max" {
        let most = Limits::read().max_sample_rate().and_then(NonZeroU64::new);
        return most.ok_or("cannot read kernel.perf_event_max_sample_rate");
    }
    text.parse().map_err(|_| "expected a number above 0, or max")
}

fn window(text: &str) -> Result<Range<Duration>, &'static str> {
    let time = |text: &str| text.parse().ok().map(Duration::from_millis);
    let span = match text.split_once('-') {
        Some(("", "1")) => return Err("that waits for perf's --control, which hwtrace lacks"),
        Some((start, end)) => time(start).zip(time(end)),
        None => time(text).zip(Some(Duration::MAX)),
    };
    span.map(|(start, end)| start..end).ok_or("expected milliseconds, as in 500 or 10-20,30-40")
}

fn ring_sizes(text: &str) -> Result<[Option<usize>; 2], &'static str> {
    let size = |text: &str| match text {
        "" => Ok(None),
        _ => ring_bytes(text).map(Some).ok_or("expected a number of pages, or a size such as 4M"),
    };
    let (data, aux) = text.split_once(',').unwrap_or((text, ""));
    Ok([size(data)?, size(aux)?])
}

fn ring_bytes(text: &str) -> Option<usize> {
    let digits = text.trim_end_matches(|c: char| !c.is_ascii_digit());
    let unit = match &text[digits.len()..] {
        "" => page_size(),
        "B" | "b" => 1,
        "K" | "k" => 1 << 10,
        "M" | "m" => 1 << 20,
        "G" | "g" => 1 << 30,
        _ => return None,
    };
    digits.parse::<usize>().ok()?.checked_mul(unit).filter(|&bytes| bytes > 0)
}
