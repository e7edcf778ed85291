//! Tells whether SPE's context packets and the side band number threads alike.
//!
//! The kernel writes a thread's global id to CONTEXTIDR. Its records have the ids of the recorder's
//! pid namespace, and nothing in the file says which namespace that was.

use hwtrace_abi::Tid;
use hwtrace_spe::{Decoder, Record};
use hwtrace_time::Time;

use super::TraceBuffer;
use crate::Recording;

/// How many places in each buffer are looked at, and how many bytes at each.
const PLACES: usize = 64;
const BYTES: usize = 512;

/// The host's thread id in a record. A kernel that writes EL2's context runs there.
#[inline(always)]
pub(super) fn context_of(record: &Record) -> Option<Tid> {
    match record.context_el2() {
        Some(host @ 1..) => Some(Tid(host)),
        el2 => record.context_el1().or(el2).map(Tid),
    }
}

/// Whether context packets name threads that the side band lacks, and hardly ever the one that ran.
pub(crate) fn has_foreign_contexts(recording: &Recording<'_>) -> bool {
    let (mut agreed, mut differed, mut has_stranger) = (0, 0, false);
    for buffer in recording.buffers() {
        let slices = &buffer.pieces(recording.data()).slices;
        for slice in slices.iter().step_by(slices.len().div_ceil(PLACES).max(1)) {
            let (bytes, mut decoder) = (slice.bytes(recording.data(), buffer), Decoder::new());
            let mut bytes = &bytes[..bytes.len().min(BYTES)];
            while let Some(decoded) = decoder.decode(&mut bytes) {
                let Ok(record) = decoded else { continue };
                // The idle task is 0 in any namespace, and so are the tasks outside one.
                let (Some(context @ Tid(1..)), Some(ran @ Tid(1..))) =
                    (context_of(&record), scheduled(recording, buffer, &record))
                else {
                    continue;
                };
                if context == ran {
                    agreed += 1;
                } else {
                    differed += 1;
                    has_stranger |= recording.timeline().thread(context, Time::MAX).pid().is_none();
                }
            }
        }
    }
    // Lost switch records make some differ, and stray bytes may make a few agree.
    has_stranger && differed > 20 * agreed
}

/// The thread that ran, by the side band alone.
fn scheduled(recording: &Recording<'_>, buffer: &TraceBuffer, record: &Record) -> Option<Tid> {
    let Some(cpu) = buffer.cpu else { return buffer.tid };
    let time = recording.conversion()?.time(record.counter()?);
    Some(recording.timeline().thread_on(cpu, time)?.tid())
}
