//! The subcommand that compares two recordings.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use hwtrace::{Finder, Progress, Recording};
use hwtrace_report::{Diff, View, Weight};

use crate::message::{Failure, say, written};
use crate::read_args::{Shared, weight};
use crate::{input, progress, remarks, stdout, verbose};

const EXAMPLES: &str = "\
Examples:
  hwtrace diff perf.data.old                            the last two runs, by function
  hwtrace diff a.data b.data --by source                which caches serve more loads, or fewer
  hwtrace diff a.data b.data --weight latency           where the waiting grew
  hwtrace diff a.data b.data --old-symfs a --symfs b    two builds, each with its archive";

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct DiffArgs {
    /// The earlier recording. FILE is the later one
    #[arg(value_name = "OLD")]
    old: PathBuf,
    /// What to compare
    #[arg(long, value_name = "VIEW", default_value_t, value_parser = view())]
    by: View,
    /// What a row weighs
    #[arg(long, default_value_t, value_parser = weight())]
    weight: Weight,
    /// How many rows to print [default: 25 as text, else all]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// As --symfs, for the earlier recording alone
    #[arg(long, value_name = "DIR")]
    old_symfs: Option<PathBuf>,
    #[command(flatten)]
    shared: Shared,
}

fn view() -> impl TypedValueParser<Value = View> {
    let names = Diff::VIEWS.iter().map(|&view| View::NAMES[view as usize]);
    PossibleValuesParser::new(names).try_map(|name| name.parse::<View>())
}

pub(crate) fn run(args: &DiffArgs) -> Result<ExitCode, Failure> {
    let DiffArgs { old, by, weight, top, old_symfs, shared } = args;
    if shared.verbose {
        verbose::enable();
    }
    let mut old = input::recording(old, shared)?;
    if let Some(symfs) = old_symfs {
        if !symfs.exists() {
            say(format_args!("warning: {} does not exist", symfs.display()));
        }
        old = old.with_finder(Finder::new().symfs(symfs));
    }
    let recordings = [old, input::recording(&shared.path(), shared)?];
    let progress = Progress::new();
    let [old, new] = recordings
        .each_ref()
        .map(|it| shared.query(it, shared.filters.filter()).progress(&progress));

    let diff = Diff::new(*by).ok_or("that view cannot be compared")?;
    let mut diff = diff.weight(*weight).top(shared.rows(*top));
    if let Some(width) = stdout::width() {
        diff = diff.width(width);
    }
    let outcome = progress::showing(&progress, !shared.verbose, |out| {
        diff.write(&old, &new, shared.format, out)
    });
    recordings.iter().try_for_each(Recording::check)?;
    let Some(remarks) = written(outcome)? else { return Ok(ExitCode::SUCCESS) };
    Ok(remarks::conclude(&remarks, &remarks::distinct_warnings(&recordings), shared))
}
