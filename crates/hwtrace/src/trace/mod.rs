//! Hardware trace: the rings that it was written to, and the pieces in which it decodes.

mod namespace;
mod pieces;
pub(crate) mod pt;
mod snapshot;
mod spe;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use hwtrace_abi::{Aux, AuxFlags, Body, Cpu, Record, Tid};
use hwtrace_data::{AuxChunk, AuxKind, Entry, PerfData};
use hwtrace_spe::Midr;
use hwtrace_time::Time;
use rustc_hash::FxHashMap;

pub(crate) use namespace::has_foreign_contexts;
pub(crate) use pieces::{Pieces, Slice, batches};
pub(crate) use spe::{SpeRows, TS_ENABLE, spe_event};

use crate::{Gap, GapReason};

/// An AUX record. The hardware had finished a record at the place that it marks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mark {
    aux: Aux,
    cpu: Option<Cpu>,
    tid: Option<Tid>,
    time: Option<Time>,
    file_offset: Option<u64>,
}

impl Mark {
    pub(crate) fn of(data: &PerfData<'_>, entry: &Entry<'_>, record: &Record<'_>) -> Option<Self> {
        let (Body::Aux(aux), origin) = (record.body, record.origin) else { return None };
        let tid = origin.id.and_then(|id| data.descriptor(id)?.tid).or(origin.tid);
        let time = origin.time.filter(|&time| time != Time::MIN);
        Some(Self { aux, cpu: origin.cpu, tid, time, file_offset: entry.position().file_offset() })
    }

    fn end(&self) -> u64 {
        self.aux.offset.saturating_add(self.aux.size)
    }

    fn gap(&self, reason: GapReason) -> Gap {
        Gap { time: self.time, cpu: self.cpu, ..Gap::new(reason, self.file_offset) }
    }

    fn loss(&self) -> Option<Gap> {
        if self.aux.flags.contains(AuxFlags::TRUNCATED) {
            return Some(self.gap(GapReason::Truncated));
        }
        self.aux.flags.contains(AuxFlags::PARTIAL).then(|| self.gap(GapReason::Partial))
    }
}

/// The trace of one CPU or, in a per-thread recording, of one thread.
#[derive(Debug)]
pub struct TraceBuffer {
    index: u32,
    cpu: Option<Cpu>,
    tid: Option<Tid>,
    midr: Option<Midr>,
    bytes: u64,
    /// Whether the recorder said so. Otherwise only the marks tell.
    is_snapshot: bool,
    chunks: Vec<AuxChunk>,
    marks: Vec<Mark>,
    pieces: OnceLock<Pieces>,
}

impl TraceBuffer {
    /// Its index among the recording's rings.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// Its CPU.
    pub fn cpu(&self) -> Option<Cpu> {
        self.cpu
    }

    /// The thread for which it was opened. A CPU's buffer also holds that thread's children.
    pub fn tid(&self) -> Option<Tid> {
        self.tid
    }

    /// The kind of core that wrote it, on Arm.
    pub fn midr(&self) -> Option<Midr> {
        self.midr
    }

    /// How many bytes of it the file holds, with padding and with what snapshots repeat.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Its chunks, in file order.
    pub fn chunks(&self) -> &[AuxChunk] {
        &self.chunks
    }

    /// Whether it was read in snapshots of a ring that overwrites itself.
    pub fn is_snapshot(&self) -> bool {
        self.is_snapshot || self.flagged(AuxFlags::OVERWRITE) > 0
    }

    /// How many of its AUX records have this flag.
    pub fn flagged(&self, flag: AuxFlags) -> usize {
        self.marks.iter().filter(|mark| mark.aux.flags.contains(flag)).count()
    }

    pub(crate) fn losses(&self) -> impl Iterator<Item = Gap> {
        self.marks.iter().filter_map(Mark::loss)
    }

    /// Cutting may compare trace bytes, so it waits until rows are wanted.
    pub(crate) fn pieces(&self, data: &PerfData<'_>) -> &Pieces {
        self.pieces.get_or_init(|| Pieces::cut(data, self))
    }
}

/// The kind of hardware trace in a recording. hiperf writes SPE with no AUXTRACE_INFO.
pub(crate) fn kind(data: &PerfData<'_>) -> Option<AuxKind> {
    data.aux_info().map(|info| info.kind).or_else(|| spe_event(data).map(|_| AuxKind::ARM_SPE))
}

/// Sorts chunks and marks into their buffers. The losses of marks that have none go to `gaps`.
pub(crate) fn buffers(
    data: &PerfData<'_>,
    marks: Vec<Mark>,
    gaps: &mut Vec<Gap>,
) -> Vec<TraceBuffer> {
    let cores = spe::Cores::of(data);
    let is_snapshot = data.pt_info().is_some_and(|info| info.is_snapshot);
    let mut buffers = BTreeMap::new();
    for &chunk in data.aux_chunks() {
        let AuxChunk { buffer: index, cpu, tid, .. } = chunk;
        let buffer = buffers.entry((index, cpu)).or_insert_with(|| {
            let (chunks, marks, pieces) = Default::default();
            TraceBuffer {
                index,
                cpu,
                tid,
                midr: cores.midr(cpu),
                bytes: 0,
                is_snapshot,
                chunks,
                marks,
                pieces,
            }
        });
        buffer.bytes += data.trace(&chunk).len() as u64;
        buffer.chunks.push(chunk);
    }
    let mut buffers: Vec<TraceBuffer> = buffers.into_values().collect();

    // Where two buffers share a CPU, a mark could be either's, and a wrong one would cut records.
    let mut owners = FxHashMap::default();
    for (index, buffer) in buffers.iter().enumerate() {
        let key = (buffer.cpu, buffer.tid.filter(|_| buffer.cpu.is_none()));
        owners.entry(key).and_modify(|owner| *owner = None).or_insert(Some(index));
    }
    let mut bufferless = BTreeMap::new();
    for mark in marks {
        match owners.get(&(mark.cpu, None)).or_else(|| owners.get(&(None, mark.tid))) {
            Some(&Some(owner)) => buffers[owner].marks.push(mark),
            owner => {
                gaps.extend(mark.loss());
                let was_kept = mark.aux.size > 0 && !mark.aux.flags.contains(AuxFlags::OVERWRITE);
                if owner.is_none() && was_kept && (mark.cpu.is_some() || buffers.is_empty()) {
                    bufferless.entry(mark.cpu).or_insert(mark.gap(GapReason::MissingTrace));
                }
            }
        }
    }
    // With no description of the hardware, the trace was taken out on purpose, as by `perf inject`.
    gaps.extend(bufferless.into_values().filter(|_| data.aux_info().is_some()));
    buffers
}
