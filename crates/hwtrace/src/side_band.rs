//! The pass over a recording that reads all but the trace and the samples' bodies.

use hwtrace_abi::{AttrFlags, Body, Origin, RecordType, SampleType};
use hwtrace_data::{AuxKind, PerfData, Position, Warning};
use hwtrace_regs::Width;
use hwtrace_symbols::BuildId;
use hwtrace_time::Time;
use rustc_hash::FxHashMap;

use crate::aux_trace::{Buffers, TraceBuffer};
use crate::binaries::Binaries;
use crate::gap::{Gap, GapReason};
use crate::jit::{Clocks, Jit};
use crate::losses::Losses;
use crate::machine::{Axis, Machine};
use crate::provenance::{self, declared_arch};
use crate::runs::{Runs, complete};
use crate::timeline::TimelineBuilder;

fn axis_of(data: &PerfData<'_>) -> Axis {
    let is_timed = |attr: &hwtrace_abi::Attr| {
        attr.flags.contains(AttrFlags::SAMPLE_ID_ALL) && attr.sample_type.contains(SampleType::TIME)
    };
    if data.events().iter().any(|event| is_timed(&event.attr)) {
        Axis::Time
    } else {
        Axis::FileOrder
    }
}

/// What one pass over the records finds, beside the [`Machine`].
#[derive(Debug)]
pub(crate) struct SideBand {
    pub(crate) runs: Runs,
    pub(crate) buffers: Vec<TraceBuffer>,
    pub(crate) gaps: Vec<Gap>,
    pub(crate) span: Option<(Time, Time)>,
    /// Where the user part of a call chain was written later, by the cookie that stands for it.
    pub(crate) deferred_chains: FxHashMap<u64, Position>,
}

/// What the earlier part of a stream leaves to a later one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Past {
    pub(crate) timeline: TimelineBuilder,
    /// The time of its first record, and how many records it has reported lost.
    pub(crate) first: Option<Time>,
    pub(crate) lost: u64,
    /// How many of its samples come again, before all others, for the counts that they read.
    pub(crate) samples: usize,
    pub(crate) gaps: Vec<Gap>,
}

impl SideBand {
    pub(crate) fn read(data: &PerfData<'_>, trace: Option<AuxKind>, past: Past) -> (Self, Machine) {
        let axis = axis_of(data);
        let Past { timeline: mut builder, first, lost, samples, mut gaps } = past;
        builder.has_64_bit_kernel = has_64_bit_kernel(data);
        list_build_ids(data, &mut builder);
        let (mut runs, mut buffers) = (Runs::new(data, samples), Buffers::new(data));
        let mut span = first.filter(|_| axis == Axis::Time).map(|first| (first, first));
        let (mut losses, mut deferred_chains) = (Losses::after(lost), FxHashMap::default());
        for (number, entry) in (1..).zip(data.entries()) {
            let raw = entry.raw();
            let outcome = match raw.kind() {
                RecordType::SAMPLE => {
                    let origin = data.layout(raw).and_then(|attr| Origin::parse(raw, attr));
                    origin
                        .map(|origin| origin.time)
                        .inspect(|&time| runs.push(data, &entry, number, time))
                }
                kind if kind.is_kernel() && kind.name().is_some() => {
                    // A record is large, so it stays where it was made.
                    data.parse(raw).as_mut().map_err(|error| *error).map(|record| {
                        complete(data, &mut record.origin);
                        builder.push_at(
                            record,
                            axis.place(record.origin.time, number).unwrap_or(Time::MIN),
                        );
                        #[cfg(feature = "log")]
                        crate::record_log::log_record(record, data);
                        buffers.push(data, &entry, record);
                        gaps.extend(losses.note(data, &entry, record));
                        if let Body::DeferredCallchain(chain) = &record.body {
                            deferred_chains.insert(chain.cookie, entry.position());
                        }
                        record.origin.time
                    })
                }
                _ => Ok(None),
            };
            match outcome {
                Ok(None | Some(Time::MIN)) => {}
                Ok(Some(time)) => {
                    let (first, last) = span.unwrap_or((time, time));
                    span = Some((time.min(first), time.max(last)));
                }
                Err(_) => gaps.push(Gap::new(GapReason::BadRecord, entry.position().file_offset())),
            }
        }
        gaps.extend(losses.unreported());
        gaps.extend(data.warnings().iter().filter_map(damage));
        runs.finish();
        let conversion = data.conversion().filter(|_| !has_own_clock(data));
        let jit = builder.has_jitdumps().then(|| {
            let clocks = (axis == Axis::Time).then(|| Clocks::of(data, conversion));
            let has_flow = matches!(trace, Some(AuxKind::INTEL_PT | AuxKind::CORESIGHT));
            Jit::new(builder.clone(), clocks, has_flow, span.map(|(_, last)| last))
        });
        let (buffers, timeline) = (buffers.finish(data, &mut gaps), builder.build());
        let mut binaries = Binaries::new(&timeline, provenance::Origin::of(data, trace, span));
        binaries.add_bundled(data);
        let machine = Machine::new(timeline, jit, binaries, axis, conversion);
        (Self { runs, buffers, gaps, span, deferred_chains }, machine)
    }
}

/// Whether the records' times are of a clock that the trace's counter cannot be converted to.
pub(crate) fn has_own_clock(data: &PerfData<'_>) -> bool {
    data.events().iter().any(|event| event.attr.flags.contains(AttrFlags::USE_CLOCKID))
}

pub(crate) fn has_64_bit_kernel(data: &PerfData<'_>) -> bool {
    declared_arch(data).is_some_and(|arch| arch.width() == Width::Bits64)
}

fn list_build_ids(data: &PerfData<'_>, builder: &mut TimelineBuilder) {
    use hwtrace_abi::CpuMode;
    for entry in &data.metadata().build_ids {
        let is_guest = matches!(entry.mode, CpuMode::GUEST_KERNEL | CpuMode::GUEST_USER);
        let Some(id) = BuildId::new(&entry.id).filter(|_| !is_guest) else { continue };
        builder.build_id(&entry.path, id);
        // A recorder that found the kernel's image lists it under that path.
        let file_name = entry.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        if entry.mode == CpuMode::KERNEL && file_name.starts_with(b"vmlinu") {
            builder.build_id(crate::timeline::KERNEL.as_bytes(), id);
        }
    }
}

fn damage(warning: &Warning) -> Option<Gap> {
    let reason = match warning {
        Warning::Unfinished(_) | Warning::Cut(_) => GapReason::CutFile,
        _ => GapReason::BadRecord,
    };
    Some(Gap::new(reason, warning.loss()?.file_offset()))
}
