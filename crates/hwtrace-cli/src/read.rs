//! The subcommands that read a recording.

use std::collections::HashSet;
use std::io;
use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use hwtrace::{Cpu, Filter, Progress, Query, Recording, Symbolizer, Tid, Warning};
use hwtrace_report::{Annotate, ExportError, Format, Intervals, Remarks, Report, Script, Summary};

use crate::read_args::{ExportArgs, Read, Shared};
use crate::{Failure, export, input, progress, say, stream, verbose, written};

pub(crate) const TEXT_ROWS: usize = 25;
const MAX_WARNINGS: usize = 20;

pub(crate) fn run(command: &Read) -> Result<ExitCode, Failure> {
    let shared = command.shared();
    if shared.verbose {
        verbose::enable();
    }
    #[cfg(target_os = "linux")]
    if let Read::Script { .. } | Read::Export { .. } | Read::Dump { .. } = command {
        crate::stdout::grow_pipe();
    }
    let filter = match command {
        Read::Archive { output, .. } => return archive(shared, output),
        Read::Export { export, .. } if !export.more.is_empty() => return add_up(export, shared),
        Read::Script { calls: false, .. }
            if shared.raw.is_none() && input::is_stream(&shared.path()) =>
        {
            return script_stream(command);
        }
        &Read::Report { interval: Some(interval), .. } => return report_stream(command, interval),
        Read::Export { export, .. } => export::check(export, shared)?,
        _ => shared.filters.filter(),
    };
    let recording = Arc::new(open(shared)?);
    filter.unmatched(&recording).iter().for_each(|name| say(format_args!("warning: {name}")));
    let threads = if shared.verbose { Some(NonZeroUsize::MIN) } else { shared.threads };
    let progress = Progress::new();
    let query = recording.query().filter(filter).progress(&progress);
    let query = threads.into_iter().fold(query, Query::threads);

    let outcome = input::unchanged(&recording, || {
        progress::showing(&progress, !shared.verbose, |out| write(command, &query, true, out))
    });
    let Some(Remarks { gaps, notes, .. }) = outcome? else {
        return Ok(ExitCode::SUCCESS);
    };
    notes.iter().for_each(say);
    let mut warnings = recording.warnings();
    warnings
        .retain(|warning| !matches!((command, warning), (Read::Info { .. }, Warning::Binary(_))));
    warn(&warnings);
    if !gaps.is_empty() {
        say(&gaps);
    }
    query.evict();
    Ok(if shared.strict && !gaps.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn script_stream(command: &Read) -> Result<ExitCode, Failure> {
    let mut is_first = true;
    stream::run(command.shared(), None, |query| {
        write(command, query, std::mem::take(&mut is_first), io::stdout())
    })
}

fn report_stream(command: &Read, interval: Duration) -> Result<ExitCode, Failure> {
    let mut intervals = Intervals::new(command.shared().format);
    stream::run(command.shared(), Some(interval), |query| {
        let mut table = Vec::new();
        let remarks = write(command, query, true, &mut table)?;
        Ok(written(intervals.write(query.recording(), &table, io::stdout()))?.and(remarks))
    })
}

fn add_up(args: &ExportArgs, shared: &Shared) -> Result<ExitCode, Failure> {
    let filter = export::check(args, shared)?;
    let symbolizer = Symbolizer::with_finder(shared.symbols.finder());
    let mut recordings = Vec::new();
    for path in [&shared.path()].into_iter().chain(&args.more) {
        recordings.push(open_at(path, shared)?.with_symbolizer(&symbolizer));
    }
    let threads = if shared.verbose { Some(NonZeroUsize::MIN) } else { shared.threads };
    let progress = Progress::new();
    let queries = Vec::from_iter(recordings.iter().map(|recording| {
        let query = recording.query().filter(filter.clone()).progress(&progress);
        threads.into_iter().fold(query, Query::threads)
    }));
    let outcome = progress::showing(&progress, !shared.verbose, |out| {
        export::run(args, shared, queries, out)
    });
    let Some(Remarks { gaps, notes, .. }) = exported(outcome)? else {
        return Ok(ExitCode::SUCCESS);
    };
    notes.iter().for_each(say);
    let mut said = HashSet::new();
    let warnings = recordings.iter().flat_map(Recording::warnings);
    warn(&Vec::from_iter(warnings.filter(|warning| said.insert(warning.to_string()))));
    if !gaps.is_empty() {
        say(&gaps);
    }
    Ok(if shared.strict && !gaps.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Gives `None` if the reader left early.
fn exported(outcome: Result<Remarks, ExportError>) -> Result<Option<Remarks>, Failure> {
    match outcome {
        Err(ExportError::Write(error)) => written(Err(error)),
        outcome => Ok(Some(outcome?)),
    }
}

fn archive(shared: &Shared, directory: &Path) -> Result<ExitCode, Failure> {
    if shared.filters.filter() != Filter::new() || !shared.symbols.elf.is_empty() {
        say("warning: filters and --elf have no effect on `archive`");
    }
    let warnings = hwtrace_report::archive(open(shared)?, shared.symbols.finder(), directory)?;
    warn(&warnings);
    Ok(if shared.strict && !warnings.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

pub(crate) fn warn(warnings: &[Warning]) {
    warnings.iter().take(MAX_WARNINGS).for_each(|warning| say(format_args!("warning: {warning}")));
    if warnings.len() > MAX_WARNINGS {
        say(format_args!(
            "{} more warnings; `hwtrace info` lists all that is missing",
            warnings.len() - MAX_WARNINGS
        ));
    }
}

fn open(shared: &Shared) -> Result<Recording<'static>, Failure> {
    open_at(&shared.path(), shared)
}

pub(crate) fn open_at(path: &Path, shared: &Shared) -> Result<Recording<'static>, Failure> {
    let (data, symbols) = (input::open(path, shared.raw.map(Into::into))?, &shared.symbols);
    input::warn_of_absent(symbols);
    Ok(input::place(Recording::new(data), symbols)?.with_finder(symbols.finder()))
}

/// Gives `None` if the reader left early.
fn write(
    command: &Read,
    query: &Query<'_>,
    is_first: bool,
    out: impl io::Write + Send,
) -> Result<Option<Remarks>, Failure> {
    let Shared { format, filters, .. } = command.shared();
    written(match *command {
        Read::Info { .. } => {
            if filters.filter() != Filter::new() {
                say("warning: filters have no effect on `info`");
            }
            hwtrace_report::info(query.recording(), *format, out)
        }
        Read::Dump { .. } => {
            let (cpus, tids) = (filters.cpus(), filters.tid.concat());
            if filters.filter() != Filter::new().cpus(cpus.clone()).tids(tids.clone()) {
                say("warning: of the filters, only --cpu and --tid have an effect on `dump`");
            }
            let wanted = |cpu: Option<Cpu>, tid: Option<Tid>| {
                (cpus.is_empty() || cpu.is_some_and(|cpu| cpus.contains(&cpu)))
                    && (tids.is_empty() || tid.is_some_and(|tid| tids.contains(&tid)))
            };
            hwtrace_report::dump(query.recording(), wanted, *format, out)
        }
        Read::Script { calls, instructions, lines, no_inline, .. } => {
            let script = Script::new(*format).calls(calls).lines(lines).inlined(!no_inline);
            script.instructions(instructions).header(is_first).write(query, out)
        }
        Read::Report { by: None, top: None, weight: None, .. } if *format == Format::Text => {
            let summary = Summary::new().arguments(own_arguments());
            terminal_width().into_iter().fold(summary, Summary::width).write(query, out)
        }
        Read::Report { by, top, weight, .. } => {
            let top = top.unwrap_or(if *format == Format::Text { TEXT_ROWS } else { usize::MAX });
            let report = Report::new(by.unwrap_or_default()).top(top);
            let report = weight.into_iter().fold(report, Report::weight);
            let report = report.input(command.shared().input_words());
            terminal_width().into_iter().fold(report, Report::width).write(query, *format, out)
        }
        Read::Annotate { weight, ref source_dir, ref shared } => {
            let annotate = Annotate::new(&filters.symbol).weight(weight);
            let directories = source_dir.iter().chain(&shared.symbols.symfs);
            let annotate = directories.fold(annotate, Annotate::source_directory);
            terminal_width().into_iter().fold(annotate, Annotate::width).write(query, *format, out)
        }
        Read::Archive { .. } => unreachable!("it reads no rows"),
        Read::Export { ref export, ref shared } => {
            return exported(export::run(export, shared, vec![query.clone()], out));
        }
    })
}

/// Only a terminal has a width, which `COLUMNS` overrides. A pipe or a file gets whole names.
pub(crate) fn terminal_width() -> Option<usize> {
    let stated = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let measured = terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
    stated.or(measured).filter(|&columns| columns > 0)
}

/// The words after the subcommand that bear on the answer, as a shell would take them again.
fn own_arguments() -> String {
    let mut words = std::env::args_os().skip(2).map(|word| word.to_string_lossy().into_owned());
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        match word.as_str() {
            "-j" | "--threads" => _ = words.next(),
            "-v" | "--verbose" | "--strict" => {}
            _ if word.starts_with("-j") || word.starts_with("--threads=") => {}
            _ => kept.push(word),
        }
    }
    shlex::try_join(kept.iter().map(String::as_str)).unwrap_or_default()
}
