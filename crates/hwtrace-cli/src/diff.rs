//! The subcommand that compares two recordings.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use hwtrace::{Finder, Progress, Query, Recording};
use hwtrace_report::{Diff, Format, Remarks, View, Weight};

use crate::read::{TEXT_ROWS, open_at, terminal_width, warn};
use crate::read_args::{Shared, weight};
use crate::{Failure, progress, say, verbose, written};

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
    let mut old = open_at(old, shared)?;
    if let Some(symfs) = old_symfs {
        if !symfs.exists() {
            say(format_args!("warning: {} does not exist", symfs.display()));
        }
        old = old.with_finder(Finder::new().symfs(symfs));
    }
    let recordings = [old, open_at(&shared.path(), shared)?];
    let threads = if shared.verbose { Some(NonZeroUsize::MIN) } else { shared.threads };
    let progress = Progress::new();
    let [old, new] = recordings.each_ref().map(|recording| {
        let query = recording.query().filter(shared.filters.filter()).progress(&progress);
        threads.into_iter().fold(query, Query::threads)
    });

    let top = top.unwrap_or(if shared.format == Format::Text { TEXT_ROWS } else { usize::MAX });
    let diff = Diff::new(*by).ok_or("that view cannot be compared")?.weight(*weight).top(top);
    let diff = terminal_width().into_iter().fold(diff, Diff::width);
    let outcome = progress::showing(&progress, !shared.verbose, |out| {
        diff.write(&old, &new, shared.format, out)
    });
    recordings.iter().try_for_each(Recording::check)?;
    let Some(Remarks { gaps, notes, .. }) = written(outcome)? else {
        return Ok(ExitCode::SUCCESS);
    };
    notes.iter().for_each(say);
    let mut warnings = recordings[0].warnings();
    let said = Vec::from_iter(warnings.iter().map(ToString::to_string));
    warnings
        .extend(recordings[1].warnings().into_iter().filter(|it| !said.contains(&it.to_string())));
    warn(&warnings);
    if !gaps.is_empty() {
        say(&gaps);
    }
    Ok(if shared.strict && !gaps.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
