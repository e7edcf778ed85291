//! Tells whether SPE's context packets and the side band number threads alike.
//!
//! The kernel writes a thread's global id to CONTEXTIDR. Its records have the ids of the recorder's
//! pid namespace, and nothing in the file says which namespace that was.

use hwtrace_abi::Tid;
use hwtrace_data::PerfData;
use hwtrace_spe::{Decoder, Record};
use hwtrace_time::Time;

use crate::aux_trace::TraceBuffer;
use crate::machine::Machine;

/// How many places in each buffer are looked at, and how many bytes at each.
const PLACES: usize = 64;
const BYTES: usize = 512;

/// The host's thread id in a record's contexts for EL1 and EL2. A kernel that writes EL2's context runs there.
pub(super) fn context_of([el1, el2]: [Option<u32>; 2]) -> Option<Tid> {
    el2.filter(|&host| host != 0).or(el1).or(el2).map(Tid)
}

/// Whether context packets name threads that the side band lacks, and hardly ever the one that ran.
pub(crate) fn has_foreign_contexts(
    data: &PerfData<'_>,
    machine: &Machine,
    buffers: &[TraceBuffer],
) -> bool {
    let (mut agreed, mut differed, mut has_stranger) = (0, 0, false);
    for buffer in buffers {
        let stream = buffer.stream(data);
        let mut slices = stream.slices();
        // The side band of a stream's other slices has been forgotten, or has yet to come.
        if let Some(excerpt) = &machine.excerpt {
            let is_own = |slice: &_| excerpt.has_any(stream.written(excerpt, slice));
            let first = slices.iter().position(is_own).unwrap_or(0);
            slices = &slices[first..slices.iter().rposition(is_own).map_or(0, |last| last + 1)];
        }
        for slice in slices.iter().step_by(slices.len().div_ceil(PLACES).max(1)) {
            let (bytes, mut decoder) = (stream.bytes(slice), Decoder::new());
            let mut bytes = &bytes[..bytes.len().min(BYTES)];
            while let Some(decoded) = decoder.decode(&mut bytes) {
                let Ok(record) = decoded else { continue };
                // The idle task is 0 in any namespace, and so are the tasks outside one.
                let (Some(context @ Tid(1..)), Some(ran @ Tid(1..))) = (
                    context_of([record.context_el1(), record.context_el2()]),
                    scheduled(machine, buffer, &record),
                ) else {
                    continue;
                };
                if context == ran {
                    agreed += 1;
                } else {
                    differed += 1;
                    has_stranger |= machine.timeline().thread(context, Time::MAX).pid().is_none();
                }
            }
        }
    }
    // Lost switch records make some differ, and stray bytes may make a few agree.
    has_stranger && differed > 20 * agreed
}

/// The thread that ran, by the side band alone.
fn scheduled(machine: &Machine, buffer: &TraceBuffer, record: &Record) -> Option<Tid> {
    let Some(cpu) = buffer.cpu() else { return buffer.tid() };
    let time = machine.conversion?.time(record.counter()?);
    Some(machine.timeline().thread_on(cpu, time)?.tid())
}
