//! Gathers all that a recording needs into one directory.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use hwtrace::abi::AttrFlags;
use hwtrace::data::Form;
use hwtrace::symbols::{self, Archive, Binary, Find, Request};
use hwtrace::{FileKind, MappedFile, Recording, Warning};

use super::error::ExportError;
use super::staging::{self, Readers};

/// Copies the binaries, debug files and JIT files that `finder` has for a recording, with the
/// kernel's symbols and code. The directory then serves as a [symfs](hwtrace::Finder::symfs) on any host.
///
/// It must be new or empty, takes its name only once it is whole, and is for its owner alone to
/// read. The warnings name what could not be found.
///
/// ```
/// use hwtrace::{Finder, Recording};
/// # let disk = hwtrace_testkit::demo().write();
/// # let (file, finder) = (&disk, Finder::new().symfs(disk.symfs()));
/// # let directory = disk.directory().join("archive");
///
/// let missing = hwtrace_report::archive(Recording::open(file)?, finder, &directory)?;
/// assert!(missing.is_empty());
/// let elsewhere = Recording::open(file)?.with_finder(Finder::new().symfs(directory));
/// assert!(elsewhere.rows().any(|row| elsewhere.symbol(row.ip()).is_some()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn archive(
    recording: Recording<'_>,
    finder: impl Find + 'static,
    directory: impl AsRef<Path>,
) -> Result<Vec<Warning>, ExportError> {
    let path = directory.as_ref();
    if recording.data().is_stored_at(path) {
        return Err(ExportError::IsRecording(path.into()));
    } else if matches!(recording.data().form(), Form::Snapshot | Form::BareTrace) {
        return Err(ExportError::unsuitable(
            "only a recording names binaries: a snapshot has its code in it, and bare trace has none",
        ));
    }
    let outcome = staging::folder(path, Readers::Owner, |folder| {
        let files = needed(&recording).map(|file| (file.path(), file.build_id()));
        let archive = Archive::new(folder.path(), files);
        let copier = Arc::new(Copier { finder, archive, failure: OnceLock::new() });
        let recording = recording.with_finder(copier.clone());
        for file in needed(&recording) {
            _ = recording.binary(file);
            if let Some(cause) = copier.failure.get() {
                return Err(io::Error::new(cause.kind(), cause.to_string()).into());
            }
        }
        recording.check().map_err(ExportError::Changed)?;
        let warnings = recording.warnings().into_iter();
        Ok(warnings
            .filter(|it| matches!(it, Warning::Binary(_) | Warning::BinaryPart(_)))
            .collect())
    });
    outcome.map_err(|error| match error {
        ExportError::Write(cause) => ExportError::Save { path: path.into(), cause },
        other => other,
    })
}

/// A mapping of data has names only if it is of a binary, which its id or a mapping of code shows.
fn needed<'r>(recording: &'r Recording<'_>) -> impl Iterator<Item = &'r MappedFile> {
    let mut events = recording.data().events().iter();
    // perf maps the kernel in any case. Its addresses are a secret, and not to be given away idly.
    let sees_kernel = events.any(|event| !event.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL));
    recording.timeline().files().iter().filter(move |file| match file.kind() {
        FileKind::Kernel | FileKind::Module => sees_kernel,
        // Such as `[vsyscall]`, which no file ever has.
        FileKind::User if file.path().starts_with(b"[") => file.path().starts_with(b"[vdso"),
        _ => file.is_executable() || file.build_id().is_some(),
    })
}

/// Only the recording knows how to ask for its files, so they are copied as it does.
struct Copier<F> {
    finder: F,
    archive: Archive,
    failure: OnceLock<io::Error>,
}

impl<F: Find> Find for Copier<F> {
    fn find(&self, request: &Request<'_>) -> Result<Binary, symbols::Error> {
        let binary = self.finder.find(request)?;
        if let Err(cause) = self.archive.add(request, &binary) {
            _ = self.failure.set(cause);
        }
        Ok(binary)
    }
}
