//! The `hwtrace` command: arguments in, library calls, bytes out.

mod diff;
mod export;
#[cfg(target_os = "linux")]
mod flight_args;
mod input;
#[cfg(target_os = "linux")]
mod live;
#[cfg(target_os = "linux")]
mod live_args;
mod message;
mod perf_flags;
mod progress;
mod read;
mod read_args;
mod remarks;
mod stdout;
mod stream;
mod verbose;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use hwtrace::regs::Arch;
use hwtrace_report::Format;

use crate::message::{say, written};

const EXAMPLES: &str = "\
Examples:
  hwtrace record -e arm_spe// -- ./app           trace a command, into perf.data
  hwtrace info                                   what perf.data holds, and what it lacks
  hwtrace report                                 the top functions and findings, on one screen
  hwtrace report --op load --min-latency 200     the functions with slow loads
  hwtrace script --format jsonl | jq .symbol     every row, for a program
  hwtrace export --to flamegraph -o app.svg      a picture of the call stacks
  ssh server cat perf.data | hwtrace report - --symfs server-root

Exit status: 0 read, perhaps with gaps; 1 not readable, or gaps under --strict; 2 wrong usage.";

/// Records and reads perf.data files: hardware trace and samples, timed, attributed and symbolised.
#[derive(Debug, Parser)]
#[command(name = "hwtrace", version, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    #[command(flatten)]
    Read(Box<read_args::Read>),
    /// Compare two recordings by name, with the largest change first
    Diff(Box<diff::DiffArgs>),
    #[cfg(target_os = "linux")]
    #[command(flatten)]
    Live(live_args::Live),
    /// List an architecture's registers, with their indices and masks
    Regs {
        /// Such as x86_64, arm64 or riscv64 [default: this machine's]
        #[arg(default_value = std::env::consts::ARCH, hide_default_value = true)]
        arch: Arch,
        /// How to write
        #[arg(long, default_value_t, value_parser = read_args::one_of::<Format>(Format::NAMES))]
        format: Format,
    },
    /// Print a script that makes a shell complete hwtrace's arguments
    #[command(after_help = "Example:\n  source <(hwtrace completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let outcome = match perf_flags::parse::<Cli>().command {
        Command::Read(command) => read::run(&command),
        Command::Diff(args) => diff::run(&args),
        #[cfg(target_os = "linux")]
        Command::Live(command) => live::run(command),
        Command::Regs { arch, format } => {
            written(hwtrace_report::registers(arch, format, io::stdout()))
                .map(|_| ExitCode::SUCCESS)
        }
        Command::Completions { shell } => {
            // The generator panics if a write fails.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "hwtrace", &mut script);
            written(io::stdout().write_all(&script)).map(|_| ExitCode::SUCCESS)
        }
    };
    outcome.unwrap_or_else(|error| {
        say(error);
        ExitCode::FAILURE
    })
}
