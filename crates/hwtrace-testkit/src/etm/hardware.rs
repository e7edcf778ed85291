//! A machine's tracers and sinks, as Linux and perf describe them.

use hwtrace_abi::{Attr, AuxFlags, AuxHardwareId, Body, Cpu, PmuType};
use hwtrace_data::{CoreSightInfo, Tracer, TracerKind};
use hwtrace_etm::{Formatter, TraceId};

use super::options::{Options, ThreadId, bits};

const PMU: PmuType = PmuType(10);
/// The flag of an AUX record whose trace is in no frames.
pub const RAW: AuxFlags = AuxFlags::from_bits_retain(0x100);
/// What a sink's driver writes where trace was lost.
pub const BARRIER: [u8; 16] = 0x7fff_ffff_7fff_ffff_7fff_ffff_7fff_ffff_u128.to_le_bytes();

/// Where trace goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sink {
    /// One ETR for all CPUs, in frames.
    Shared,
    /// A TRBE for each.
    Trbe,
}

/// The tracers of a machine, which are all alike.
#[derive(Clone, Copy, Debug)]
pub struct Hardware {
    /// What they trace.
    pub options: Options,
    /// How many there are.
    pub cpus: u32,
    /// Where they write.
    pub sink: Sink,
    /// Whether the kernel chooses the trace ids and reports them. If not, they are those of Linux 6.1.
    pub reports_ids: bool,
    /// Whether timestamps are the virtual counter.
    pub has_virtual_timestamps: bool,
    /// Whether rings overwrite themselves, and are copied now and then.
    pub is_snapshot: bool,
}

impl Hardware {
    /// One CPU with an ETR, under Linux 6.1 but for its virtual timestamps.
    pub fn new(options: Options) -> Self {
        Self {
            options,
            cpus: 1,
            sink: Sink::Shared,
            reports_ids: false,
            has_virtual_timestamps: true,
            is_snapshot: false,
        }
    }

    /// A CPU's trace id.
    pub fn trace_id(&self, cpu: u32) -> TraceId {
        TraceId::new(if self.reports_ids { 1 + cpu as u8 } else { legacy_id(cpu) }).unwrap()
    }

    /// The words of AUXTRACE_INFO.
    pub fn info(&self) -> CoreSightInfo {
        let mut info = CoreSightInfo::new(PMU);
        (info.version, info.is_snapshot) = (1 + u64::from(self.reports_ids), self.is_snapshot);
        let kind = if self.options.is_ete { TracerKind::ETE } else { TracerKind::ETM4 };
        info.tracers.extend((0..self.cpus).map(|cpu| {
            let registers = self.options.registers(legacy_id(cpu)).into_iter().map(|it| it.1);
            let source = self.has_virtual_timestamps.then_some(1);
            Tracer::new(Cpu(cpu), kind, registers.chain(source).collect())
        }));
        info
    }

    /// The record that reports a CPU's trace id and sink.
    pub(super) fn hardware_id(&self, cpu: u32) -> Body<'static> {
        let sink = 0xa5c3_0000 + if self.sink == Sink::Trbe { u64::from(cpu) } else { 0 };
        let id = 1 << 56 | sink << 8 | u64::from(self.trace_id(cpu).get());
        Body::AuxHardwareId(AuxHardwareId { id })
    }

    pub(crate) fn attr(&self) -> Attr {
        let options = &self.options;
        let config = bits([
            (options.branch_broadcast, 8),
            (options.cycle_counts, 12),
            (options.thread_id == ThreadId::ContextId, 14),
            (options.thread_id == ThreadId::Vmid, 15),
            (options.timestamps, 28),
            (options.has_return_stack(), 29),
        ]);
        let mut attr = Attr::new(PMU, config);
        attr.sample_period = 1;
        attr
    }
}

fn legacy_id(cpu: u32) -> u8 {
    0x10 + 2 * cpu as u8
}

/// One source's bytes in whole frames.
pub fn frames(id: TraceId, trace: &[u8]) -> Vec<u8> {
    let (mut formatter, mut frames) = (Formatter::new(), Vec::new());
    formatter.write(id, trace, &mut frames);
    formatter.flush(&mut frames);
    frames
}
