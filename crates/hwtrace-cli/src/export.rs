//! `hwtrace export`.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use hwtrace::{Filter, Query};
use hwtrace_report::{Export, ExportError, ExportFormat, Remarks};

use crate::message::{Failure, say};
use crate::read_args::{ExportArgs, Shared, Symbols};
use crate::stdout;

fn is_of_one_binary(format: ExportFormat) -> bool {
    matches!(format, ExportFormat::Bolt | ExportFormat::AutoFdo)
}

/// The file among those that give symbols which the output would replace.
fn replaced_input<'a>(output: &Path, symbols: &'a Symbols) -> Option<&'a Path> {
    let output = fs::canonicalize(output).ok()?;
    let given = [&symbols.vmlinux, &symbols.kallsyms].into_iter().filter_map(Option::as_deref);
    let mut given = given.chain(symbols.elf.iter().map(|(path, _)| Path::new(path)));
    given.find(|path| fs::canonicalize(path).is_ok_and(|path| path == output))
}

/// Refuses what cannot be meant, before anything is read. Gives the filter for the rows.
pub(crate) fn check(args: &ExportArgs, shared: &Shared) -> Result<Filter, Failure> {
    let (format, output, filters) = (args.to, &args.output, &shared.filters);
    if is_of_one_binary(format) && filters.dso.len() > 1 {
        let message = format!("`{format}` is of one binary, so --dso takes one name\n");
        clap::Error::raw(ErrorKind::TooManyValues, message).exit();
    }
    if !is_of_one_binary(format) && !args.more.is_empty() {
        let message = format!("`{format}` is of one recording: only `bolt` and `autofdo` add up\n");
        clap::Error::raw(ErrorKind::TooManyValues, message).exit();
    }
    if stdout::is_named_by(output) {
        if matches!(format, ExportFormat::Parquet | ExportFormat::Perfetto | ExportFormat::Pprof)
            && io::stdout().is_terminal()
        {
            return Err(format!("`{format}` is not text: name a file with -o").into());
        }
    } else if let Some(input) = replaced_input(output, &shared.symbols) {
        return Err(format!("{} is one of the export's inputs", input.display()).into());
    }
    if format == ExportFormat::OpenCsd && filters.filter() != Filter::new() {
        say("warning: filters have no effect on `opencsd`");
    }
    let weighs = [ExportFormat::Folded, ExportFormat::Flamegraph, ExportFormat::Pprof];
    if !weighs.contains(&format) && args.weight.is_some() {
        say("warning: --weight has an effect only on `folded`, `flamegraph` and `pprof`");
    }
    if format != ExportFormat::Perfetto && args.min_duration.is_some() {
        say("warning: --min-duration has an effect only on `perfetto`");
    }
    Ok(if is_of_one_binary(format) { filters.filter_but_dso() } else { filters.filter() })
}

pub(crate) fn run(
    args: &ExportArgs,
    shared: &Shared,
    queries: Vec<Query<'_>>,
    out: impl Write + Send,
) -> Result<Remarks, ExportError> {
    let mut export = Export::new(args.to)
        .inlined(!args.no_inline)
        .min_duration(args.min_duration.unwrap_or_default())
        .weight(args.weight.unwrap_or_default());
    if let Some(name) = args.name.clone().or_else(|| default_name(args.to, shared.path())) {
        export = export.name(name);
    }
    if let Some(dso) = shared.filters.dso.last() {
        export = export.binary(dso);
    }
    let is_stdout = |query: &Query<'_>| query.recording().data().is_stored_at(stdout::PATH);
    if !stdout::is_named_by(&args.output) {
        export.save_sum(queries, &args.output)
    } else if stdout::is_file() && queries.iter().any(is_stdout) {
        Err(ExportError::IsRecording("standard output".into()))
    } else {
        export.write_sum(queries, out)
    }
}

fn default_name(format: ExportFormat, mut path: PathBuf) -> Option<String> {
    if path == Path::new("-") {
        return None;
    }
    // Among a fleet's rows, `perf.data` alone would tell nothing apart.
    if format == ExportFormat::Parquet {
        path = std::path::absolute(&path).unwrap_or(path);
    }
    Some(path.display().to_string())
}
