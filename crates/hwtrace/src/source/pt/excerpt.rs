//! Where an excerpt of a stream's PT starts, and where the next will.

use hwtrace_data::PerfData;
use rustc_hash::FxHashMap;

use super::seams::{PtStream, Start};
use crate::aux_trace::TraceBuffer;
use crate::batch;
use crate::excerpt::{BufferKey, Excerpt, Horizon, Resume};
use crate::machine::Machine;
use crate::source::setup::PtSetup;

/// The last PSB is sought in strides of these many bytes.
const STRIDES: [usize; 3] = [1 << 20, 32 << 10, 1];

/// For each buffer, a late start such that the excerpt's horizon covers all that comes before it.
pub(crate) fn pt_resumes(
    data: &PerfData<'_>,
    machine: &Machine,
    buffers: &[TraceBuffer],
    setup: &PtSetup,
) -> FxHashMap<BufferKey, Resume> {
    let resume = |buffer: &TraceBuffer| {
        let (stream, excerpt) =
            (PtStream::new(data, machine, buffer, setup), machine.excerpt.as_deref()?);
        let is_covered = |start: &Start<'_>| covers(excerpt, excerpt.now, stream, start);
        let (first, mut last) = (resumed(stream, excerpt, 0), None);
        for stride in STRIDES {
            // The piece before a start runs on past it, but no further than the next.
            while let Some(next) =
                stream.next_start(last.unwrap_or(first), stride).filter(is_covered)
                && stream.next_start(next, 1).is_some_and(|it| is_covered(&it))
            {
                last = Some(next);
            }
        }
        let key = (buffer.index(), buffer.cpu());
        let Some(start @ Start { counter, time, .. }) = last else {
            return Some((key, *excerpt.resumes[0].get(&key)?));
        };
        Some((key, Resume { file_offset: file_offset(stream, &start)?, counter, time }))
    };
    buffers.iter().filter_map(resume).collect()
}

/// The start for the first of an excerpt's horizons, or the second.
pub(super) fn resumed<'r>(stream: PtStream<'r>, excerpt: &Excerpt, horizon: usize) -> Start<'r> {
    let key = (stream.buffer.index(), stream.buffer.cpu());
    let (slices, mut offset) = (stream.stream.slices(), 0);
    let Some(&Resume { file_offset, counter, time }) = excerpt.resumes[horizon].get(&key) else {
        return stream.start();
    };
    for (index, slice) in slices.iter().enumerate() {
        let distance = stream.stream.file_offset(slice).and_then(|it| file_offset.checked_sub(it));
        if let Some(skipped) = distance.filter(|&distance| distance < slice.len() as u64) {
            let (slices, offset) = (&slices[index..], offset + skipped);
            return Start { slices, skipped: skipped as usize, offset, counter, time };
        }
        offset += slice.len() as u64;
    }
    stream.start()
}

/// Whether rows that follow a start may have been emitted already, or be late.
pub(super) fn is_behind(excerpt: &Excerpt, stream: PtStream<'_>, start: &Start<'_>) -> bool {
    start.offset == 0
        || covers(excerpt, excerpt.before, stream, start)
        || excerpt.is_late(batch::key(start.time, start.counter))
}

fn covers(excerpt: &Excerpt, horizon: Horizon, stream: PtStream<'_>, start: &Start<'_>) -> bool {
    let written = start.slices.first().map(|slice| stream.stream.written(excerpt, slice));
    written.is_some_and(|written| horizon.covers(written, batch::key(start.time, start.counter)))
}

fn file_offset(stream: PtStream<'_>, start: &Start<'_>) -> Option<u64> {
    Some(stream.stream.file_offset(start.slices.first()?)? + start.skipped as u64)
}
