//! Sorts stretches by the tracers whose bytes they may hold.

use std::collections::BTreeMap;
use std::sync::Arc;

use hwtrace_abi::Cpu;

use super::{Stretch, TraceSource, Tracer};

/// A TRBE's driver fills what it skips with this packet.
const IGNORE: u8 = 0x70;

/// All the trace that one tracer may have written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TracerStream<'a> {
    /// The tracer. Where the CPU is not known, it is one whose registers all the tracers have.
    pub tracer: &'a Tracer,
    /// Its CPU.
    pub cpu: Option<Cpu>,
    /// Its trace id, which picks its bytes out of frames.
    pub trace_id: Option<u8>,
    /// The stretches, in order. Those of a shared sink are the same for each of its tracers.
    pub stretches: Arc<[Stretch<'a>]>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Sink(Option<u32>),
    Cpu(Option<Cpu>),
}

/// The streams, and the first stretch of each sink or CPU that is in none.
///
/// `by_sink` says that each stretch, framed or not, belongs to the tracers of its sink.
pub(super) fn streams<'a>(
    tracers: &[(&'a Tracer, Option<TraceSource>)],
    stretches: &[Stretch<'a>],
    by_sink: bool,
) -> (Vec<TracerStream<'a>>, Vec<Stretch<'a>>) {
    let mut lists = BTreeMap::<_, Vec<_>>::new();
    for &stretch in stretches {
        let owner = if stretch.is_formatted || by_sink {
            Owner::Sink(stretch.sink)
        } else {
            Owner::Cpu(stretch.cpu)
        };
        lists.entry(owner).or_default().push(stretch);
    }
    // Where the emptying CPU is not known, nor is the sink. Ids that no two tracers share still tell.
    let lists: BTreeMap<_, Arc<[_]>> =
        lists.into_iter().map(|(owner, list)| (owner, list.into())).collect();
    let mut uses = [0u32; 256];
    tracers.iter().filter_map(|it| it.1).for_each(|source| uses[usize::from(source.trace_id)] += 1);

    let mut streams = Vec::new();
    for &(tracer, source) in tracers {
        let (cpu, trace_id) = (tracer.cpu.known(), source.map(|source| source.trace_id));
        let is_unique =
            source.is_some_and(|it| it.sink.is_some() && uses[usize::from(it.trace_id)] == 1);
        let owners = [
            source.map(|it| Owner::Sink(it.sink)),
            is_unique.then_some(Owner::Sink(None)),
            cpu.map(|_| Owner::Cpu(cpu)),
        ];
        let own = owners.into_iter().filter_map(|owner| lists.get(&owner?).cloned());
        streams.extend(own.map(|stretches| TracerStream { tracer, cpu, trace_id, stretches }));
    }
    let registers = |tracer: &'a Tracer| tracer.registers().filter(|it| it.0 != "TRCTRACEIDR");
    if let Some((stretches, &(tracer, _))) =
        lists.get(&Owner::Cpu(None)).cloned().zip(tracers.first())
        && tracers.iter().all(|(other, _)| registers(other).eq(registers(tracer)))
    {
        streams.push(TracerStream { tracer, cpu: None, trace_id: None, stretches });
    }
    let unclaimed = lists.values().filter(|list| Arc::strong_count(list) == 1);
    let has_trace =
        |stretch: &&Stretch<'_>| stretch.bytes.iter().any(|&byte| byte != 0 && byte != IGNORE);
    (streams, unclaimed.filter_map(|list| list.iter().find(has_trace).copied()).collect())
}
