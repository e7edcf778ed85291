//! Unpacks Debian packages of any architecture into a folder, leaving the system's apt alone.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;
use xshell::{Cmd, Shell, cmd};

use super::Run;
use super::folders::{entries, entry};

/// The release of Debian that emulators and kernels come from.
pub(super) const SUITE: &str = "trixie";
pub(super) const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// An apt with its own package lists, which believes that nothing is installed.
pub(super) struct Apt<'a> {
    shell: &'a Shell,
    state: PathBuf,
}

impl<'a> Apt<'a> {
    /// For programs that run on this machine.
    pub(super) fn for_host(run: &Run<'a>) -> Result<Self> {
        Self::for_arch(run, &cmd!(run.shell, "dpkg --print-architecture").read()?)
    }

    /// For programs that run in the guest.
    pub(super) fn for_guest(run: &Run<'a>) -> Result<Self> {
        Self::for_arch(run, run.platform.debian)
    }

    fn for_arch(run: &Run<'a>, arch: &str) -> Result<Self> {
        // Lists last for one run: old ones name versions that mirrors have dropped.
        let (shell, state) = (run.shell, run.folders.scratch().join(format!("apt-{arch}")));
        let apt = Self { shell, state };
        if !apt.state.exists() {
            let source = format!("deb [signed-by={KEYRING}] {} {SUITE} main\n", mirror(shell)?);
            shell.write_file(apt.state.join("sources.list"), source)?;
            shell.write_file(apt.state.join("apt.conf"), settings(&apt.state, arch))?;
            shell.write_file(apt.state.join("status"), "")?;
            shell.create_dir(apt.state.join("lists/partial"))?;
            shell.create_dir(apt.state.join("empty"))?;
            apt.command("apt-get").args(["-qq", "update", "--error-on=any"]).run()?;
        }
        Ok(apt)
    }

    /// The name of the first package that `package` depends on and that starts with `prefix`.
    pub(super) fn dependency(&self, package: &str, prefix: &str) -> Result<String> {
        let listing = self.command("apt-cache").args(["depends", package]).read()?;
        let mut names = listing.lines().filter_map(|line| Some(line.split_once("Depends: ")?.1));
        let name = names.find(|name| name.starts_with(prefix));
        Ok(name.with_context(|| format!("{package} depends on no {prefix}*"))?.into())
    }

    /// Unpacks these packages alone.
    pub(super) fn unpack(&self, packages: &[&str], root: &Path) -> Result<()> {
        // apt's own user may not write to our folder. Left to find that out, apt warns.
        self.fetch(&["download", "-o", "APT::Sandbox::User=root"], packages, root)
    }

    /// Unpacks these packages with all that they depend on, down to the C library.
    pub(super) fn unpack_with_dependencies(&self, packages: &[&str], root: &Path) -> Result<()> {
        self.fetch(&["install", "--download-only"], packages, root)
    }

    fn fetch(&self, verb: &[&str], packages: &[&str], root: &Path) -> Result<()> {
        let downloads = TempDir::new_in(&self.state)?;
        // `download` writes to the current folder, and `install` to the archives.
        let _inside = self.shell.push_dir(downloads.path());
        let archives = format!("Dir::Cache::archives={}", downloads.path().display());
        self.command("apt-get").args(["-qq", "-o", &archives]).args(verb).args(packages).run()?;
        for file in entries(downloads.path(), "")? {
            if file.extension().is_some_and(|extension| extension == "deb") {
                cmd!(self.shell, "dpkg-deb --extract {file} {root}").quiet().run()?;
            }
        }
        Ok(())
    }

    fn command(&self, program: &str) -> Cmd<'a> {
        let settings = self.state.join("apt.conf");
        cmd!(self.shell, "{program} --config-file {settings}").env("LC_ALL", "C").quiet()
    }
}

/// The Debian mirror that the system uses.
fn mirror(shell: &Shell) -> Result<String> {
    let targets = || cmd!(shell, "apt-get indextargets --format '$(REPO_URI)'");
    let labelled = targets().arg("Label: Debian").read()?;
    // Labels are unknown until the system's lists have been fetched.
    let all = targets().arg("--no-release-info").read()?;
    let mirror = labelled.lines().chain(all.lines().filter(|uri| uri.ends_with("/debian/"))).next();
    Ok(mirror.context("apt knows no Debian mirror: add one, and run `apt-get update`")?.into())
}

/// These are read after the system's settings, so its proxy and credentials still apply.
fn settings(state: &Path, arch: &str) -> String {
    let state = state.display();
    format!(
        r#"
#clear APT::Architectures;
#clear APT::Default-Release;
#clear APT::Update;
APT::Architecture "{arch}";
APT::Architectures {{ "{arch}"; }};
APT::Install-Recommends "false";
Acquire::GzipIndexes "false";
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
Acquire::Languages "none";
Acquire::Retries "3";
Dir::Cache "{state}";
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Etc::Preferences "{state}/preferences";
Dir::Etc::PreferencesParts "{state}/empty";
Dir::Etc::SourceList "{state}/sources.list";
Dir::Etc::SourceParts "{state}/empty";
Dir::Log "{state}";
Dir::State "{state}";
Dir::State::status "{state}/status";
"#
    )
}

/// The start of a command that runs a program with the libraries unpacked in `root`.
///
/// The suite's programs may need a newer C library than this machine has.
pub(super) fn loader(root: &Path) -> Result<[PathBuf; 3]> {
    let libraries = root.join(format!("usr/lib/{ARCH}-linux-gnu"));
    Ok([entry(&libraries, "ld-linux-")?, "--library-path".into(), libraries])
}
