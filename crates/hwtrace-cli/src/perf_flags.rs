//! Answers to what perf's users will type, where clap would guess at a similar spelling.

use std::ffi::OsString;

use clap::Parser;
use clap::error::{ContextKind, ErrorKind};

use crate::message::say;

/// Words of perf's, parted by spaces, and our way to do what they do.
type Ways = &'static [(&'static str, &'static str)];

const COMMANDS: Ways = &[
    ("top", "use `hwtrace record -a -o - | hwtrace report --interval 1 -`"),
    ("list", "`hwtrace probe` shows what this machine can record"),
    ("evlist buildid-list", "`hwtrace info` lists the events and the binaries"),
    ("buildid-cache", "`record` fills the cache, and `hwtrace archive` gathers the binaries"),
    ("c2c", "record SPE, or memory events with -d -W, and use `hwtrace report --by sharing`"),
    ("mem", "record SPE, or memory events with -d -W, and use `hwtrace report --by source`"),
    ("inject", "jitdumps and trace are read as they are; for PGO, see `hwtrace export`"),
    ("data", "`hwtrace export` and `hwtrace script --format jsonl` convert a recording"),
    ("stat", "hwtrace only samples and traces; a program can count with the crate hwtrace-event"),
];

const RECORD: Ways = &[
    ("-u --uid -G --cgroup", "name the processes, as in -p \"$(pgrep -u USER)\", or record -a"),
    ("-i --no-inherit", "--per-thread does not follow what a thread starts"),
    ("-I --intr-regs", "--user-regs records the registers of user space"),
    ("-q --quiet", "notes go to standard error, so add 2>/dev/null"),
    ("-v --verbose", "`hwtrace probe` says what can be recorded, and `hwtrace info` what was"),
    ("-s --stat --running-time", "the modifier S reads counters, as in '{cycles,instructions}:S'"),
    ("-B --no-buildid", "build ids come with each mapping; -N copies no binaries"),
    ("--buildid-all --buildid-mmap", "leave it out: every mapping has its build id"),
    ("-P --period -R --raw-samples", "leave it out: periods and tracepoints' fields are recorded"),
    ("--sample-cpu --sample-identifier", "leave it out: every sample has that"),
    ("--strict-freq", "leave it out: a frequency that is too high is always an error"),
    ("--kcore", "leave it out: with kernel trace, the kernel's code is saved"),
    ("--switch-events", "trace comes with switches; else add -e sched:sched_switch"),
    ("--all-user --user-callchains", "give the events the modifier u, as in cycles:u"),
    ("--all-kernel --kernel-callchains", "give the events the modifier k, as in cycles:k"),
    ("--group", "put the events in braces, as in '{cycles,instructions}'"),
    ("--timestamp-filename", "--switch-output gives each file its time"),
    ("--max-size --overwrite", "use --switch-output=SIZE --switch-max-files=N, or for trace -S"),
    ("--switch-output-event", "--snapshot-on SYMBOL keeps trace when a function is called"),
    ("--control", "-D sets when events are on, and SIGUSR2 takes a snapshot or switches files"),
    ("--phys-data", "SPE records physical addresses with arm_spe/pa_enable=1/"),
    ("--no-buffering", "leave it out: a pipe is flushed ten times a second"),
    ("-r --realtime --aio --threads --affinity --mmap-flush", "against losses, use a larger -m"),
];

const REPORT: Ways = &[
    ("-s --sort --hierarchy", "choose a view with --by, as in --by dso, thread, cpu or line"),
    ("--children", "leave it out: with stacks or flow, each function has an `inclusive` column"),
    ("--no-children", "leave it out: functions are ranked by their own weight"),
    (
        "-g --call-graph -G --inverted -p --parent",
        "use --by caller or --by callee with --symbol NAME, or `hwtrace export --to flamegraph`",
    ),
    ("-n --show-nr-samples --show-total-period", "leave it out: the table has those columns"),
    ("-b --branch-stack --branch-history", "use --by branch or --by edge"),
    ("--mem-mode", "use --by source, variable or sharing"),
    ("--percent-limit", "limit the rows with --top N"),
    ("-T", "use --by thread"),
    ("--group", "leave it out: each event gets a table, and --event NAME chooses one"),
    ("--stats --tasks --mmaps", "use `hwtrace info`"),
    ("--time-quantum", "use --interval SECONDS, or --time START,END"),
];

const SCRIPT: Ways = &[
    ("--call-trace --call-ret-trace", "use --calls"),
    ("--insn-trace --xed", "use --instructions"),
    ("-s --script -g --gen-script --dlfilter", "pipe --format jsonl to a program of yours"),
    ("-G --hide-call-graph --max-stack", "use --format jsonl, and drop or cut the key `stack`"),
    ("--inline", "leave it out: stacks have their inlined calls, unless you give --no-inline"),
    ("--show-lost-events", "leave it out: each loss is a row"),
    ("--show-mmap-events --show-task-events --show-switch-events", "-v logs those records"),
    ("-a --all-cpus", "leave it out: all CPUs are shown"),
];

/// For every command that reads.
const READING: Ways = &[
    ("--stdio --stdio2 --stdio-color --tui --gtk", "leave it out: the output is always plain text"),
    (
        "--itrace",
        "leave it out: trace is always decoded, to a row for each SPE record or taken branch; see \
         also `script --calls` and `script --instructions`",
    ),
    ("-F --fields", "--format jsonl or csv has every field; pick some as in `| jq '[.time, .ip]'`"),
    ("-t --field-separator", "use --format csv"),
    ("-D --dump-raw-trace", "`hwtrace dump` prints the packets of trace"),
    ("--header --header-only -I --show-info", "use `hwtrace info`"),
    ("-C", "use --cpu"),
    ("-c --comms", "use --comm"),
    ("-d --dsos", "use --dso"),
    ("-S --symbols --symbol-filter", "use --symbol"),
    ("-k", "use --vmlinux"),
    ("-f --force", "leave it out: a file is read whoever owns it"),
    ("-q --quiet", "warnings go to standard error, so add 2>/dev/null"),
    ("--ns", "leave it out: times are always to the nanosecond"),
    ("--demangle --demangle-kernel", "leave it out: names are always demangled"),
    ("--full-source-path", "`script --lines`, --by line and `annotate` show the source"),
];

/// perf's other flags, for which we have no way.
const OTHERS: &str = "--addr-range --all-cgroups --asm-raw --aux-sample --code-page-size \
    --data-page-size --debuginfod --deltatime --disable-order --disassembler-style --dry-run \
    --exclude-other --exclude-perf --graph-function --guest-code --guestkallsyms --guestmodules \
    --guestmount --guestvmlinux --hide-unresolved --ignore-callees --ignore-vmlinux --inline \
    --max-blocks --max-stack --modules --namespaces --no-bpf-event --no-demangle --no-inline \
    --no-samples --num-thread-synthesize --objdump --off-cpu --per-event-dump --percent-type \
    --percentage --prefix --pretty --proc-map-timeout --raw-trace --reltime --samples \
    --show-cpu-utilization --skip-empty --socket-filter --stitch-lbr --stop-bt --switch-off \
    --switch-on --synth --tail-synthesize --timestamp-boundary --total-cycles --transaction";

/// Parses the program's arguments, or says what is wrong with them and exits.
pub(crate) fn parse<T: Parser>() -> T {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    loop {
        let error = match T::try_parse_from(&words) {
            Ok(parsed) => return parsed,
            Err(error) => error,
        };
        let unknown = match error.kind() {
            ErrorKind::UnknownArgument => error.get(ContextKind::InvalidArg),
            ErrorKind::InvalidSubcommand => error.get(ContextKind::InvalidSubcommand),
            _ => None,
        };
        let unknown = unknown.map(ToString::to_string).unwrap_or_default();
        // clap cannot take an optional value that is attached, as in `-z3` or `-az3`.
        if let Some(digit) = unknown.strip_prefix('-').filter(|it| it.parse::<u8>().is_ok())
            && let Some(word) = words.iter_mut().find(|word| has_level(word, digit))
        {
            *word = word.to_string_lossy().replacen('z', "z=", 1).into();
            continue;
        }
        let command = words.get(1).and_then(|word| word.to_str()).unwrap_or_default();
        let Some(way) = way(command, &unknown) else { error.exit() };
        say(format_args!("`{unknown}` is perf's; {way}"));
        std::process::exit(error.exit_code());
    }
}

/// Whether `-z` and this digit follow nothing but flags that take no value.
fn has_level(word: &OsString, digit: &str) -> bool {
    let flags = word.to_str().and_then(|word| word.strip_prefix('-')).unwrap_or_default();
    let rest = flags.trim_start_matches(['a', 'b', 'd', 'g', 'N', 'S', 'T', 'W']);
    rest.strip_prefix('z').is_some_and(|level| level.starts_with(digit))
}

fn way(command: &str, unknown: &str) -> Option<&'static str> {
    let tables: &[Ways] = match command {
        _ if command == unknown => &[COMMANDS],
        "record" => &[RECORD],
        "report" | "diff" => &[REPORT, READING],
        "script" => &[SCRIPT, READING],
        "info" | "dump" | "annotate" | "export" => &[READING],
        _ => return None,
    };
    let mut ways =
        tables.iter().copied().flatten().chain(&[(OTHERS, "hwtrace has no such option")]);
    ways.find(|(words, _)| words.split(' ').any(|word| word == unknown)).map(|&(_, way)| way)
}
