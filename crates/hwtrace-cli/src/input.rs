//! Opens the recording, and speaks for it if it changes while it is read.

use std::fs::File;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Arc;

use hwtrace::Recording;
use hwtrace::data::{AuxKind, BareTrace, Error, PerfData};

use crate::message::{Failure, say};
use crate::read_args::{Shared, Symbols};

const STDIN: &str = "standard input";

/// Opens a recording, with all that the arguments say of its binaries.
pub(crate) fn recording(path: &Path, shared: &Shared) -> Result<Recording<'static>, Failure> {
    let (data, symbols) = (open(path, shared.raw.map(Into::into))?, &shared.symbols);
    warn_of_absent(symbols);
    Ok(add_binaries(Recording::new(data), symbols)?.with_finder(symbols.finder()))
}

/// Opens a path, or standard input for `-`. With a kind, it is bare trace.
fn open(path: &Path, bare: Option<AuxKind>) -> Result<PerfData<'static>, Error> {
    if path != Path::new("-") {
        return match bare {
            None => PerfData::open(path),
            Some(kind) => BareTrace::open(path)?.into_perf_data(kind),
        };
    }
    let file = stdin().map_err(|error| Error::from(error).in_file(STDIN))?;
    match bare {
        None => PerfData::from_file(file, STDIN),
        Some(kind) => BareTrace::from_file(file, STDIN)?.into_perf_data(kind),
    }
}

/// Opens a path, or standard input for `-`, and gives its name.
pub(crate) fn open_file(path: &Path) -> Result<(File, &Path), Error> {
    let (file, name) =
        if path == Path::new("-") { (stdin(), Path::new(STDIN)) } else { (File::open(path), path) };
    Ok((file.map_err(|error| Error::from(error).in_file(name))?, name))
}

/// Whether it is a pipe or the like, which can be read only as it comes.
pub(crate) fn is_stream(path: &Path) -> bool {
    let metadata =
        if path == Path::new("-") { stdin().and_then(|it| it.metadata()) } else { path.metadata() };
    metadata.is_ok_and(|it| !it.is_file() && !it.is_dir())
}

pub(crate) fn warn_of_absent(symbols: &Symbols) {
    let paths = [&symbols.symfs, &symbols.vmlinux, &symbols.kallsyms].into_iter().flatten();
    for absent in paths.filter(|path| !path.exists()) {
        say(format_args!("warning: {} does not exist", absent.display()));
    }
}

/// Adds the binaries of `--elf`.
pub(crate) fn add_binaries(
    mut recording: Recording<'static>,
    symbols: &Symbols,
) -> Result<Recording<'static>, Failure> {
    for (path, bias) in &symbols.elf {
        recording = recording.with_binary(path, symbols.finder().open(path)?, *bias);
    }
    Ok(recording)
}

/// As a file, it can be mapped, and has an identity and permissions.
#[cfg(unix)]
fn stdin() -> io::Result<File> {
    use std::os::fd::AsFd;

    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

#[cfg(windows)]
fn stdin() -> io::Result<File> {
    use std::os::windows::io::AsHandle;

    io::stdin().as_handle().try_clone_to_owned().map(File::from)
}

/// Runs `read`. If a file changed meanwhile, that is the outcome, whatever else it led to.
pub(crate) fn unchanged<T>(
    recording: &Arc<Recording<'static>>,
    read: impl FnOnce() -> Result<T, Failure>,
) -> Result<T, Failure> {
    let (watched, report) = (Arc::downgrade(recording), panic::take_hook());
    panic::set_hook(Box::new(move |info| {
        if watched.upgrade().is_none_or(|recording| recording.check().is_ok()) {
            report(info);
        }
    }));
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    recording.check()?;
    outcome.unwrap_or_else(|cause| panic::resume_unwind(cause))
}
