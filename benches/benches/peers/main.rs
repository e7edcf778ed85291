//! hwtrace beside perf, libipt, iptr and OpenCSD, in one run. `cargo xtask bench` starts it.

mod bare;
mod calls;
mod inputs;
#[cfg(feature = "iptr")]
mod iptr;
mod opencsd;
mod race;
mod races;
#[cfg(target_os = "linux")]
mod recorder;
mod streams;

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::bare::Bare;
use crate::inputs::Input;
use crate::race::Race;

/// Times hwtrace beside the peers that are installed, and checks that their totals agree.
#[derive(Clone, Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// Recordings or OpenCSD snapshots to use in place of the simulated ones
    files: Vec<PathBuf>,
    /// Where their binaries are
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,
    /// A bare Intel PT trace without compressed returns, and its code. It may be given again
    #[arg(long, num_args = 2, value_names = ["TRACE", "ELF"])]
    bare: Vec<PathBuf>,
    /// Only the races whose line starts with an input and a work that hold this. It may be given again
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    only: Vec<String>,
    /// How often each side runs. A peer that takes over 20 seconds runs once
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Decides the simulated inputs
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Their size, where 1 is some 250 MB of SPE, 32 MB of PT, 15 MB of ETM and 256 MB of each bare trace
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Where they are written, and stay for the next run
    #[arg(long, value_name = "DIR", env = "HWTRACE_BENCH_INPUTS")]
    inputs: PathBuf,
    /// The command to time
    #[arg(long, value_name = "FILE", env = "HWTRACE_BIN")]
    hwtrace: PathBuf,
    /// Another build of the command, to time in place of every peer of the command
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Cargo adds this.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    /// The races that `make` gives, or with a baseline, each of their works once beside that.
    fn races<'a>(&self, make: impl Fn(&Self) -> Result<Vec<Race<'a>>>) -> Result<Vec<Race<'a>>> {
        let ours = make(self)?;
        let Some(baseline) = &self.baseline else { return Ok(ours) };
        let theirs = make(&Self { hwtrace: baseline.clone(), ..self.clone() })?;
        let races = ours.into_iter().zip(theirs).flat_map(|(ours, theirs)| ours.beside(theirs));
        let mut seen = HashSet::new();
        Ok(races.filter(|race| seen.insert(race.work.clone())).collect())
    }
}

fn main() -> Result<()> {
    #[cfg(feature = "iptr")]
    if let Some(outcome) = iptr::serve() {
        return outcome;
    }
    let options = Options::parse();
    let (inputs, bare): (Vec<_>, _) = if options.files.is_empty() && options.bare.is_empty() {
        (inputs::made(&options)?, Bare::made(&options)?)
    } else {
        let given = options.files.iter().map(|file| Input::given(file, options.symfs.as_deref()));
        let bare = options.bare.chunks(2).map(|files| Bare::given(&files[0], &files[1]));
        (given.collect(), bare.collect::<Result<_>>()?)
    };

    println!("| input | work | beside | hwtrace | peer | ratio | serial | totals |");
    println!("|{}", "---|".repeat(8));
    let mut disagreements = 0;
    let is_wanted =
        |name: &str| options.only.is_empty() || options.only.iter().any(|text| name.contains(text));
    let mut run = |input: &str, races: Vec<Race<'_>>| -> Result<()> {
        for race in races {
            if is_wanted(&format!("{input} | {}", race.work)) {
                let (line, agrees) = race.run(options.runs)?;
                println!("| {input} | {line} |");
                disagreements += u32::from(!agrees);
            }
        }
        Ok(())
    };
    for input in &inputs {
        let recording = input.open().with_context(|| input.name.clone())?;
        run(&input.name, options.races(|options| races::of(input, &recording, options))?)?;
        run(&input.name, options.races(|options| streams::races(input, &recording, options))?)?;
    }
    for input in &bare {
        #[cfg(feature = "iptr")]
        run(&input.name, options.races(|options| iptr::races(input, options))?)?;
        #[cfg(not(feature = "iptr"))]
        eprintln!("skipped iptr: it needs `--features iptr`");
        run(&input.name, options.races(|options| input.races(options))?)?;
    }
    #[cfg(target_os = "linux")]
    recorder::run(&options, |name| match &options.only[..] {
        [] => options.files.is_empty() && options.bare.is_empty(),
        only => only.iter().any(|text| name.contains(text)),
    })?;
    if is_wanted("streamed") {
        for measure in [streams::delay, streams::memory] {
            println!("\nstreamed: {}", measure(&options).unwrap_or_else(|why| why.to_string()));
        }
    }
    ensure!(disagreements == 0, "{disagreements} totals disagree");
    Ok(())
}
