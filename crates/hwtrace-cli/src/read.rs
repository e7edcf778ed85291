//! The subcommands that read a recording.

use std::io;
use std::path::Path;
use std::process::ExitCode;

use hwtrace::data::{AuxKind, BareTrace, PerfData};
use hwtrace::{Filter, Query, Recording, TraceBuffer, Warning};
use hwtrace_report::{Format, GapTally, Script};

use crate::read_args::{RawKind, Read, Shared};
use crate::{Failure, say, written};

const TEXT_ROWS: usize = 25;
const MAX_WARNINGS: usize = 20;

pub(crate) fn run(command: &Read) -> Result<ExitCode, Failure> {
    let shared = command.shared();
    let recording = open(shared)?;
    let filter = shared.filters.filter();
    filter.unmatched(&recording).iter().for_each(|name| say(format_args!("warning: {name}")));
    let query = shared.threads.into_iter().fold(recording.query().filter(filter), Query::threads);

    let Some(gaps) = written(write(command, &query))? else { return Ok(ExitCode::SUCCESS) };
    let mut warnings = recording.warnings();
    if let Read::Info { .. } = command {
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

fn open(shared: &Shared) -> Result<Recording<'static>, Failure> {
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

fn write(command: &Read, query: &Query<'_>) -> io::Result<GapTally> {
    let (Shared { format, filters, .. }, out) = (command.shared(), io::stdout());
    match *command {
        Read::Info { .. } => {
            if filters.filter() != Filter::new() {
                say("warning: filters have no effect on `info`");
            }
            hwtrace_report::info(query.recording(), *format, out)
        }
        Read::Dump { .. } => {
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
        Read::Script { lines, no_inline, .. } => {
            Script::new(*format).lines(lines).inlined(!no_inline).write(query, out)
        }
        Read::Report { by, top, .. } => {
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
