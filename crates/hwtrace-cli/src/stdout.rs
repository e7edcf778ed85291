//! What standard output is connected to.

use std::fs::{self, Metadata};
use std::path::Path;

pub(crate) const PATH: &str = "/dev/stdout";

/// Whether a path is `-`, or a link such as `/dev/stdout`, which a new file must not replace.
pub(crate) fn is_named_by(path: &Path) -> bool {
    let target = fs::metadata(path).ok().filter(|_| path.is_symlink());
    path == Path::new("-") || target.is_some_and(|target| is(&target))
}

/// Lets a pipe hold a few windows of rows, which halves the time that writing them takes.
#[cfg(target_os = "linux")]
pub(crate) fn grow_pipe() {
    // Anything but a pipe refuses, as does a system that allows less. Neither matters.
    _ = nix::fcntl::fcntl(std::io::stdout(), nix::fcntl::FcntlArg::F_SETPIPE_SZ(1 << 20));
}

/// Only a terminal has a width, which `COLUMNS` overrides. A pipe or a file gets whole names.
pub(crate) fn width() -> Option<usize> {
    let stated = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let measured = terminal_size::terminal_size_of(std::io::stdout()).map(|(it, _)| it.0.into());
    stated.or(measured).filter(|&columns| columns > 0)
}

pub(crate) fn is_file() -> bool {
    metadata().is_some_and(|metadata| metadata.is_file())
}

#[cfg(unix)]
fn metadata() -> Option<Metadata> {
    use std::os::fd::AsFd;

    fs::File::from(std::io::stdout().as_fd().try_clone_to_owned().ok()?).metadata().ok()
}

#[cfg(unix)]
fn is(file: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;

    metadata().is_some_and(|own| (own.dev(), own.ino()) == (file.dev(), file.ino()))
}

#[cfg(not(unix))]
fn metadata() -> Option<Metadata> {
    None
}

#[cfg(not(unix))]
fn is(_: &Metadata) -> bool {
    false
}
