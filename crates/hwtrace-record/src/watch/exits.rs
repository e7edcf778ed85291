//! Chooses the instructions whose probes show where a function's calls end.
//!
//! The kernel's return probe would need none of this. But it replaces the return address, in every
//! process that runs the function, and an exception that then unwinds through it ends the process.

use hwtrace_symbols::{Binary, LinkAddress, Symbol};

use super::jumps::{self, Jump, Obstacle};

/// The most functions that a call is followed into.
const MAX_PARTS: usize = 16;
/// Each takes a descriptor for each CPU, and the kernel is slow to remove them.
const MAX_PROBES: usize = 128;

/// What it means that a probe is hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Probe {
    Entry,
    /// A jump to the first instruction, which begins no new call.
    Restart,
    Return,
    /// A jump that cannot be followed, and may be a tail call.
    JumpOut,
}

/// Gives the probes other than the entry's, with their offsets in the file.
///
/// A call goes on in whatever the function jumps to, be that its cold part or a tail call.
pub(super) fn find(binary: &Binary, function: Symbol<'_>) -> Result<Vec<(u64, Probe)>, Obstacle> {
    let entry = function.address().0;
    let (mut parts, mut pending) = (vec![entry], jumps_in(binary, function)?);
    // Perhaps only a switch or an exception leads there.
    if let Some(cold) = binary.symbol_named(&format!("{}.cold", function.raw_name())) {
        parts.push(cold.address().0);
        pending.extend(jumps_in(binary, cold)?);
    }
    let (mut probes, mut done) = (Vec::new(), 0);
    while let Some(&(address, jump)) = pending.get(done) {
        done += 1;
        let probe = match jump {
            Jump::Return => Probe::Return,
            Jump::Indirect => Probe::JumpOut,
            Jump::To(target) if target == entry => Probe::Restart,
            Jump::To(target) => match binary.symbol(LinkAddress(target)) {
                Some(part) if parts.contains(&part.address().0) => continue,
                Some(part) if parts.len() < MAX_PARTS && !part.raw_name().ends_with("@plt") => {
                    if let Ok(jumps) = jumps_in(binary, part) {
                        parts.push(part.address().0);
                        pending.extend(jumps);
                        continue;
                    }
                    Probe::JumpOut
                }
                _ => Probe::JumpOut,
            },
        };
        // Two probes on one instruction would come in no certain order.
        if address != entry {
            let offset = binary.file_offset(LinkAddress(address)).ok_or(Obstacle::NoCode)?;
            probes.push((offset.0, probe));
        }
    }
    // Symbols may overlap.
    probes.sort_by_key(|&(offset, _)| offset);
    probes.dedup_by_key(|&mut (offset, _)| offset);
    if !probes.iter().any(|&(_, probe)| probe == Probe::Return) {
        return Err(Obstacle::NoReturn);
    }
    if probes.len() > MAX_PROBES {
        return Err(Obstacle::TooMany(probes.len()));
    }
    Ok(probes)
}

fn jumps_in(binary: &Binary, part: Symbol<'_>) -> Result<Vec<(u64, Jump)>, Obstacle> {
    let code = || binary.code(part.address())?.get(..usize::try_from(part.size()?).ok()?);
    let arch = binary.arch().ok_or(Obstacle::Architecture)?;
    jumps::find(arch, code().ok_or(Obstacle::NoCode)?, part.address().0)
}
