//! SPE's AUXTRACE_INFO record, whose words perf's `util/arm-spe.h` lists.

use hwtrace_abi::{Cpu, Error, PmuType};
use hwtrace_time::{Conversion, Counter, InvalidConversion};

use crate::{AuxInfo, AuxKind};

const VERSION: u64 = 2;
const HEADER_WORDS: u64 = 4;
const CPU_MAGIC: u64 = 0x1010_1010_1010_1010;

/// The AUXTRACE_INFO of Arm SPE, in any of its three layouts.
///
/// Two words name the PMU alone. Seven words, from a patch that Linux never merged, add the clock.
/// Version 2 describes each CPU.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SpeInfo {
    /// The PMU, or one of them if the machine has several.
    pub pmu: PmuType,
    /// The clock, in the seven-word layout.
    pub conversion: Option<Result<Conversion, InvalidConversion>>,
    /// The CPUs, in version 2.
    pub cpus: Vec<SpeCpu>,
}

/// One CPU of an [`SpeInfo`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SpeCpu {
    /// Its number.
    pub cpu: Cpu,
    /// Its `MIDR_EL1`, which names the core.
    pub midr: Option<u64>,
    /// Its SPE PMU, if it has one.
    pub pmu: Option<PmuType>,
    /// The shortest sampling period that it supports.
    pub min_interval: Option<u64>,
    /// The event bits that it can filter on.
    pub event_filter: Option<u64>,
}

impl SpeCpu {
    /// A CPU of which nothing is known yet.
    pub fn new(cpu: Cpu) -> Self {
        Self { cpu, midr: None, pmu: None, min_interval: None, event_filter: None }
    }
}

impl SpeInfo {
    /// The two-word layout, which every perf reads.
    pub fn new(pmu: PmuType) -> Self {
        Self { pmu, conversion: None, cpus: Vec::new() }
    }

    /// Reads the words of an AUXTRACE_INFO record.
    ///
    /// # Errors
    ///
    /// If they fit none of the layouts.
    pub fn parse(words: &[u64]) -> Result<Self, Error> {
        // The length tells the layouts apart. The first word does not: it may be any PMU's type.
        match *words {
            // A kernel that offers no conversion leaves the five clock words 0.
            [pmu, _] | [pmu, _, 0, 0, 0, 0, 0] => Ok(Self::new(PmuType(pmu as u32))),
            [pmu, _, shift, mult, zero, cycles, mask] => {
                let conversion = Conversion::new(shift, mult, zero).and_then(|plain| match mask {
                    0 => Ok(plain),
                    _ => plain.with_short_counter(Counter(cycles), mask),
                });
                Ok(Self { conversion: Some(conversion), ..Self::new(PmuType(pmu as u32)) })
            }
            [version, header, pmu, count, ..] if version >= VERSION && header >= HEADER_WORDS => {
                let mut rest = split(words, header)?.1;
                let cpus = (0..count).map(|_| parse_cpu(&mut rest)).collect::<Result<_, _>>()?;
                Ok(Self { cpus, ..Self::new(PmuType(pmu as u32)) })
            }
            _ => Err(Error::Invalid { field: "SPE header length", value: words.len() as u64 }),
        }
    }

    /// The record: version 2 if there are CPUs, else two words. The clock belongs in TIME_CONV.
    pub fn to_aux_info(&self) -> AuxInfo {
        let pmu = self.pmu.0.into();
        if self.cpus.is_empty() {
            return AuxInfo::new(AuxKind::ARM_SPE, vec![pmu, 0]);
        }
        let mut words = vec![VERSION, HEADER_WORDS, pmu, self.cpus.len() as u64];
        for cpu in &self.cpus {
            let pmu = cpu.pmu.map_or(u64::MAX, |pmu| pmu.0.into());
            words.extend([CPU_MAGIC, cpu.cpu.0.into(), 4, cpu.midr.unwrap_or(0), pmu]);
            words.extend([cpu.min_interval.unwrap_or(0), cpu.event_filter.unwrap_or(0)]);
        }
        AuxInfo::new(AuxKind::ARM_SPE, words)
    }
}

fn parse_cpu(words: &mut &[u64]) -> Result<SpeCpu, Error> {
    let (&[magic, cpu, count], rest) = words.split_first_chunk().ok_or(Error::Cut("SPE CPU"))?;
    if magic != CPU_MAGIC {
        return Err(Error::Invalid { field: "SPE CPU magic", value: magic });
    }
    let parameters;
    (parameters, *words) = split(rest, count)?;
    let known = |index: usize| parameters.get(index).copied().filter(|&word| word != 0);
    Ok(SpeCpu {
        cpu: Cpu(cpu as u32),
        midr: known(0),
        pmu: known(1).and_then(|pmu| u32::try_from(pmu).ok()).map(PmuType),
        min_interval: known(2),
        event_filter: known(3),
    })
}

fn split(words: &[u64], count: u64) -> Result<(&[u64], &[u64]), Error> {
    let halves = usize::try_from(count).ok().and_then(|count| words.split_at_checked(count));
    halves.ok_or(Error::Cut("SPE CPU"))
}
