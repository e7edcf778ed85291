//! The project's chores, run as `cargo xtask NAME`.

mod bench;
mod cross;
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
    /// Run the tests for another architecture, under qemu-user and in a real kernel
    CrossTest(cross::Options),
}

fn main() -> ExitCode {
    let chore = Chore::parse();
    let done = Workspace::find().and_then(|workspace| match chore {
        Chore::Bench(options) => bench::run(&workspace, options),
        Chore::CrossTest(options) => cross::test(&workspace, &options),
    });
    match done {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
