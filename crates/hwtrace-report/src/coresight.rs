//! CoreSight trace by stream, for `info` and the export.

use hwtrace::Cpu;
use hwtrace::data::{CoreSightTrace, Stretch, Tracer};
use hwtrace::etm::{Config, Deformatter, Item, TraceId};

/// A TRBE's driver fills what it skips with this packet.
const IGNORE: u8 = 0x70;

/// Where some bytes belong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Stream {
    /// One source in a sink's frames.
    Framed(Option<u32>, TraceId),
    /// A CPU that has a sink to itself.
    Raw(Cpu),
    /// Nothing says whose they are.
    Unowned,
}

impl Stream {
    /// The stream that a CPU has among frames.
    pub(crate) fn framed(trace: &CoreSightTrace<'_>, cpu: Cpu) -> Option<Self> {
        let source = trace.source(cpu)?;
        Some(Self::Framed(source.sink, TraceId::new(source.trace_id)?))
    }
}

pub(crate) fn config(tracer: &Tracer) -> Config {
    tracer.registers().fold(Config::new(), |config, (name, value)| config.register(name, value))
}

/// The stretches, in groups that a sink wrote without a break.
pub(crate) fn unbroken<'t, 'a>(
    trace: &'t CoreSightTrace<'a>,
) -> impl Iterator<Item = &'t [Stretch<'a>]> {
    trace.stretches().chunk_by(|_, next| next.is_continuation)
}

/// Hands over all the trace in order. No id holds across a break, where a sink may have wrapped.
pub(crate) fn split(trace: &CoreSightTrace<'_>, mut take: impl FnMut(Stream, &[u8])) {
    for stretches in unbroken(trace) {
        let mut deformatter = Deformatter::new();
        for &Stretch { bytes, is_formatted, cpu, sink, .. } in stretches {
            match cpu {
                _ if is_formatted => deformatter.feed(bytes, |item| match item {
                    Item::Trace(id, bytes) => take(Stream::Framed(sink, id), bytes),
                    Item::Unowned(bytes) => take(Stream::Unowned, bytes),
                    _ => {}
                }),
                Some(cpu) => take(Stream::Raw(cpu), bytes),
                None if bytes.iter().all(|&byte| byte == IGNORE) => {}
                None => take(Stream::Unowned, bytes),
            }
        }
    }
}
