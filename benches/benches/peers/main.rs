//! hwtrace beside perf and libipt, in one run. `cargo xtask bench` starts it.

mod inputs;
mod race;
mod races;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::inputs::Input;

/// Times hwtrace beside the peers that are installed, and checks that their totals agree.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// Recordings to use in place of the simulated ones
    files: Vec<PathBuf>,
    /// Where their binaries are
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,
    /// Only the races whose input or work has this in its name
    #[arg(long, value_name = "TEXT", default_value = "", allow_hyphen_values = true)]
    only: String,
    /// How often each side runs. A peer that takes over 20 seconds runs once
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Decides the simulated inputs
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Their size, where 1 is some 250 MB of SPE and 32 MB of PT
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Where they are written, and stay for the next run
    #[arg(long, value_name = "DIR", env = "HWTRACE_BENCH_INPUTS")]
    inputs: PathBuf,
    /// The command to time
    #[arg(long, value_name = "FILE", env = "HWTRACE_BIN")]
    hwtrace: PathBuf,
    /// Cargo adds this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let given = options.files.iter().map(|file| Input::given(file, options.symfs.as_deref()));
    let inputs = if options.files.is_empty() { inputs::made(&options)? } else { given.collect() };

    println!("| input | work | beside | hwtrace | peer | ratio | totals |\n|{}", "---|".repeat(7));
    let mut disagreements = 0;
    for input in &inputs {
        let recording = input.open().with_context(|| input.name.clone())?;
        for race in races::of(input, &recording, &options)? {
            if input.name.contains(&options.only) || race.work.contains(&options.only) {
                let (line, agrees) = race.run(options.runs)?;
                println!("| {} | {line} |", input.name);
                disagreements += u32::from(!agrees);
            }
        }
    }
    ensure!(disagreements == 0, "{disagreements} totals disagree");
    Ok(())
}
