//! The project's chores, run as `cargo xtask NAME`.

mod bench;
mod builds;
mod cross;
mod package;
mod sysroot;
mod workspace;

use std::process::ExitCode;

use clap::Parser;

use crate::workspace::Workspace;

/// The project's chores.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Time hwtrace beside perf and libipt, on simulated recordings or on your own
    Bench(bench::Options),
    /// Check each crate and each feature alone, without std, and for a system that is not Linux
    Builds,
    /// Run the tests for another architecture, under qemu-user and in a real kernel
    CrossTest(cross::Options),
    /// Package the published crates, and decode a recording with them outside the checkout
    Package,
}

fn main() -> ExitCode {
    let chore = Chore::parse();
    let done = Workspace::find().and_then(|workspace| match chore {
        Chore::Bench(options) => bench::run(&workspace, options),
        Chore::Builds => builds::check(&workspace),
        Chore::CrossTest(options) => cross::test(&workspace, &options),
        Chore::Package => package::check(&workspace),
    });
    match done {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
