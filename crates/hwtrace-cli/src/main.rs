//! The `hwtrace` command: arguments in, library calls, bytes out.

mod args;

use std::error::Error;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use hwtrace::data::{AuxKind, BareTrace, PerfData};
use hwtrace::{Filter, Query, Recording, TraceBuffer, Warning};
use hwtrace_report::{Format, GapTally, Printable, Script};

use crate::args::{Cli, Command, RawKind, Shared};

const TEXT_ROWS: usize = 25;
const MAX_WARNINGS: usize = 20;

fn main() -> ExitCode {
    run(&Cli::parse().command).unwrap_or_else(|error| {
        say(error);
        ExitCode::FAILURE
    })
}

fn run(command: &Command) -> Result<ExitCode, Box<dyn Error>> {
    let shared = command.shared();
    let recording = open(shared)?;
    let filter = shared.filters.filter();
    filter.unmatched(&recording).iter().for_each(|name| say(format_args!("warning: {name}")));
    let query = shared.threads.into_iter().fold(recording.query().filter(filter), Query::threads);

    let gaps = match write(command, &query) {
        Ok(gaps) => gaps,
        // The reader has all that it wants, as with `| head`.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(ExitCode::SUCCESS),
        Err(error) => return Err(format!("cannot write the output: {error}").into()),
    };
    let mut warnings = recording.warnings();
    if let Command::Info { .. } = command {
        warnings.retain(|warning| !matches!(warning, Warning::Binary(_)));
    }
    warnings.iter().take(MAX_WARNINGS).for_each(|warning| say(format_args!("warning: {warning}")));
    if warnings.len() > MAX_WARNINGS {
        say(format_args!(
            "{} more warnings; `hwtrace info` lists all that is missing",
            warnings.len() - MAX_WARNINGS
        ));
    }
    if !gaps.is_empty() {
        say(&gaps);
    }
    Ok(if shared.strict && !gaps.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn open(shared: &Shared) -> Result<Recording<'static>, Box<dyn Error>> {
    let (path, symbols) = (shared.path(), &shared.symbols);
    let is_piped = path == Path::new("-");
    let data = match shared.raw {
        None if is_piped => PerfData::from_reader(io::stdin()),
        None => PerfData::open(&path),
        Some(RawKind::Spe) => {
            let trace =
                if is_piped { BareTrace::from_reader(io::stdin()) } else { BareTrace::open(&path) };
            trace.and_then(|trace| trace.into_perf_data(AuxKind::ARM_SPE))
        }
    };
    let data = data.map_err(|error| {
        error.in_file(if is_piped { Path::new("standard input") } else { &path })
    })?;
    for absent in [&symbols.symfs, &symbols.vmlinux, &symbols.kallsyms]
        .into_iter()
        .flatten()
        .filter(|path| !path.exists())
    {
        say(format_args!("warning: {} does not exist", absent.display()));
    }
    let (mut recording, finder) = (Recording::new(data), symbols.finder());
    for (path, bias) in &symbols.elf {
        recording = recording.with_binary(path, finder.open(path)?, *bias);
    }
    Ok(recording.with_finder(finder))
}

fn write(command: &Command, query: &Query<'_>) -> io::Result<GapTally> {
    let (Shared { format, filters, .. }, out) = (command.shared(), io::stdout());
    match *command {
        Command::Info { .. } => {
            if filters.filter() != Filter::new() {
                say("warning: filters have no effect on `info`");
            }
            hwtrace_report::info(query.recording(), *format, out)
        }
        Command::Dump { .. } => {
            let (cpus, tids) = (filters.cpus(), &filters.tid);
            if filters.filter() != Filter::new().cpus(cpus.clone()).tids(tids.clone()) {
                say("warning: of the filters, only --cpu and --tid have an effect on `dump`");
            }
            let wanted = |buffer: &TraceBuffer| {
                (cpus.is_empty() || buffer.cpu().is_some_and(|cpu| cpus.contains(&cpu)))
                    && (tids.is_empty() || buffer.tid().is_some_and(|tid| tids.contains(&tid)))
            };
            hwtrace_report::dump(query.recording(), wanted, *format, out)
        }
        Command::Script { lines, .. } => Script::new(*format).lines(lines).write(query, out),
        Command::Report { by, top, .. } => {
            let (mut table, gaps) = hwtrace_report::report(query, by);
            table.truncate(top.unwrap_or(if *format == Format::Text {
                TEXT_ROWS
            } else {
                usize::MAX
            }));
            table.write(*format, out).map(|()| gaps)
        }
    }
}

/// One line on standard error. If that is closed, there is nobody to tell.
fn say(message: impl Display) {
    _ = writeln!(io::stderr(), "hwtrace: {}", Printable(message));
}
