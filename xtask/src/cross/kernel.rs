//! Fetches Debian's current kernel for the guest, and a busybox to go with it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::apt::{Apt, SUITE};
use super::arch::Guest;
use super::folders::entry;
use super::{Run, modules};

pub(super) struct Kernel {
    /// Where the packages are unpacked.
    pub(super) root: PathBuf,
    /// As `uname -r` prints it.
    pub(super) release: String,
    pub(super) image: PathBuf,
}

impl Kernel {
    pub(super) fn fetch(run: &Run<'_>, guest: &Guest) -> Result<Self> {
        let (arch, with_headers) = (run.platform.debian, !guest.stand_ins.is_empty());
        let name = format!("{SUITE}-linux-{arch}{}", if with_headers { "-headers" } else { "" });
        let root = run.folders.cached(&name, |root| {
            let apt = Apt::for_guest(run)?;
            let image = apt.dependency(&format!("linux-image-{arch}"), "linux-image-")?;
            apt.unpack(&[&image], root)?;
            // Now or never: the mirror may have dropped this version by the next run.
            if with_headers {
                modules::fetch_headers(run, &Self::unpacked_in(root)?)?;
            }
            Ok(())
        })?;
        Self::unpacked_in(&root)
    }

    /// The file of one of its own modules, such as `fs/configfs/configfs`.
    pub(super) fn module(&self, name: &str) -> PathBuf {
        self.root.join(format!("usr/lib/modules/{}/kernel/{name}.ko.xz", self.release))
    }

    fn unpacked_in(root: &Path) -> Result<Self> {
        let image = entry(&root.join("boot"), "vmlinu")?;
        let name = image.file_name().unwrap_or_default().to_string_lossy();
        let release = name.split_once('-').context("the kernel's name has no release")?.1.into();
        Ok(Self { root: root.into(), release, image })
    }
}

pub(super) fn fetch_busybox(run: &Run<'_>) -> Result<PathBuf> {
    let name = format!("{SUITE}-busybox-{}", run.platform.debian);
    let fetch = |root: &Path| Apt::for_guest(run)?.unpack(&["busybox-static"], root);
    Ok(run.folders.cached(&name, fetch)?.join("usr/bin/busybox"))
}
