//! BOLT's pre-aggregated profile of branches or, for plain samples, its `no_lbr` fdata.

use std::io;

use hwtrace::Query;
use hwtrace::symbols::{Binary, LinkAddress, Symbol};
use hwtrace_analysis::pgo::Profile;
use rustc_hash::FxHashMap;

use super::profile::profile;
use crate::Note;
use crate::export::error::ExportError;
use crate::export::job::{Outcome, Settings, Sink};

pub(in crate::export) fn write(
    settings: &Settings,
    queries: Vec<Query<'_>>,
    out: Sink<'_>,
) -> Outcome {
    let (profile, mut remarks) = profile(settings, queries)?;
    if profile.branches().is_empty() {
        write_samples(&profile, out)?;
        let note = "there are no branches, so this is a profile of samples, for `llvm-bolt --data`; \
                    Arm SPE, Intel PT, CoreSight or `perf record -b` give a better one";
        remarks.notes.push(Note::new(note));
    } else {
        write_branches(&profile, out)?;
    }
    Ok(remarks)
}

/// In link addresses.
fn write_branches(profile: &Profile<'_>, out: Sink<'_>) -> io::Result<()> {
    let end = |it: Option<LinkAddress>| it.map_or("X:0".to_owned(), |it| format!("{:x}", it.0));
    for branch in profile.branches() {
        let (ip, target) = (end(branch.ip), end(branch.target));
        writeln!(out, "B {ip} {target} {} {}", branch.count, branch.mispredicted)?;
    }
    for run in profile.runs() {
        // Every version reads `f`, which says that the run began outside its function.
        let kind = if run.follows_return { 'f' } else { 'F' };
        writeln!(out, "{kind} {:x} {:x} {}", run.start.0, run.end.0, run.count)?;
    }
    Ok(())
}

/// In symbols and offsets, as `DataReader::parseInNoLBRMode` reads them.
fn write_samples(profile: &Profile<'_>, out: Sink<'_>) -> Result<(), ExportError> {
    let binary = profile.binary();
    let samples = profile.samples().iter();
    let samples = Vec::from_iter(samples.filter_map(|it| Some((binary.symbol(it.ip)?, it))));
    if samples.is_empty() || binary.arch().is_none() {
        let name = profile.name();
        let reason = format!("`bolt` needs the ELF file of {name}, with its symbols");
        return Err(ExportError::unsuitable(reason));
    }

    // For cycles and instructions, BOLT divides a block's samples by its length.
    out.write_all(b"no_lbr")?;
    let input = profile.inputs().iter().find(|input| input.is_counted());
    if let Some(event) = input.and_then(|it| it.events().first()?.name(it.recording())) {
        write_field(event, out)?;
    }
    writeln!(out)?;

    let locals = Locals::new(binary, samples.iter().map(|&(symbol, _)| symbol));
    for (symbol, sample) in samples {
        out.write_all(b"1")?;
        write_field(&locals.name(symbol), out)?;
        writeln!(out, " {:x} {}", sample.ip.0 - symbol.address().0, sample.count)?;
    }
    Ok(())
}

fn write_field(text: &str, out: Sink<'_>) -> io::Result<()> {
    let text = text.replace('\\', r"\\").replace(' ', r"\ ").replace(char::is_control, "?");
    if text.is_empty() { Ok(()) } else { write!(out, " {text}") }
}

/// The addresses of the local symbols that have certain names, in order.
struct Locals<'b>(FxHashMap<&'b [u8], Vec<LinkAddress>>);

impl<'b> Locals<'b> {
    fn new(binary: &'b Binary, wanted: impl Iterator<Item = Symbol<'b>>) -> Self {
        let mut locals = FxHashMap::from_iter(wanted.map(|it| (it.name_bytes(), Vec::new())));
        for symbol in binary.symbols().filter(Symbol::is_local) {
            if let Some(addresses) = locals.get_mut(symbol.name_bytes()) {
                addresses.push(symbol.address());
            }
        }
        for addresses in locals.values_mut() {
            addresses.sort_unstable();
            addresses.dedup();
        }
        Self(locals)
    }

    /// BOLT numbers the local symbols of each name by address, from 1 (`discoverFileObjects`).
    fn name(&self, symbol: Symbol<'b>) -> String {
        if !symbol.is_local() {
            return symbol.raw_name().to_owned();
        }
        let earlier = self.0[symbol.name_bytes()].partition_point(|&it| it < symbol.address());
        format!("{}/{}", symbol.raw_name(), earlier + 1)
    }
}
