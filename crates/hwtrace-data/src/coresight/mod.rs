//! What a recording says about CoreSight trace: the tracers, their ids, and how the bytes are packed.

mod info;
mod source;
mod streams;
mod stretches;

use std::collections::BTreeMap;

use hwtrace_abi::{Body, Cpu, RecordType};

pub use info::{CoreSightInfo, Tracer, TracerKind};
pub use source::TraceSource;
pub use streams::TracerStream;
pub use stretches::Stretch;

use self::stretches::AuxRanges;
use crate::snapshot::SinkMap;
use crate::{AuxKind, PerfData};

/// A recording's CoreSight trace. `hwtrace-etm` splits the stretches that hold frames.
#[derive(Clone, Debug)]
pub struct CoreSightTrace<'a> {
    sources: BTreeMap<Cpu, TraceSource>,
    tracers: Vec<(&'a Tracer, Option<TraceSource>)>,
    stretches: Vec<Stretch<'a>>,
    streams: Vec<TracerStream<'a>>,
    unclaimed: Vec<Stretch<'a>>,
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

    /// Each tracer, with its id. In a snapshot, a CPU may have had several in turn.
    pub fn tracers(&self) -> &[(&'a Tracer, Option<TraceSource>)] {
        &self.tracers
    }

    /// The same trace by tracer, in their order.
    pub fn streams(&self) -> &[TracerStream<'a>] {
        &self.streams
    }

    /// The first stretch of each sink or CPU whose tracers the recording does not describe.
    pub fn unclaimed(&self) -> &[Stretch<'a>] {
        &self.unclaimed
    }

    fn new(
        sources: BTreeMap<Cpu, TraceSource>,
        tracers: Vec<(&'a Tracer, Option<TraceSource>)>,
        stretches: Vec<Stretch<'a>>,
        by_sink: bool,
    ) -> Self {
        let (streams, unclaimed) = streams::streams(&tracers, &stretches, by_sink);
        Self { sources, tracers, stretches, streams, unclaimed }
    }

    fn of_snapshot(data: &'a PerfData<'_>, tracers: &'a [Tracer], sink_map: &SinkMap) -> Self {
        // Bytes that are in no frames need no id, and may have 0.
        let source = |tracer: &Tracer, sink| {
            let trace_id = tracer.register("TRCTRACEIDR").unwrap_or(0) as u8 & 0x7f;
            TraceSource { trace_id, sink: Some(sink), is_reported: false }
        };
        let wired = tracers.iter().zip(&sink_map.sinks);
        let tracers = Vec::from_iter(wired.map(|(it, &sink)| (it, Some(source(it, sink)))));
        let sources =
            tracers.iter().filter_map(|&(tracer, source)| Some((tracer.cpu, source?))).collect();
        let writers =
            BTreeMap::from_iter(sink_map.sinks.iter().zip(tracers.iter().map(|it| it.0.cpu)));
        let stretches = data.aux_chunks().iter().map(|chunk| {
            let is_formatted = sink_map.is_formatted[chunk.buffer as usize];
            Stretch {
                is_continuation: chunk.offset > 0,
                cpu: writers
                    .get(&chunk.buffer)
                    .and_then(|cpu| cpu.known())
                    .filter(|_| !is_formatted),
                sink: Some(chunk.buffer),
                file_offset: Some(0),
                ..Stretch::new(data.trace(chunk), is_formatted)
            }
        });
        Self::new(sources, tracers, stretches.collect(), true)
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
        let tracers = self.coresight_info().map_or(&[][..], |info| &info.tracers);
        if let Some(sink_map) = &self.index.sink_map {
            return Some(CoreSightTrace::of_snapshot(self, tracers, sink_map));
        }
        let (mut sources, mut ranges, mut has_reports) =
            (BTreeMap::new(), AuxRanges::default(), false);
        for (number, entry) in (1..).zip(self.entries()) {
            let raw = entry.raw();
            let is_wanted = matches!(raw.kind(), RecordType::AUX | RecordType::AUX_OUTPUT_HW_ID);
            let Some(Ok(record)) = is_wanted.then(|| self.parse(raw)) else { continue };
            let mut origin = record.origin;
            let descriptor = origin.id.and_then(|id| self.descriptor(id));
            origin.cpu = origin.cpu.or(descriptor.and_then(|it| it.cpu));
            let task = descriptor.and_then(|it| it.tid);
            match record.body {
                Body::Aux(aux) => ranges.push(aux, &origin, task, number),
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
        sources.extend(tracers.iter().filter(|_| !has_reports).filter_map(|tracer| {
            let trace_id = tracer.expected_trace_id()?;
            Some((tracer.cpu, TraceSource { trace_id, sink: None, is_reported: false }))
        }));
        let tracers =
            tracers.iter().map(|tracer| (tracer, sources.get(&tracer.cpu).copied())).collect();
        let stretches = ranges.cut(self, &sources);
        Some(CoreSightTrace::new(sources, tracers, stretches, false))
    }
}
