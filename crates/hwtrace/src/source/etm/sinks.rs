//! Tells sinks apart where the kernel does not, as before Linux 6.12.
//!
//! A capture is dated by the one before it in the same sink. Any that holds the same tracer's bytes is such.

use std::collections::BTreeMap;

use hwtrace_data::{Stretch, TracerStream};

/// A tracer's stream, and how many tracers share each of its bytes.
pub(super) type Share<'r> = (TracerStream<'r>, usize);

/// The streams, less the captures that may be of other sinks.
pub(super) fn shares<'r>(streams: &[TracerStream<'r>]) -> Vec<Share<'r>> {
    let mut lists = BTreeMap::new();
    for TracerStream { stretches, .. } in streams {
        let ids = || {
            may_be_of_several_sinks(stretches).then(|| Vec::from_iter(captures(stretches).map(ids)))
        };
        lists.entry(stretches.as_ptr()).or_insert_with(|| (0, ids())).0 += 1;
    }
    let share = |stream: &TracerStream<'r>| {
        let (mut own, (sharers, ids)) = (stream.clone(), &lists[&stream.stretches.as_ptr()]);
        if let Some((ids, id)) = ids.as_ref().zip(stream.trace_id) {
            let kept = captures(&stream.stretches)
                .zip(ids)
                .filter(|(capture, ids)| *ids >> id & 1 == 1 || capture[0].cpu == stream.cpu);
            own.stretches = kept.flat_map(|(capture, _)| capture).copied().collect();
        }
        (own, *sharers)
    };
    streams.iter().map(share).collect()
}

fn may_be_of_several_sinks(stretches: &[Stretch<'_>]) -> bool {
    stretches.iter().any(|it| it.is_formatted && it.sink.is_none() && it.cpu != stretches[0].cpu)
}

fn captures<'s, 'r>(stretches: &'s [Stretch<'r>]) -> impl Iterator<Item = &'s [Stretch<'r>]> {
    stretches.chunk_by(|_, next| next.is_continuation)
}

/// A bit for each id that a capture's frames name. Those are its odd values at even places.
fn ids(capture: &[Stretch<'_>]) -> u128 {
    let (mut is_seen, mut length) = ([false; 256], 0);
    for Stretch { bytes, .. } in capture {
        bytes
            .iter()
            .skip(length % 2)
            .step_by(2)
            .for_each(|&byte| is_seen[usize::from(byte)] = true);
        length += bytes.len();
    }
    (0..128).filter(|id| is_seen[2 * id + 1]).map(|id| 1 << id).sum()
}
