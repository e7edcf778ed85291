//! `cargo xtask cross-test`, which docs/cross-testing.md describes.

mod apt;
mod arch;
mod build;
mod folders;
mod initramfs;
mod kernel;
mod live;
mod machine;
mod modules;
mod needs;
mod recordings;
mod report;
mod user;

use anyhow::{Result, ensure};
use xshell::Shell;

use self::arch::{Arch, Platform};
use self::build::Tests;
use self::folders::Folders;
use self::report::Report;
use crate::workspace::Workspace;

#[derive(clap::Args)]
pub(crate) struct Options {
    arch: Arch,
    /// Run only the tests and examples whose names contain this
    filter: Option<String>,
    /// Run only one of the two parts
    #[arg(long, value_name = "PART")]
    only: Option<Part>,
    /// Build and run only this package; may be repeated
    #[arg(short, long = "package", value_name = "NAME")]
    packages: Vec<String>,
    /// Leave out the tests of this package, which must have no live ones; may be repeated
    #[arg(long, value_name = "NAME", conflicts_with = "packages")]
    exclude: Vec<String>,
    /// How long the guest, or one test program under qemu-user, may run
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    time_limit: u64,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    /// Every test, under qemu-user
    User,
    /// The live tests, in a real kernel
    Kernel,
}

impl Options {
    /// Whether no live test is left out, so that all that a guest should run and leave must be there.
    fn selects_everything(&self) -> bool {
        self.filter.is_none() && self.packages.is_empty()
    }
}

/// What every step of a run needs.
struct Run<'a> {
    workspace: &'a Workspace,
    shell: &'a Shell,
    options: &'a Options,
    platform: &'static Platform,
    folders: Folders,
}

pub(crate) fn test(workspace: &Workspace, options: &Options) -> Result<()> {
    let platform = options.arch.platform();
    let emulator = platform.user_emulator.filter(|_| options.only != Some(Part::Kernel));
    let guest = platform.guest.as_ref().filter(|_| options.only != Some(Part::User));
    ensure!(emulator.is_some() || guest.is_some(), "{} has no such part", platform.name);

    let shell = &workspace.shell;
    let std = needs::check(shell, platform, guest)?;
    let folders = Folders::create(&workspace.target, platform.name)?;
    let run = Run { workspace, shell, options, platform, folders };

    let mut report = Report::default();
    let tests = if emulator.is_some() { Tests::All } else { Tests::Live };
    let built =
        report.part(format!("build for {}", platform.rust), |_| build::build(&run, std, tests));
    if let (Some(programs), Some(emulator)) = (&built, emulator) {
        report.part(emulator, |part| user::test(&run, emulator, programs, part));
    }
    if let (Some(programs), Some(guest)) = (&built, guest) {
        report.part("guest", |part| live::test(&run, guest, programs, part));
    }
    println!("\n{report}");
    ensure!(report.passed(), "cross-test {} failed", platform.name);
    println!("cross-test {} passed", platform.name);
    Ok(())
}
