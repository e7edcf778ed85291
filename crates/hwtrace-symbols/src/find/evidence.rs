//! Whether a file of this host is the one that ran, where no build id can say.

use std::{
    fs::{self, File, Metadata},
    path::Path,
    time::SystemTime,
};

use super::{Host, files};
use crate::{
    Error, Inode, Provenance,
    error::{Cause, Doubt},
};

/// The major number of devices that are no disk. On btrfs and overlayfs, `stat` gives such a one
/// that is not the one in the records.
pub(super) const UNNAMED: u32 = 0;

/// Checks a program or library.
pub(super) fn check(path: &Path, provenance: &Provenance<'_>, host: &Host) -> Result<(), Error> {
    judge(path, |file, metadata| {
        if let Some(other) = other_host(provenance, host) {
            return Err(Doubt::OtherHost(other.into()));
        }
        match provenance.inode {
            Some(inode) if !has_inode(file, metadata, inode) => Err(Doubt::OtherInode),
            None if !provenance.recording.is_some_and(|it| lie_together(path, it)) => {
                Err(Doubt::NoInode)
            }
            _ => is_old_enough(metadata, provenance),
        }
    })
}

/// Checks a file of the running kernel, for which no record has an inode.
pub(super) fn check_age(path: &Path, provenance: &Provenance<'_>) -> Result<(), Error> {
    judge(path, |_, metadata| is_old_enough(metadata, provenance))
}

/// Whether this file already lay at the path while another was mapped by that name, as happens in
/// a container.
pub(super) fn was_hidden(path: &Path, provenance: &Provenance<'_>) -> bool {
    let (Ok(metadata), Some(inode)) = (fs::metadata(path), provenance.inode) else { return false };
    // overlayfs may show another number than its records have.
    inode_of(&metadata).is_some_and(|it| it.device.0 != UNNAMED && it.number != inode.number)
        && changed(&metadata).zip(provenance.mapped_by).is_some_and(|(it, mapped)| it <= mapped)
}

/// Whether this file changed between the mapping and the last write to the recording.
pub(super) fn changed_meanwhile(path: &Path, provenance: &Provenance<'_>) -> bool {
    let times = || {
        let recording = provenance.recording?;
        // perf's directory form has its header in this file.
        let header = fs::metadata(recording.join("data")).or_else(|_| fs::metadata(recording));
        let ended = header.ok()?.modified().ok()?;
        Some([provenance.mapped_by?, changed(&fs::metadata(path).ok()?)?, ended])
    };
    provenance.inode.is_some()
        && times().is_some_and(|[mapped, changed, ended]| mapped < changed && changed <= ended)
}

/// Whether this is a link to the mapped file itself, which nothing has written to since.
pub(super) fn is_link_to_mapped(path: &Path, provenance: &Provenance<'_>) -> bool {
    let is_link = || {
        let file = files::open(path).ok()?;
        let metadata = file.metadata().ok()?;
        let is_unwritten = metadata.modified().ok()? <= provenance.mapped_by?;
        Some(is_unwritten && has_inode(&file, &metadata, provenance.inode?))
    };
    is_link() == Some(true)
}

/// Whether nothing places the recording on another host, or before this one booted.
pub(super) fn fits_this_boot(provenance: &Provenance<'_>, host: &Host) -> bool {
    other_host(provenance, host).is_none()
        && provenance.mapped_by.is_none_or(|time| host.boot_time().is_none_or(|boot| boot <= time))
}

/// Whether the host has booted between the recording and the last write to a file.
pub(super) fn is_of_another_boot(path: &Path, provenance: &Provenance<'_>, host: &Host) -> bool {
    let written = fs::metadata(path).and_then(|metadata| metadata.modified()).ok();
    let (Some(written), Some(mapped), Some(boot)) =
        (written, provenance.mapped_by, host.boot_time())
    else {
        return false;
    };
    (written < boot) != (mapped < boot)
}

fn judge(
    path: &Path,
    test: impl FnOnce(&File, &Metadata) -> Result<(), Doubt>,
) -> Result<(), Error> {
    let judged = files::open(path)
        .and_then(|file| test(&file, &file.metadata()?).map_err(Cause::Unverified));
    judged.map_err(|cause| Error::from(cause).in_file(path))
}

fn other_host<'a>(provenance: &Provenance<'a>, host: &Host) -> Option<&'a str> {
    provenance.host.filter(|&name| host.name().as_deref() != Some(name))
}

fn lie_together(file: &Path, recording: &Path) -> bool {
    let directory = |path| Some(fs::canonicalize(path).ok()?.parent()?.to_owned());
    directory(file).is_some_and(|it| Some(it) == directory(recording))
}

fn is_old_enough(metadata: &Metadata, provenance: &Provenance<'_>) -> Result<(), Doubt> {
    match (changed(metadata), provenance.mapped_by) {
        (Some(changed), Some(mapped)) if changed > mapped => Err(Doubt::Changed),
        _ => Ok(()),
    }
}

fn has_inode(file: &File, metadata: &Metadata, recorded: Inode) -> bool {
    let Some(found) = inode_of(metadata) else { return false };
    // A rebuilt file often gets the number of the one that it replaces.
    let generations = recorded.generation.zip(hwtrace_file::generation(file));
    found.number == recorded.number
        && (found.device == recorded.device || found.device.0 == UNNAMED)
        && generations.is_none_or(|(recorded, found)| recorded == u64::from(found))
}

#[cfg(target_os = "linux")]
fn inode_of(metadata: &Metadata) -> Option<Inode> {
    use std::os::unix::fs::MetadataExt;

    // As the kernel's `new_encode_dev` packs them.
    let packed = metadata.dev() as u32;
    let device = (packed >> 8 & 0xfff, packed & 0xff | packed >> 12 & 0xf_ff00);
    Some(Inode { device, number: metadata.ino(), generation: None })
}

#[cfg(not(target_os = "linux"))]
fn inode_of(_: &Metadata) -> Option<Inode> {
    None
}

/// The time of the last change of status: `cp -p` and packages set that of modification back.
#[cfg(unix)]
fn changed(metadata: &Metadata) -> Option<SystemTime> {
    use std::{os::unix::fs::MetadataExt, time::Duration};

    let since = Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec() as u32);
    let status = SystemTime::UNIX_EPOCH.checked_add(since)?;
    // Deleting it changes the status too, and so does the link that perf makes in its cache.
    let written = metadata.modified().ok().max(metadata.created().ok());
    Some(written.filter(|_| metadata.nlink() != 1).map_or(status, |it| it.min(status)))
}

#[cfg(not(unix))]
fn changed(metadata: &Metadata) -> Option<SystemTime> {
    metadata.modified().ok()
}
