//! Bare Intel PT, as fuzzers have it: a trace with no side band, and one file of code.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hwtrace::pt::{Packet, Packets};
use hwtrace_testkit::pt;

use crate::Options;
use crate::race::{Line, Race};

/// The least size of a trace that is repeated, so that every decoder's caches are warm.
pub(crate) const WARM_BYTES: f64 = (256 << 20) as f64;
/// Parquet and text are far larger than the trace, so they are made of this share of it.
const PRINTED_SHARE: f64 = 1.0 / 32.0;
const SIMULATED_INSTRUCTIONS: f64 = 2e6;

pub(crate) struct Bare {
    pub(crate) name: String,
    /// From its first PSB. It must end with tracing off, so that it can follow itself.
    pub(crate) trace: Vec<u8>,
    pub(crate) elf: PathBuf,
}

impl Bare {
    pub(crate) fn given(file: &Path, elf: &Path) -> Result<Self> {
        let name = file.display().to_string();
        let mut trace = fs::read(file).with_context(|| name.clone())?;
        let first = psbs(&trace).next().with_context(|| format!("{name} has no PSB"))?;
        trace.drain(..first);
        Ok(Self { name, trace, elf: elf.into() })
    }

    pub(crate) fn made(options: &Options) -> Result<Vec<Self>> {
        let program = pt::Program::with_functions(options.seed, 3000);
        let elf = options.inputs.join(format!("bare-{}.elf", options.seed));
        fs::create_dir_all(&options.inputs)?;
        fs::write(&elf, program.filtered_binary("/bin/bare").elf().bytes())?;
        let instructions = (SIMULATED_INSTRUCTIONS * options.scale.min(1.0)) as usize;
        let made = [("bare PT", true), ("bare PT, by chance", false)].map(|(name, repeats)| {
            let shape = pt::Options { repeats, ..pt::Options::fuzzer() };
            let trace = program.run_with(shape, options.seed, instructions).trace().into();
            Self { name: name.into(), trace, elf: elf.clone() }
        });
        Ok(made.into())
    }

    /// The races that need no peer.
    pub(crate) fn races(&self, options: &Options) -> Result<Vec<Race<'_>>> {
        let printed =
            self.repeated(options, "printed", WARM_BYTES * options.scale * PRINTED_SHARE)?;
        Ok(crate::races::beside_itself(|words| self.ours(options, words, &printed)))
    }

    /// Writes as many copies as make up this size, and at least one. The next input replaces them.
    pub(crate) fn repeated(&self, options: &Options, name: &str, bytes: f64) -> Result<PathBuf> {
        fs::create_dir_all(&options.inputs)?;
        let path = options.inputs.join(format!("{name}.pt"));
        let mut file = File::create(&path)?;
        for _ in 0..(bytes as usize).div_ceil(self.trace.len()).max(1) {
            file.write_all(&self.trace)?;
        }
        // Or the writing would go on during the races.
        file.sync_all()?;
        Ok(path)
    }

    pub(crate) fn ours(&self, options: &Options, words: &str, trace: &Path) -> Line {
        Line::new(&options.hwtrace).words(words).words("--raw pt --elf").with([&*self.elf, trace])
    }
}

pub(crate) fn psbs(trace: &[u8]) -> impl Iterator<Item = usize> {
    let psbs = Packets::new(trace).filter(|span| span.packet() == Some(Packet::Psb));
    psbs.map(|span| span.offset() as usize)
}
