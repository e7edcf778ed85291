//! Builds the stand-in drivers of `guest/modules` for a guest's kernel.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use anyhow::Result;
use xshell::cmd;

use super::Run;
use super::apt;
use super::arch::Guest;
use super::folders::{entries, entry};
use super::kernel::Kernel;

/// The files of the guest's stand-ins, in the order to load them.
pub(super) fn build(run: &Run<'_>, guest: &Guest, kernel: &Kernel) -> Result<Vec<PathBuf>> {
    if guest.stand_ins.is_empty() {
        return Ok(Vec::new());
    }
    let sources = entries(&run.workspace.root.join("xtask/guest/modules"), "")?;
    let name = format!("modules-{}-{:016x}", kernel.release, fingerprint(&sources)?);
    let built = run.folders.cached(&name, |folder| {
        for source in &sources {
            run.shell.copy_file(source, folder)?;
        }
        let trees = kernel.root.join("usr/src");
        let headers = trees.join(format!("linux-headers-{}", kernel.release));
        // The Makefile among the headers only includes this one, by a path under /usr/src.
        let version = kernel.release.trim_end_matches(run.platform.debian);
        let makefile = entry(&trees, &format!("linux-headers-{version}common"))?.join("Makefile");
        let loader = apt::loader(&kernel.root)?.map(|word| word.display().to_string()).join(" ");
        let gcc = run.platform.gcc();
        // The two settings are turned off because they need the kernel's own gcc, and pahole.
        let make = cmd!(
            run.shell,
            "make --silent -C {headers} -f {makefile} M={folder} CC={gcc}
             CONFIG_CC_HAS_MIN_FUNCTION_ALIGNMENT= CONFIG_DEBUG_INFO_BTF_MODULES= modules"
        );
        Ok(make.env("SUITE_LOADER", loader).quiet().run()?)
    })?;
    Ok(guest.stand_ins.iter().map(|name| built.join(format!("{name}.ko"))).collect())
}

fn fingerprint(files: &[PathBuf]) -> Result<u64> {
    let mut hasher = DefaultHasher::new();
    for file in files {
        (file.file_name(), fs::read(file)?).hash(&mut hasher);
    }
    Ok(hasher.finish())
}
