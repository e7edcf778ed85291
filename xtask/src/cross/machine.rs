//! Boots a guest, shows its output as it comes, and collects what it leaves.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use xshell::{Cmd, cmd};

use super::Run;
use super::apt::{self, Apt, SUITE};
use super::arch::Guest;
use super::kernel::Kernel;

/// The ports that `guest/init` writes to. Each ends in a file of the same name.
const PORTS: [&str; 3] = ["output", "statuses", "archive"];
/// Level 5 puts warnings on the console. A panic ends the emulator at once. The rest saves time.
const KERNEL_ARGUMENTS: &str = "loglevel=5 panic=-1 mitigations=off cryptomgr.notests";
/// Where the emulator's packages keep firmware.
const FIRMWARE: [&str; 3] = ["usr/share/qemu", "usr/share/seabios", "usr/lib/riscv64-linux-gnu"];
/// How the kernel begins a report of its own failure, on any architecture.
const ALARMS: [&str; 6] =
    ["WARNING: CPU", "BUG:", "kernel BUG", "Oops", "Internal error", "Kernel panic"];

/// What a guest wrote before it stopped.
pub(super) struct Remains {
    /// An error unless the emulator ended by itself, and well.
    pub(super) ending: Result<()>,
    pub(super) output: String,
    pub(super) kernel_log: String,
    /// A tar file of `/out`.
    pub(super) archive: PathBuf,
    statuses: String,
}

/// Runs the guest to its end, leaving its logs in `results`.
pub(super) fn boot(
    run: &Run<'_>,
    guest: &Guest,
    kernel: &Kernel,
    initramfs: &Path,
    results: &Path,
) -> Result<Remains> {
    let mut command = emulator(run, guest, kernel, initramfs)?;
    for file in PORTS.iter().chain(&["kernel.log"]) {
        File::create(results.join(file))?;
    }
    let output = File::open(results.join("output"))?;
    let mut emulator = command.current_dir(results).stdin(Stdio::null()).spawn()?;
    let ending = watch(&mut emulator, output, Duration::from_secs(run.options.time_limit));
    emulator.kill()?;
    emulator.wait()?;

    let read =
        |file| fs::read(results.join(file)).map(|text| String::from_utf8_lossy(&text).into());
    Ok(Remains {
        ending,
        output: read("output")?,
        kernel_log: read("kernel.log")?,
        archive: results.join("archive"),
        statuses: read("statuses")?,
    })
}

fn emulator(run: &Run<'_>, guest: &Guest, kernel: &Kernel, initramfs: &Path) -> Result<Command> {
    let root = run.folders.cached(&format!("{SUITE}-{}", guest.package), |root| {
        Apt::for_host(run)?.unpack_with_dependencies(&[guest.package], root)
    })?;
    let [loader, loader_arguments @ ..] = apt::loader(&root)?;
    let program = root.join("usr/bin").join(guest.emulator);
    let Guest { board, console, .. } = *guest;
    let machine = || {
        let words = &loader_arguments;
        let command = cmd!(
            run.shell,
            "{loader} {words...} {program} {board...} -accel tcg -smp 2 -m 1024
             -nodefaults -no-user-config -nic none -display none -no-reboot"
        );
        FIRMWARE.iter().fold(command, |command, folder| command.arg("-L").arg(root.join(folder)))
    };
    let mut command = machine()
        .arg("-kernel")
        .arg(&kernel.image)
        .arg("-initrd")
        .arg(initramfs)
        .args(["-append", &format!("console={console} {KERNEL_ARGUMENTS}")])
        .args(["-serial", "file:kernel.log", "-device", "virtio-serial-pci"]);
    if let Some(devices) = guest.devices {
        command = command.arg("-dtb").arg(device_tree(run, machine(), devices)?);
    }
    for port in PORTS {
        command = command.args(["-chardev", &format!("file,id={port},path={port}")]);
        command = command.args(["-device", &format!("virtserialport,chardev={port},name={port}")]);
    }
    Ok(command.into())
}

/// The board's own device tree, with some devices added.
fn device_tree(run: &Run<'_>, machine: Cmd<'_>, devices: &str) -> Result<PathBuf> {
    let root = run.folders.cached(&format!("{SUITE}-dtc"), |root| {
        Apt::for_host(run)?.unpack_with_dependencies(&["device-tree-compiler"], root)
    })?;
    let ([loader, words @ ..], program) = (&apt::loader(&root)?, root.join("usr/bin/dtc"));
    let dtc = || cmd!(run.shell, "{loader} {words...} {program} --quiet").quiet();
    let [own, whole] = ["board.dtb", "guest.dtb"].map(|name| run.folders.scratch().join(name));
    machine.arg("-machine").arg(format!("dumpdtb={}", own.display())).quiet().run()?;
    let source = dtc().args(["-I", "dtb", "-O", "dts"]).arg(own).read()? + devices;
    dtc().args(["-I", "dts", "-O", "dtb", "-o"]).arg(&whole).stdin(source).run()?;
    Ok(whole)
}

/// Copies the guest's output to ours until the emulator ends or the time is up.
fn watch(emulator: &mut Child, mut output: File, limit: Duration) -> Result<()> {
    let start = Instant::now();
    while start.elapsed() < limit {
        thread::sleep(Duration::from_millis(100));
        let status = emulator.try_wait()?;
        io::copy(&mut output, &mut io::stdout())?;
        if let Some(status) = status {
            ensure!(status.success(), "the emulator ended with {status}");
            return Ok(());
        }
    }
    bail!("stopped at the time limit of {} s", limit.as_secs())
}

impl Remains {
    /// An error unless the guest said that this job exited with 0.
    pub(super) fn outcome(&self, job: &str) -> Result<()> {
        let mut statuses = self.statuses.lines().filter_map(|line| line.split_once(' '));
        let (status, _) =
            statuses.find(|(_, name)| *name == job).context("the guest gave no status")?;
        ensure!(status == "0", "exit status: {status}");
        Ok(())
    }

    /// An error if the kernel reported a warning, an oops or a panic.
    pub(super) fn kernel_health(&self) -> Result<()> {
        let is_alarm = |line: &&str| ALARMS.iter().any(|alarm| line.contains(alarm));
        match self.kernel_log.lines().find(is_alarm) {
            Some(line) => bail!("{line}"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remains(statuses: &str, kernel_log: &str) -> Remains {
        Remains {
            ending: Ok(()),
            output: String::new(),
            kernel_log: kernel_log.into(),
            archive: PathBuf::new(),
            statuses: statuses.into(),
        }
    }

    #[test]
    fn only_a_status_of_zero_passes() {
        let remains = remains("0 test a\n101 test ab\n", "");
        assert!(remains.outcome("test a").is_ok());
        assert!(remains.outcome("test ab").is_err());
        assert!(remains.outcome("test abc").is_err());
    }

    #[test]
    fn warnings_and_oopses_are_told_from_notices() {
        let is_healthy = |log| remains("", log).kernel_health().is_ok();
        assert!(is_healthy("[ 2.1] spe_standin: loading out-of-tree module taints kernel.\r\n"));
        assert!(!is_healthy("[ 2.1] WARNING: CPU: 1 PID: 90 at kernel/events/core.c:1 f+0x4\r\n"));
        assert!(!is_healthy("[ 2.1] Internal error: Oops: 0000000096000004 [#1] SMP\r\n"));
        assert!(!is_healthy("[ 2.1] Oops [#1]\r\n"));
    }
}
