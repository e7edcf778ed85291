//! Runs the live tests and the examples in a real kernel.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::cmd;

use super::arch::Guest;
use super::build::{self, Kind, LIVE, Program};
use super::initramfs::{Initramfs, SEND_OUT};
use super::kernel::{self, Kernel};
use super::report::{Findings, tests_run};
use super::{Run, machine, modules, recordings};

pub(super) fn test(
    run: &Run<'_>,
    guest: &Guest,
    programs: &[Program],
    findings: &mut Findings,
) -> Result<()> {
    let kernel = Kernel::fetch(run, guest)?;
    let results = run.folders.results()?;
    findings.note(format!("Linux {} under {}", kernel.release, guest.emulator));
    findings.note(format!("its logs and /out are in {}", results.display()));

    let path = run.folders.scratch().join("initramfs");
    let mut initramfs = Initramfs::create(&path, &kernel::fetch_busybox(run)?)?;
    let drivers = guest.drivers.iter().map(|name| kernel.module(name));
    for module in drivers.chain(modules::build(run, guest, &kernel)?) {
        let module = initramfs.copy(&module, "/lib")?;
        initramfs.job(&format!("load {module}"), &["insmod", &module])?;
    }
    plan_tests(run, guest, programs, &mut initramfs)?;
    let examples = plan_examples(run, guest, programs, &mut initramfs, findings)?;
    let jobs = initramfs.finish()?;

    let remains = machine::boot(run, guest, &kernel, &path, &results)?;
    for job in &jobs {
        findings.check(job, remains.outcome(job));
    }
    let (health, sent_out) = (remains.kernel_health(), remains.outcome(SEND_OUT).is_ok());
    if health.is_err() || !sent_out {
        println!("-- the kernel's log\n{}", remains.kernel_log);
    }
    findings.check("the kernel's log", health);
    remains.ending?;

    match tests_run(&remains.output) {
        0 if examples > 0 && !run.options.selects_everything() => {}
        0 => findings.fail("no live test ran: they are the test targets named live_*"),
        count => findings.note(format!("{count} live tests ran")),
    }
    if sent_out {
        check_out_folder(run, guest, &remains.archive, &results.join("out"), findings)?;
    }
    Ok(())
}

fn plan_tests(
    run: &Run<'_>,
    guest: &Guest,
    programs: &[Program],
    initramfs: &mut Initramfs,
) -> Result<()> {
    initramfs.export("HWTRACE_KEEP", "/out")?;
    initramfs.export("HWTRACE_REQUIRE", guest.promises)?;
    if let Some(command) = build::hwtrace(programs) {
        let path = initramfs.copy(&command.path, "/bin")?;
        initramfs.export("HWTRACE_BIN", &path)?;
    }
    for test in programs.iter().filter(|it| it.kind == Kind::Test && it.name.starts_with(LIVE)) {
        let path = initramfs.copy(&test.path, "/bin")?;
        let mut command = vec![path.as_str(), "--test-threads=1", "--nocapture"];
        command.extend(run.options.filter.as_deref());
        initramfs.job(&test.label, &command)?;
    }
    Ok(())
}

/// Returns how many examples will run.
fn plan_examples(
    run: &Run<'_>,
    guest: &Guest,
    programs: &[Program],
    initramfs: &mut Initramfs,
    findings: &mut Findings,
) -> Result<usize> {
    let filter = run.options.filter.as_deref().unwrap_or_default();
    let mut planned = 0;
    for name in guest.examples.iter().filter(|name| name.contains(filter)) {
        if let Some(example) = build::find(programs, Kind::Example, name) {
            let path = initramfs.copy(&example.path, "/bin")?;
            initramfs.job(&format!("example {name}"), &[&path])?;
            planned += 1;
        } else if run.options.packages.is_empty() {
            findings.fail(format!("the workspace has no example {name}"));
        }
    }
    Ok(planned)
}

fn check_out_folder(
    run: &Run<'_>,
    guest: &Guest,
    archive: &Path,
    out: &Path,
    findings: &mut Findings,
) -> Result<()> {
    run.shell.create_dir(out)?;
    // perf refuses files that another user owns.
    cmd!(run.shell, "tar -x --no-same-owner --no-same-permissions --touch -f {archive} -C {out}")
        .quiet()
        .run()?;
    run.shell.remove_path(archive)?;
    let checked = recordings::check(run.shell, out, findings)?;
    let required = guest.must_leave_recordings && run.options.selects_everything();
    ensure!(checked > 0 || !required, "no test left a recording for perf in /out");
    Ok(())
}
