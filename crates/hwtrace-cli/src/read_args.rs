//! The arguments of the subcommands that read a recording.

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand, ValueEnum};
use hwtrace::data::AuxKind;
use hwtrace::spe::OperationKind;
use hwtrace::{Cpu, Filter, Finder, MemorySource, Pid, Query, Recording, Tid, Time};
use hwtrace_report::{ExportFormat, Format, View, Weight};

const TEXT_ROWS: usize = 25;

const INFO_EXAMPLES: &str = "\
Examples:
  hwtrace info                          what perf.data holds, and what it lacks
  hwtrace info --symfs server-root      which binaries are still missing from a copy";

const DUMP_EXAMPLES: &str = "\
Examples:
  hwtrace dump --cpu 3 | less           one CPU's packets
  hwtrace dump --raw spe buffer.bin     a bare trace buffer";

const SCRIPT_EXAMPLES: &str = "\
Examples:
  hwtrace script --op load --min-latency 200 --lines     slow loads, with their source lines
  hwtrace script --time 12.5,12.6 --format jsonl         a tenth of a second, for a program
  hwtrace script --calls --tid 41                        a traced thread's calls, with their durations";

const REPORT_EXAMPLES: &str = "\
Examples:
  hwtrace report                               SPE: the top functions and findings, on one screen
  hwtrace report --by instruction --op load    the slowest loads, with their source lines
  hwtrace report --by source                   which caches served the loads, and how fast
  hwtrace report --by sharing                  contended cache lines, and whether falsely so
  hwtrace report --by variable --source dram   the data that came from memory
  hwtrace report --by caller --symbol malloc   who calls it
  hwtrace report --by duration                 how long traced calls took, and the slowest
  hwtrace report --by line --symbol parse      one function's lines
  hwtrace report --by branch --format csv      every branch and its miss rate, for a spreadsheet";

const ANNOTATE_EXAMPLES: &str = "\
Examples:
  hwtrace annotate --symbol parse                       where in a function the time goes
  hwtrace annotate --symbol parse --weight latency      which of its loads are slow
  hwtrace annotate --symbol parse --source-dir ~/app    with sources that have moved";

const EXPORT_EXAMPLES: &str = "\
Examples:
  hwtrace export --to parquet -o app.parquet                    for DuckDB, Polars or Spark
  hwtrace export --to flamegraph -o app.svg                     for a browser
  hwtrace export --to pprof -o app.pb.gz                        for go tool pprof
  hwtrace export --to perfetto --min-duration 1us -o app.pb     traced calls, as a timeline
  hwtrace export --to bolt --dso app -o app.preagg              for perf2bolt --pa
  hwtrace export runs/*.data --to autofdo --dso app -o app.txt  several recordings, added up";

const ARCHIVE_EXAMPLES: &str = "\
Examples:
  hwtrace archive -o binaries           on the recorded machine
  hwtrace report --symfs binaries       on any machine, at any later time";

#[derive(Debug, Subcommand)]
pub(crate) enum Read {
    /// Show the machine, events, clock, threads, trace sizes, losses and binaries
    #[command(after_help = INFO_EXAMPLES)]
    Info {
        #[command(flatten)]
        shared: Shared,
    },
    /// Print every trace packet, as `perf report -D` does
    #[command(after_help = DUMP_EXAMPLES)]
    Dump {
        #[command(flatten)]
        shared: Shared,
    },
    /// Print a row for each SPE record, taken branch, sample and gap, in time order
    #[command(after_help = SCRIPT_EXAMPLES)]
    Script {
        /// Print PT or ETM as calls, each with its duration, in place of branches
        #[arg(long)]
        calls: bool,
        /// Print PT or ETM as every instruction that ran, in place of branches
        #[arg(long, conflicts_with = "calls")]
        instructions: bool,
        /// Add each instruction's and frame's source file and line
        #[arg(long)]
        lines: bool,
        /// Leave inlined calls out of stacks, which is faster
        #[arg(long)]
        no_inline: bool,
        #[command(flatten)]
        shared: Shared,
    },
    /// Print a ranked table, or for Arm SPE a summary of them all
    #[command(after_help = REPORT_EXAMPLES)]
    Report {
        /// What to rank [default: function; as text, the summary of an SPE recording]
        #[arg(long, value_name = "VIEW", value_parser = one_of::<View>(View::NAMES))]
        by: Option<View>,
        /// What ranks the rows [default: latency for instructions, else period]
        #[arg(long, value_parser = weight())]
        weight: Option<Weight>,
        /// How many rows to print [default: 25 as text, else all]
        #[arg(long, value_name = "N")]
        top: Option<usize>,
        /// Print a table for each so many seconds of a stream, as they pass
        #[arg(long, value_name = "SECONDS", value_parser = interval, conflicts_with = "raw")]
        interval: Option<Duration>,
        #[command(flatten)]
        shared: Shared,
    },
    /// Print the source lines and instructions of the function --symbol, each with its weight
    #[command(after_help = ANNOTATE_EXAMPLES, mut_arg("symbol", |arg| arg.required(true)))]
    Annotate {
        /// What a row weighs
        #[arg(long, default_value_t, value_parser = weight())]
        weight: Weight,
        /// Also seek source files here, by the end of their paths
        #[arg(long, value_name = "DIR")]
        source_dir: Vec<PathBuf>,
        #[command(flatten)]
        shared: Shared,
    },
    /// Write another tool's format
    #[command(after_help = EXPORT_EXAMPLES)]
    Export {
        #[command(flatten)]
        export: ExportArgs,
        #[command(flatten)]
        shared: Shared,
    },
    /// Gather the binaries, debug files and JIT files that a recording needs, to serve as --symfs
    #[command(after_help = ARCHIVE_EXAMPLES)]
    Archive {
        /// The directory to make
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
        #[command(flatten)]
        shared: Shared,
    },
}

impl Read {
    pub(crate) fn shared(&self) -> &Shared {
        match self {
            Self::Info { shared }
            | Self::Dump { shared }
            | Self::Script { shared, .. }
            | Self::Report { shared, .. }
            | Self::Annotate { shared, .. }
            | Self::Archive { shared, .. }
            | Self::Export { shared, .. } => shared,
        }
    }
}

#[derive(Debug, Args)]
pub(crate) struct ExportArgs {
    /// The format. `bolt` and `autofdo` are of one binary: the busiest, or that of --dso
    #[arg(long, value_name = "FORMAT", value_parser = one_of::<ExportFormat>(ExportFormat::NAMES))]
    pub(crate) to: ExportFormat,
    /// Where to write, or `-` for standard output
    #[arg(short, long, value_name = "OUT")]
    pub(crate) output: PathBuf,
    /// The recording's name, in Parquet's rows and a flame graph's title [default: its path]
    #[arg(long)]
    pub(crate) name: Option<String>,
    /// Leave shorter calls out of `perfetto`, as in 500ns, 20us or 1.5ms
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub(crate) min_duration: Option<Duration>,
    /// What a sample weighs in `folded`, `flamegraph` and `pprof` [default: period]
    #[arg(long, value_parser = weight())]
    pub(crate) weight: Option<Weight>,
    /// Leave inlined calls out of stacks, which is faster
    #[arg(long)]
    pub(crate) no_inline: bool,
    /// More recordings, which `bolt` and `autofdo` add up
    #[arg(index = 2, value_name = "MORE")]
    pub(crate) more: Vec<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct Shared {
    /// The recording or OpenCSD snapshot, or `-` for standard input [default: perf.data]
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,
    /// The recording, as perf takes it
    #[arg(short, long, value_name = "FILE", conflicts_with = "file")]
    input: Option<PathBuf>,
    /// Read a bare trace buffer, not a perf.data
    #[arg(long, value_name = "KIND")]
    pub(crate) raw: Option<RawKind>,
    /// How to write
    #[arg(long, default_value_t, value_parser = one_of::<Format>(Format::NAMES))]
    pub(crate) format: Format,
    /// How many threads to work on [default: one for each core]
    #[arg(short = 'j', long, value_name = "THREADS")]
    threads: Option<NonZeroUsize>,
    /// Log the decoders' steps to standard error, and work on one thread so that they are in order
    #[arg(short, long)]
    pub(crate) verbose: bool,
    /// Exit with 1 if there is any gap
    #[arg(long)]
    pub(crate) strict: bool,
    #[command(flatten)]
    pub(crate) symbols: Symbols,
    #[command(flatten)]
    pub(crate) filters: Filters,
}

impl Shared {
    pub(crate) fn path(&self) -> PathBuf {
        self.file.clone().or_else(|| self.input.clone()).unwrap_or_else(|| "perf.data".into())
    }

    pub(crate) fn query<'r>(&self, recording: &'r Recording<'_>, filter: Filter) -> Query<'r> {
        let query = recording.query().filter(filter);
        match self.threads {
            _ if self.verbose => query.threads(NonZeroUsize::MIN),
            Some(threads) => query.threads(threads),
            None => query,
        }
    }

    /// How many rows a table gets, given `--top`.
    pub(crate) fn rows(&self, top: Option<usize>) -> usize {
        top.unwrap_or(if self.format == Format::Text { TEXT_ROWS } else { usize::MAX })
    }

    /// The words that would name the same recording and binaries to another command.
    pub(crate) fn input_words(&self) -> String {
        let Symbols { symfs, vmlinux, kallsyms, elf } = &self.symbols;
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        let mut words = Vec::from_iter(self.file.iter().chain(&self.input).map(text));
        for (flag, path) in [("--symfs", symfs), ("--vmlinux", vmlinux), ("--kallsyms", kallsyms)] {
            words.extend(path.iter().flat_map(|path| [flag.to_owned(), text(path)]));
        }
        for (path, bias) in elf {
            words.extend(["--elf".to_owned(), format!("{path}@{bias:#x}")]);
        }
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum RawKind {
    /// Arm SPE
    Spe,
    /// Intel PT
    Pt,
}

impl From<RawKind> for AuxKind {
    fn from(kind: RawKind) -> Self {
        match kind {
            RawKind::Spe => Self::ARM_SPE,
            RawKind::Pt => Self::INTEL_PT,
        }
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Symbols")]
pub(crate) struct Symbols {
    /// Find binaries under this copy of the recorded machine's files, and not on this host
    #[arg(long, value_name = "DIR")]
    pub(crate) symfs: Option<PathBuf>,
    /// The recorded kernel's ELF file
    #[arg(long, value_name = "FILE")]
    pub(crate) vmlinux: Option<PathBuf>,
    /// A copy of the recorded machine's /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    pub(crate) kallsyms: Option<PathBuf>,
    /// Code that no mapping explains, as with --raw, and how far above its link addresses it ran
    #[arg(long, value_name = "FILE[@BIAS]", value_parser = placed_file)]
    pub(crate) elf: Vec<(String, u64)>,
}

impl Symbols {
    pub(crate) fn finder(&self) -> Finder {
        let mut finder = Finder::new();
        if let Some(path) = &self.symfs {
            finder = finder.symfs(path);
        }
        if let Some(path) = &self.vmlinux {
            finder = finder.vmlinux(path);
        }
        if let Some(path) = &self.kallsyms {
            finder = finder.kallsyms(path);
        }
        finder
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Filters (most take a list, as in --tid 41,42)")]
pub(crate) struct Filters {
    /// Processes
    #[arg(long, value_parser = ids::<Pid>)]
    pid: Vec<Ids<Pid>>,
    /// Threads
    #[arg(long, value_parser = ids::<Tid>)]
    pub(crate) tid: Vec<Ids<Tid>>,
    /// CPUs, as in 0,4-7
    #[arg(long, value_delimiter = ',', value_parser = cpu_range)]
    cpu: Vec<RangeInclusive<u16>>,
    /// Thread names
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    comm: Vec<String>,
    /// Binaries, by recorded path or file name
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(crate) dso: Vec<String>,
    /// A function, by its name. Repeat it for more
    #[arg(long, value_name = "NAME")]
    pub(crate) symbol: Vec<String>,
    /// Recorded events, such as cycles, or SPE events, such as l1d-refill
    #[arg(long, value_name = "NAME")]
    event: Vec<String>,
    /// SPE operations: load, store, branch or other
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    op: Vec<OperationKind>,
    /// Where loads found their data, such as l2, peer-core or dram
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    source: Vec<MemorySource>,
    /// The least total latency of an SPE record, or weight of a sample
    #[arg(long, value_name = "CYCLES")]
    min_latency: Option<u64>,
    /// A window in seconds, with both ends included. Either may be left out
    #[arg(long, value_name = "START,END", value_parser = time_window)]
    time: Option<RangeInclusive<Time>>,
}

impl Filters {
    pub(crate) fn cpus(&self) -> Vec<Cpu> {
        self.cpu.iter().cloned().flatten().map(|cpu| Cpu(cpu.into())).collect()
    }

    pub(crate) fn filter(&self) -> Filter {
        self.filter_but_dso().dsos(&self.dso)
    }

    pub(crate) fn filter_but_dso(&self) -> Filter {
        let mut filter = Filter::new()
            .pids(self.pid.concat())
            .tids(self.tid.concat())
            .cpus(self.cpus())
            .comms(&self.comm)
            .ops(self.op.clone())
            .symbols(&self.symbol)
            .sources(self.source.clone())
            .events(self.event.iter().flat_map(|list| event_list(list)));
        if let Some(cycles) = self.min_latency {
            filter = filter.min_latency(cycles);
        }
        if let Some(times) = self.time.clone() {
            filter = filter.time(times);
        }
        filter
    }
}

/// Splits at commas, but not those among an event's terms, as in `cpu/event=1,umask=2/`.
fn event_list(list: &str) -> impl Iterator<Item = &str> {
    let mut in_terms = false;
    list.split(move |c| {
        in_terms ^= c == '/';
        c == ',' && !in_terms
    })
}

pub(crate) fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = hwtrace_report::UnknownName> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse::<T>())
}

pub(crate) fn weight() -> impl TypedValueParser<Value = Weight> {
    let named = |name: String| Weight::ALL.iter().copied().find(|weight| weight.name() == name);
    let names = PossibleValuesParser::new(Weight::ALL.iter().map(|weight| weight.name()));
    names.try_map(move |name| named(name).ok_or("expected a kind of weight"))
}

/// The value of one `--pid` or `--tid`. Under its own name, clap would take it for many values.
pub(crate) type Ids<T> = Vec<T>;

/// `pidof` parts ids with spaces, and `pgrep` with line ends.
pub(crate) fn ids<T: FromStr>(text: &str) -> Result<Ids<T>, &'static str> {
    let words = text.split(',').flat_map(str::split_whitespace);
    let ids: Option<Vec<T>> = words.map(|word| word.parse().ok()).collect();
    ids.filter(|ids| !ids.is_empty()).ok_or("expected ids, such as 41,42")
}

fn cpu_range(text: &str) -> Result<RangeInclusive<u16>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("expected a CPU number up to 65535, or a range such as 4-7"),
    }
}

fn time_window(text: &str) -> Result<RangeInclusive<Time>, String> {
    let (start, end) =
        text.split_once(',').ok_or("expected START,END in seconds, such as 12.5,13")?;
    let bound = |text: &str, open| match text.trim() {
        "" => Ok(open),
        seconds => seconds.parse::<Time>().map_err(|error| error.to_string()),
    };
    let window = bound(start, Time::MIN)?..=bound(end, Time::MAX)?;
    if window.is_empty() { Err("the window ends before it starts".to_owned()) } else { Ok(window) }
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    const EXPECTED: &str = "expected a time with its unit, such as 500ns, 20us or 1.5ms";
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    for (unit, seconds) in [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0)] {
        if let Some(number) = text.strip_suffix(unit) {
            let number: f64 = number.trim().parse().map_err(|_| EXPECTED)?;
            return Duration::try_from_secs_f64(number * seconds).map_err(|_| EXPECTED);
        }
    }
    Err(EXPECTED)
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let interval = duration(text).or_else(|_| duration(&format!("{text}s"))).ok();
    interval.filter(|it| !it.is_zero()).ok_or("expected some seconds, such as 2 or 0.5")
}

/// A path may hold an `@` too, so only a number after the last one is a bias.
fn placed_file(text: &str) -> Result<(String, u64), String> {
    let is_bias =
        |it: &str| it.starts_with(|c: char| c.is_ascii_digit()) && !it.contains(['/', '.']);
    let Some((path, bias)) = text.rsplit_once('@').filter(|(_, bias)| is_bias(bias)) else {
        return Ok((text.to_owned(), 0));
    };
    let number = match bias.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => bias.parse(),
    };
    let number = number.map_err(|_| format!("`{bias}` is not a number such as 0x7f00"))?;
    Ok((path.to_owned(), number))
}
