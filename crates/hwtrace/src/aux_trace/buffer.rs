//! The rings that hardware trace was written to.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use hwtrace_abi::{AuxFlags, Body, Cpu, Record, Tid};
use hwtrace_data::{AuxChunk, Entry, PerfData};
use hwtrace_spe::Midr;
use rustc_hash::FxHashMap;

use super::record::AuxRecord;
use super::stream::{Cuts, Stream};
use crate::gap::{Gap, GapReason};

/// The trace of one CPU or, in a per-thread recording, of one thread.
#[derive(Debug)]
pub struct TraceBuffer {
    index: u32,
    cpu: Option<Cpu>,
    tid: Option<Tid>,
    midr: Option<Midr>,
    bytes: u64,
    /// Whether the recorder said so. Otherwise only the AUX records tell.
    is_snapshot: bool,
    chunks: Vec<AuxChunk>,
    records: Vec<AuxRecord>,
    cuts: OnceLock<Cuts>,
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
        self.records.iter().filter(|record| record.has(flag)).count()
    }

    pub(crate) fn losses(&self) -> impl Iterator<Item = Gap> {
        self.records.iter().filter_map(AuxRecord::loss)
    }

    /// Joining the chunks may compare trace bytes, so it waits until rows are wanted.
    pub(crate) fn stream<'r>(&'r self, data: &'r PerfData<'r>) -> Stream<'r> {
        let cut = || Cuts::cut(data, &self.chunks, &self.records, self.is_snapshot());
        Stream::new(data, &self.chunks, self.cuts.get_or_init(cut))
    }
}

/// A recording's buffers, while its AUX records are sorted into them.
pub(crate) struct Buffers {
    buffers: Vec<TraceBuffer>,
    /// Where two buffers share a CPU, a record could be either's, and a wrong one would cut trace.
    owners: FxHashMap<(Option<Cpu>, Option<Tid>), Option<usize>>,
    /// The losses that records with no buffer tell of, and the CPUs whose trace is missing whole.
    losses: Vec<Gap>,
    missing: BTreeMap<Option<Cpu>, Gap>,
}

impl Buffers {
    pub(crate) fn new(data: &PerfData<'_>) -> Self {
        let cores = Cores::of(data);
        let is_snapshot = data.pt_info().is_some_and(|info| info.is_snapshot);
        let mut buffers = BTreeMap::new();
        for &chunk in data.aux_chunks() {
            let AuxChunk { buffer: index, cpu, tid, .. } = chunk;
            let buffer = buffers.entry((index, cpu)).or_insert_with(|| {
                let (midr, (bytes, chunks, records, cuts)) = (cores.midr(cpu), Default::default());
                TraceBuffer { index, cpu, tid, midr, bytes, is_snapshot, chunks, records, cuts }
            });
            buffer.bytes += data.trace(&chunk).len() as u64;
            buffer.chunks.push(chunk);
        }
        let (buffers, mut owners) = (Vec::from_iter(buffers.into_values()), FxHashMap::default());
        for (index, buffer) in buffers.iter().enumerate() {
            let key = (buffer.cpu, buffer.tid.filter(|_| buffer.cpu.is_none()));
            owners.entry(key).and_modify(|owner| *owner = None).or_insert(Some(index));
        }
        Self { buffers, owners, losses: Vec::new(), missing: BTreeMap::new() }
    }

    /// Takes in any record.
    pub(crate) fn push(&mut self, data: &PerfData<'_>, entry: &Entry<'_>, record: &Record<'_>) {
        let (&Body::Aux(aux), origin) = (&record.body, &record.origin) else { return };
        let record = AuxRecord::new(aux, origin, entry.position().file_offset());
        let tid = || origin.id.and_then(|id| data.descriptor(id)?.tid).or(origin.tid);
        match self.owners.get(&(origin.cpu, None)).or_else(|| self.owners.get(&(None, tid()))) {
            Some(&Some(owner)) => self.buffers[owner].records.push(record),
            owner => {
                self.losses.extend(record.loss());
                let was_kept = record.size > 0 && !record.has(AuxFlags::OVERWRITE);
                if owner.is_none() && was_kept && (origin.cpu.is_some() || self.buffers.is_empty())
                {
                    self.missing.entry(origin.cpu).or_insert(record.gap(GapReason::MissingTrace));
                }
            }
        }
    }

    /// The buffers by index. The losses that belong to none go to `gaps`.
    pub(crate) fn finish(mut self, data: &PerfData<'_>, gaps: &mut Vec<Gap>) -> Vec<TraceBuffer> {
        gaps.append(&mut self.losses);
        // With no description of the hardware, the trace was taken out on purpose, as by `perf inject`.
        gaps.extend(self.missing.into_values().filter(|_| data.aux_info().is_some()));
        self.buffers.iter_mut().for_each(|buffer| buffer.records.shrink_to_fit());
        self.buffers
    }
}

/// The kinds of core in a machine.
struct Cores {
    by_cpu: FxHashMap<Cpu, Midr>,
    /// The one kind, if all are alike.
    common: Option<Midr>,
}

impl Cores {
    fn of(data: &PerfData<'_>) -> Self {
        let cpus = data.spe_info().into_iter().flat_map(|info| &info.cpus);
        let by_cpu: FxHashMap<_, _> =
            cpus.filter_map(|cpu| Some((cpu.cpu, Midr(cpu.midr?)))).collect();
        let common = match by_cpu.values().min_by_key(|midr| midr.0) {
            Some(&first) => by_cpu.values().all(|midr| midr.same_core(first)).then_some(first),
            None => {
                let digits =
                    data.metadata().cpu_id.as_ref().and_then(|id| id.trim().strip_prefix("0x"));
                digits.and_then(|digits| u64::from_str_radix(digits, 16).ok()).map(Midr)
            }
        };
        Self { by_cpu, common }
    }

    fn midr(&self, cpu: Option<Cpu>) -> Option<Midr> {
        cpu.and_then(|cpu| self.by_cpu.get(&cpu).copied()).or(self.common)
    }
}
