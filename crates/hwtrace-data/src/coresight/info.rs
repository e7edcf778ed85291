//! CoreSight's AUXTRACE_INFO record, whose words perf's `util/cs-etm.h` lists.

use hwtrace_abi::{Cpu, Error, PmuType};

use super::source::valid_id;
use crate::{AuxInfo, AuxKind};

const ETM3_REGISTERS: [&str; 4] = ["ETMCR", "ETMTRACEIDR", "ETMCCER", "ETMIDR"];
/// ETMv4 has all but the last.
const ETE_REGISTERS: [&str; 8] = [
    "TRCCONFIGR",
    "TRCTRACEIDR",
    "TRCIDR0",
    "TRCIDR1",
    "TRCIDR2",
    "TRCIDR8",
    "TRCAUTHSTATUS",
    "TRCDEVARCH",
];
const CUT: Error = Error::Cut("CoreSight CPU");

hwtrace_abi::constants! {
    /// The architecture of a CPU's tracer, by the word that opens its description.
    TracerKind(u64) {
        ETM3 = 0x3030_3030_3030_3030,
        ETM4 = 0x4040_4040_4040_4040,
        ETE = 0x5050_5050_5050_5050,
    }
}

impl TracerKind {
    /// The registers that describe such a tracer, in order. A PTM is described as an ETMv3.
    pub fn register_names(self) -> &'static [&'static str] {
        match self {
            Self::ETM3 => &ETM3_REGISTERS,
            Self::ETM4 => &ETE_REGISTERS[..ETE_REGISTERS.len() - 1],
            Self::ETE => &ETE_REGISTERS,
            _ => &[],
        }
    }
}

/// The AUXTRACE_INFO of CoreSight, as perf and simpleperf write it.
///
/// Version 0 has a fixed number of parameters for each CPU, and version 1 counts them. Version 2
/// warns that the trace ids may not be the expected ones.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CoreSightInfo {
    /// The layout.
    pub version: u64,
    /// The PMU.
    pub pmu: PmuType,
    /// Whether the trace was kept only in snapshots.
    pub is_snapshot: bool,
    /// The CPUs' tracers, which may be of several kinds.
    pub tracers: Vec<Tracer>,
}

/// One CPU of a [`CoreSightInfo`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tracer {
    /// Its number.
    pub cpu: Cpu,
    /// Its tracer's architecture.
    pub kind: TracerKind,
    /// The [registers](TracerKind::register_names), perhaps the source of timestamps, and whatever
    /// a newer tool adds.
    pub parameters: Vec<u64>,
}

impl Tracer {
    /// A tracer with these parameters.
    pub fn new(cpu: Cpu, kind: TracerKind, parameters: Vec<u64>) -> Self {
        Self { cpu, kind, parameters }
    }

    /// The name and value of each register that the recording gives.
    pub fn registers(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.kind.register_names().iter().copied().zip(self.parameters.iter().copied())
    }

    /// The value of a register such as `TRCIDR0`.
    pub fn register(&self, name: &str) -> Option<u64> {
        self.registers().find(|register| register.0 == name).map(|(_, value)| value)
    }

    /// The trace id that the tool expected. For the real one, see
    /// [`CoreSightTrace::source`](crate::CoreSightTrace::source).
    pub fn expected_trace_id(&self) -> Option<u8> {
        // Some perfs range the id as a placeholder in bit 31.
        valid_id(self.registers().nth(1)?.1 & !(1 << 31))
    }

    /// Whether its timestamps are the CPU's virtual counter, which TIME_CONV relates to perf time.
    pub fn has_virtual_timestamps(&self) -> Option<bool> {
        let has_source = matches!(self.kind, TracerKind::ETM4 | TracerKind::ETE);
        let source = *self.parameters.get(self.kind.register_names().len())?;
        (has_source && source as u32 != u32::MAX).then_some(source == 1)
    }

    fn parse(words: &mut &[u64], version: u64) -> Result<Self, Error> {
        let mut next = || words.split_off_first().copied().ok_or(CUT);
        let (kind, cpu) = (TracerKind(next()?), Cpu(next()? as u32));
        let count = match (version, kind.name()) {
            (0, None) => return Err(Error::Invalid { field: "CoreSight magic", value: kind.0 }),
            (0, _) => kind.register_names().len(),
            _ => usize::try_from(next()?).map_err(|_| CUT)?,
        };
        Ok(Self::new(cpu, kind, words.split_off(..count).ok_or(CUT)?.to_vec()))
    }
}

impl CoreSightInfo {
    /// Version 1, which perf reads from 5.13 on, with no tracers yet.
    pub fn new(pmu: PmuType) -> Self {
        Self { version: 1, pmu, is_snapshot: false, tracers: Vec::new() }
    }

    /// Reads the words of an AUXTRACE_INFO record.
    ///
    /// # Errors
    ///
    /// If they end early, or version 0 has a tracer of an unknown kind.
    pub fn parse(words: &[u64]) -> Result<Self, Error> {
        let (&[version, pmu_and_count, snapshot], mut rest) =
            words.split_first_chunk().ok_or(Error::Cut("CoreSight header"))?;
        let tracers = (0..pmu_and_count as u32).map(|_| Tracer::parse(&mut rest, version));
        Ok(Self {
            version,
            pmu: PmuType((pmu_and_count >> 32) as u32),
            is_snapshot: snapshot != 0,
            tracers: tracers.collect::<Result<_, _>>()?,
        })
    }

    /// The record. Version 0 is written as version 1, which has room for any tracer.
    pub fn to_aux_info(&self) -> AuxInfo {
        let pmu_and_count = u64::from(self.pmu.0) << 32 | self.tracers.len() as u64;
        let mut words = vec![self.version.max(1), pmu_and_count, self.is_snapshot.into()];
        for Tracer { cpu, kind, parameters } in &self.tracers {
            words.extend([kind.0, cpu.0.into(), parameters.len() as u64]);
            words.extend(parameters);
        }
        AuxInfo::new(AuxKind::CORESIGHT, words)
    }
}
