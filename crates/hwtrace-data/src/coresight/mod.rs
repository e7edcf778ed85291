//! What a recording says about CoreSight trace: the tracers, their ids, and how the bytes are packed.

mod info;
mod stretches;

use std::collections::BTreeMap;

use hwtrace_abi::{Body, Cpu, RecordType};

pub use info::{CoreSightInfo, Tracer, TracerKind};
pub use stretches::Stretch;

use self::stretches::Marks;
use crate::{AuxKind, PerfData};

/// The id under which a CPU's trace lies in its sink's frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TraceSource {
    /// The id, from 0x01 to 0x6f.
    pub trace_id: u8,
    /// The sink's number in the PMU's `sinks/`. Where it is given, ids are unique only within a sink.
    pub sink: Option<u32>,
    /// Whether the kernel reported the id. If not, it is what the recording tool expected.
    pub is_reported: bool,
}

impl TraceSource {
    /// Reads the word of an AUX_OUTPUT_HW_ID record, unless its major version is unknown.
    pub fn from_hardware_id(word: u64) -> Option<Self> {
        let (major, minor) = (word >> 60, word >> 56 & 0xf);
        let trace_id = valid_id(word & 0xff).filter(|_| major == 0)?;
        Some(Self { trace_id, sink: (minor > 0).then_some((word >> 8) as u32), is_reported: true })
    }
}

fn valid_id(id: u64) -> Option<u8> {
    (0x01..=0x6f).contains(&id).then_some(id as u8)
}

/// A recording's CoreSight trace. `hwtrace-etm` splits the stretches that hold frames.
#[derive(Clone, Debug)]
pub struct CoreSightTrace<'a> {
    sources: BTreeMap<Cpu, TraceSource>,
    stretches: Vec<Stretch<'a>>,
}

impl<'a> CoreSightTrace<'a> {
    /// A CPU's id. A kernel that reports ids gives none to a CPU that traced nothing.
    pub fn source(&self, cpu: Cpu) -> Option<TraceSource> {
        self.sources.get(&cpu).copied()
    }

    /// All the trace without the file's padding, in the order in which the sinks gave it up.
    ///
    /// CPUs that share a sink take turns to empty it, so one CPU's trace may lie in any ring.
    pub fn stretches(&self) -> &[Stretch<'a>] {
        &self.stretches
    }
}

impl PerfData<'_> {
    /// The description of the trace hardware, if that is CoreSight.
    pub fn coresight_info(&self) -> Option<&CoreSightInfo> {
        self.index.coresight_info.as_ref()
    }

    /// Finds the CoreSight trace and its ids, in one pass over the records.
    pub fn coresight_trace(&self) -> Option<CoreSightTrace<'_>> {
        self.aux_info().filter(|info| info.kind == AuxKind::CORESIGHT)?;
        let (mut sources, mut marks, mut has_reports) = (BTreeMap::new(), Marks::default(), false);
        for entry in self.entries() {
            let raw = entry.raw();
            let is_wanted = matches!(raw.kind(), RecordType::AUX | RecordType::AUX_OUTPUT_HW_ID);
            let Some(Ok(record)) = is_wanted.then(|| self.parse(raw)) else { continue };
            let mut origin = record.origin;
            let descriptor = origin.id.and_then(|id| self.descriptor(id));
            origin.cpu = origin.cpu.or(descriptor.and_then(|it| it.cpu));
            origin.tid = descriptor.and_then(|it| it.tid).or(origin.tid);
            match record.body {
                Body::Aux(aux) => marks.push(aux, &origin),
                Body::AuxHardwareId(report) => {
                    has_reports = true;
                    if let Some((cpu, source)) =
                        origin.cpu.zip(TraceSource::from_hardware_id(report.id))
                    {
                        sources.entry(cpu).or_insert(source);
                    }
                }
                _ => {}
            }
        }
        let tracers = self.coresight_info().filter(|_| !has_reports).map(|info| &info.tracers);
        sources.extend(tracers.into_iter().flatten().filter_map(|tracer| {
            let trace_id = tracer.expected_trace_id()?;
            Some((tracer.cpu, TraceSource { trace_id, sink: None, is_reported: false }))
        }));
        Some(CoreSightTrace { stretches: marks.cut(self, &sources), sources })
    }
}
