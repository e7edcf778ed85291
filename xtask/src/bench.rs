//! Builds the command, and starts the benchmark that sets it beside its peers.

use std::ffi::OsString;
use std::path::{self, Path};

use anyhow::Result;
use xshell::cmd;

use crate::workspace::Workspace;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Options {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub(crate) fn run(workspace: &Workspace, options: Options) -> Result<()> {
    // Cargo starts a benchmark in its package's folder, so the user's paths must be whole.
    let mut is_text = false;
    let arguments = options.arguments.into_iter().map(|word| {
        let was_text = std::mem::replace(&mut is_text, word == "--only");
        let whole = path::absolute(&word).ok().filter(|_| !was_text && Path::new(&word).exists());
        whole.map_or(word, Into::into)
    });
    let (shell, target) = (&workspace.shell, &workspace.target);
    cmd!(shell, "cargo build --release -p hwtrace-cli").quiet().run()?;
    cmd!(shell, "cargo bench -p hwtrace-benches --features iptr --bench peers -- {arguments...}")
        .env("HWTRACE_BIN", target.join("release/hwtrace"))
        .env("HWTRACE_BENCH_INPUTS", target.join("bench"))
        .quiet()
        .run()?;
    Ok(())
}
