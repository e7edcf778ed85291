//! Fetches Debian's current kernel for the guest, and a busybox to go with it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Run;
use super::apt::{Apt, SUITE};
use super::arch::Guest;
use super::folders::{entries, entry};

/// Stands in for a build tool that needs the suite's C library.
const THROUGH_LOADER: &str = "#!/bin/sh\nexec $SUITE_LOADER \"$0.elf\" \"$@\"\n";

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
                fetch_headers(run, &Self::unpacked_in(root)?)?;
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

/// Unpacks, beside a kernel, its headers and the tools that build modules for it on this machine.
fn fetch_headers(run: &Run<'_>, kernel: &Kernel) -> Result<()> {
    let (guest, host) = (Apt::for_guest(run)?, Apt::for_host(run)?);
    let headers = format!("linux-headers-{}", kernel.release);
    let common = guest.dependency(&headers, "linux-headers-")?;
    let tools = guest.dependency(&headers, "linux-kbuild-")?;
    guest.unpack(&[&headers, &common], &kernel.root)?;
    host.unpack(&[&tools, "libc6"], &kernel.root)?;

    let modpost_folder = kernel.root.join("usr/lib").join(tools).join("scripts/mod");
    for tool in entries(&modpost_folder, "modpost.real-")? {
        fs::rename(&tool, format!("{}.elf", tool.display()))?;
        fs::write(&tool, THROUGH_LOADER)?;
        fs::set_permissions(&tool, Permissions::from_mode(0o755))?;
    }
    Ok(())
}
