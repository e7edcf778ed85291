//! What must be installed beforehand, checked all at once so that one message names it all.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use xshell::{Cmd, Shell, cmd};

use super::apt::KEYRING;
use super::arch::{Guest, Platform};
use crate::sysroot::Std;

pub(super) fn check(shell: &Shell, platform: &Platform, guest: Option<&Guest>) -> Result<Std> {
    ensure!(
        output(cmd!(shell, "apt-get --version")).is_some(),
        "emulators and kernels are fetched with apt-get: run this on Debian, or in a Debian container"
    );
    let mut cures = String::new();
    let packages = missing_packages(shell, platform, guest);
    if !packages.is_empty() {
        write!(cures, "\n    apt-get install --no-install-recommends {}", packages.join(" "))?;
    }

    match Std::find(shell, platform.rust)? {
        Some(std) if cures.is_empty() => return Ok(std),
        Some(_) => {}
        None => cures += &Std::cure(platform.rust),
    }
    bail!("install what is missing first:{cures}")
}

fn missing_packages(shell: &Shell, platform: &Platform, guest: Option<&Guest>) -> Vec<String> {
    let runs = |program: &str| output(cmd!(shell, "{program} --version")).is_some();
    let gcc = platform.gcc();
    // gcc prints the bare name of a file that it cannot find.
    let has_libc = output(cmd!(shell, "{gcc} -print-file-name=libc.a"))
        .is_some_and(|path| Path::new(&path).is_absolute());
    let (gcc_package, libc_package) = if platform.name == std::env::consts::ARCH {
        ("gcc".into(), "libc6-dev".into())
    } else {
        let gnu = platform.gnu.replace('_', "-");
        (format!("gcc-{gnu}"), format!("libc6-dev-{}-cross", platform.debian))
    };
    let needs = [
        (runs(&gcc), gcc_package),
        (has_libc, libc_package),
        (Path::new(KEYRING).exists(), "debian-archive-keyring".into()),
        (guest.is_none() || runs("perf"), "linux-perf".into()),
        (guest.is_none_or(|guest| guest.stand_ins.is_empty()) || runs("make"), "make".into()),
    ];
    needs.into_iter().filter(|(met, _)| !met).map(|(_, package)| package).collect()
}

fn output(command: Cmd<'_>) -> Option<String> {
    command.ignore_stderr().read().ok()
}
