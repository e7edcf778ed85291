//! What lives under `target/cross`: folders that runs share, and those of one run.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::fcntl::{Flock, FlockArg};
use tempfile::{Builder, TempDir};

pub(super) struct Folders {
    root: PathBuf,
    scratch: TempDir,
}

impl Folders {
    pub(super) fn create(target: &Path, arch: &str) -> Result<Self> {
        let root = target.join("cross");
        for folder in ["cache", "locks", "runs", "scratch"].map(|name| root.join(name)) {
            fs::create_dir_all(&folder).with_context(|| format!("create {}", folder.display()))?;
        }
        let scratch =
            Builder::new().prefix(&format!("{arch}-")).tempdir_in(root.join("scratch"))?;
        Ok(Self { root, scratch })
    }

    /// Cargo's target folder for cross builds.
    pub(super) fn build(&self) -> PathBuf {
        self.root.join("build")
    }

    /// This run's own folder, which goes when the run ends.
    pub(super) fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// This run's own folder for what is worth a look afterwards.
    pub(super) fn results(&self) -> Result<PathBuf> {
        let folder = self.root.join("runs").join(self.scratch().file_name().unwrap_or_default());
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    /// Waits until no other run holds the lock of this name.
    pub(super) fn lock(&self, name: &str) -> Result<Flock<File>> {
        let file = File::create(self.root.join("locks").join(name))?;
        let locked = Flock::lock(file, FlockArg::LockExclusiveNonblock).or_else(|(file, _)| {
            println!("waiting for another run to finish with {name}");
            Flock::lock(file, FlockArg::LockExclusive)
        });
        locked.map_err(|(_, errno)| errno).with_context(|| format!("lock {name}"))
    }

    /// The cache's folder of this name, which `fill` makes the first time.
    ///
    /// It is filled under another name, so an interrupted run leaves nothing that looks complete.
    pub(super) fn cached(
        &self,
        name: &str,
        fill: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let _lock = self.lock(name)?;
        let complete = self.root.join("cache").join(name);
        if !complete.exists() {
            println!("preparing {name}");
            let partial = complete.with_file_name(format!("{name}.partial"));
            if partial.exists() {
                fs::remove_dir_all(&partial)?;
            }
            fs::create_dir(&partial)?;
            fill(&partial).with_context(|| format!("prepare {name}"))?;
            fs::rename(&partial, &complete)?;
        }
        Ok(complete)
    }
}

/// The entries of a folder whose names start with `prefix`, in order.
pub(super) fn entries(folder: &Path, prefix: &str) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).with_context(|| format!("list {}", folder.display()))? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(prefix) {
            found.push(entry.path());
        }
    }
    found.sort();
    Ok(found)
}

/// The first of [`entries`].
pub(super) fn entry(folder: &Path, prefix: &str) -> Result<PathBuf> {
    let first = entries(folder, prefix)?.into_iter().next();
    first.with_context(|| format!("{} holds no {prefix}*", folder.display()))
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    #[test]
    fn only_a_finished_folder_is_cached() -> Result<()> {
        let target = TempDir::new()?;
        let folders = Folders::create(target.path(), "arch")?;
        let interrupted = folders.cached("tool", |folder| {
            fs::write(folder.join("half"), "")?;
            bail!("interrupted")
        });
        assert!(interrupted.is_err());

        let tool = folders.cached("tool", |folder| Ok(fs::write(folder.join("whole"), "")?))?;
        assert_eq!(entries(&tool, "")?, [tool.join("whole")]);
        assert_eq!(folders.cached("tool", |_| bail!("filled twice"))?, tool);
        Ok(())
    }
}
