//! The subcommands that read a recording.

use std::io;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use hwtrace::{Cpu, Filter, Progress, Query, Symbolizer, Tid, Warning};
use hwtrace_report::{
    Annotate, ExportError, Format, Intervals, Remarks, Report, Script, Summary, View,
};

use crate::message::{Failure, say, written};
use crate::read_args::{ExportArgs, Read, Shared};
use crate::{export, input, progress, remarks, stdout, stream, verbose};

pub(crate) fn run(command: &Read) -> Result<ExitCode, Failure> {
    let shared = command.shared();
    if shared.verbose {
        verbose::enable();
    }
    #[cfg(target_os = "linux")]
    if let Read::Script { .. } | Read::Export { .. } | Read::Dump { .. } = command {
        stdout::grow_pipe();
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
    let recording = Arc::new(input::recording(&shared.path(), shared)?);
    for name in filter.unmatched(&recording) {
        say(format_args!("warning: {name}"));
    }
    let progress = Progress::new();
    let query = shared.query(&recording, filter).progress(&progress);

    let outcome = input::unchanged(&recording, || {
        progress::showing(&progress, !shared.verbose, |out| write(command, &query, true, out))
    });
    let Some(remarks) = outcome? else { return Ok(ExitCode::SUCCESS) };
    let mut warnings = recording.warnings();
    if let Read::Info { .. } = command {
        // Its table of binaries has these.
        warnings.retain(|warning| !matches!(warning, Warning::Binary(_)));
    }
    let status = remarks::conclude(&remarks, &warnings, shared);
    query.evict();
    Ok(status)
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
        recordings.push(input::recording(path, shared)?.with_symbolizer(&symbolizer));
    }
    let progress = Progress::new();
    let queries = Vec::from_iter(
        recordings.iter().map(|it| shared.query(it, filter.clone()).progress(&progress)),
    );
    let outcome = progress::showing(&progress, !shared.verbose, |out| {
        export::run(args, shared, queries, out)
    });
    let Some(remarks) = exported(outcome, shared)? else { return Ok(ExitCode::SUCCESS) };
    Ok(remarks::conclude(&remarks, &remarks::distinct_warnings(&recordings), shared))
}

/// Gives `None` if the reader left early.
fn exported(
    outcome: Result<Remarks, ExportError>,
    shared: &Shared,
) -> Result<Option<Remarks>, Failure> {
    match outcome {
        Ok(remarks) => Ok(Some(remarks)),
        Err(ExportError::Write(error)) => written(Err(error)),
        Err(ExportError::Unsuitable(notes)) => {
            let notes = Vec::from_iter(notes.iter().map(|note| remarks::note(note, shared)));
            Err(notes.join("; ").into())
        }
        Err(error) => Err(error.into()),
    }
}

fn archive(shared: &Shared, directory: &Path) -> Result<ExitCode, Failure> {
    if shared.filters.filter() != Filter::new() || !shared.symbols.elf.is_empty() {
        say("warning: filters and --elf have no effect on `archive`");
    }
    let recording = input::recording(&shared.path(), shared)?;
    let warnings = hwtrace_report::archive(recording, shared.symbols.finder(), directory)?;
    remarks::warn(&warnings);
    Ok(if shared.strict && !warnings.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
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
            let mut summary = Summary::new().commands(report_command);
            if let Some(width) = stdout::width() {
                summary = summary.width(width);
            }
            summary.write(query, out)
        }
        Read::Report { by, top, weight, ref shared, .. } => {
            let mut report = Report::new(by.unwrap_or_default()).top(shared.rows(top));
            if let Some(weight) = weight {
                report = report.weight(weight);
            }
            if let Some(width) = stdout::width() {
                report = report.width(width);
            }
            report.write(query, *format, out)
        }
        Read::Annotate { weight, ref source_dir, ref shared } => {
            let mut annotate = Annotate::new(&filters.symbol).weight(weight);
            for directory in source_dir.iter().chain(&shared.symbols.symfs) {
                annotate = annotate.source_directory(directory);
            }
            if let Some(width) = stdout::width() {
                annotate = annotate.width(width);
            }
            annotate.write(query, *format, out)
        }
        Read::Archive { .. } => unreachable!("it reads no rows"),
        Read::Export { ref export, ref shared } => {
            return exported(export::run(export, shared, vec![query.clone()], out), shared);
        }
    })
}

/// This command for another view, with the words that bear on the answer, as a shell would take them.
fn report_command(view: View) -> String {
    let mut words = std::env::args_os().skip(2).map(|word| word.to_string_lossy().into_owned());
    let mut kept = Vec::from(["hwtrace", "report", "--by"].map(String::from));
    kept.push(view.to_string());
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
