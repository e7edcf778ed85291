//! The guest's whole file system, with the plan of jobs that its init runs.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use cpio::newc::{self, Builder, ModeFileType};

const INIT: &str = include_str!("../../guest/init");
/// What init calls its own last job.
pub(super) const SEND_OUT: &str = "send /out";
const USERS: &str = "root:x:0:0::/tmp:/bin/sh\nnobody:x:65534:65534::/tmp:/bin/sh\n";
const GROUPS: &str = "root:x:0:\nnogroup:x:65534:\n";

pub(super) struct Initramfs {
    archive: BufWriter<File>,
    plan: String,
    jobs: Vec<String>,
}

impl Initramfs {
    pub(super) fn create(path: &Path, busybox: &Path) -> Result<Self> {
        let archive = BufWriter::new(File::create(path)?);
        let mut this = Self { archive, plan: String::new(), jobs: Vec::new() };
        for folder in ["/", "/bin", "/dev", "/etc", "/lib", "/proc", "/sys"] {
            this.add(folder, ModeFileType::Directory, 0o755, b"")?;
        }
        for folder in ["/out", "/tmp"] {
            this.add(folder, ModeFileType::Directory, 0o1777, b"")?;
        }
        this.add("/init", ModeFileType::Regular, 0o755, INIT.as_bytes())?;
        this.add("/etc/passwd", ModeFileType::Regular, 0o644, USERS.as_bytes())?;
        this.add("/etc/group", ModeFileType::Regular, 0o644, GROUPS.as_bytes())?;
        this.copy(busybox, "/bin")?;
        Ok(this)
    }

    /// Copies a file into one of the guest's folders, for any user to run. Returns its path there.
    pub(super) fn copy(&mut self, file: &Path, folder: &str) -> Result<String> {
        let path = format!("{folder}/{}", file.file_name().unwrap_or_default().display());
        let contents = fs::read(file).with_context(|| format!("read {}", file.display()))?;
        self.add(&path, ModeFileType::Regular, 0o755, &contents)?;
        Ok(path)
    }

    /// Sets a variable for the jobs that follow.
    pub(super) fn export(&mut self, variable: &str, value: &str) -> Result<()> {
        self.plan += &format!("export {variable}={}\n", shlex::try_quote(value)?);
        Ok(())
    }

    /// Adds a command whose status the guest reports under this name.
    pub(super) fn job(&mut self, name: &str, command: &[&str]) -> Result<()> {
        let command = shlex::try_join(command.iter().copied())?;
        self.plan += &format!("job {} {command}\n", shlex::try_quote(name)?);
        self.jobs.push(name.into());
        Ok(())
    }

    /// Ends the archive, and returns the names of the jobs.
    pub(super) fn finish(mut self) -> Result<Vec<String>> {
        self.jobs.push(SEND_OUT.into());
        let plan = std::mem::take(&mut self.plan);
        self.add("/plan", ModeFileType::Regular, 0o644, plan.as_bytes())?;
        newc::trailer(self.archive)?.flush()?;
        Ok(self.jobs)
    }

    fn add(&mut self, path: &str, kind: ModeFileType, mode: u32, contents: &[u8]) -> Result<()> {
        let header = Builder::new(path).mode(mode).set_mode_file_type(kind);
        let mut entry = header.write(&mut self.archive, contents.len().try_into()?);
        entry.write_all(contents)?;
        entry.finish()?;
        Ok(())
    }
}
