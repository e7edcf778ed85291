//! Every packet of the trace.

mod coresight;
mod line;

use std::io::{self, Write};

use hwtrace::data::{AuxChunk, AuxKind, CoreSightTrace};
use hwtrace::{Cpu, Recording, Tid, TraceBuffer, pt, spe};

use self::line::Lines;
use crate::buffer::Buffer;
use crate::{Format, Note, Remarks, Remedy, checked};

const NO_TRACE: &str = "the recording has no hardware trace, and so no packets";
const NOT_KNOWN: &str = "only the packets of Arm SPE, Intel PT, ETMv4 and ETE can be shown";
const NOT_WANTED: &str = "no trace buffer is of these CPUs or threads";

/// Writes every packet of the trace that `wanted` picks by its CPU and its buffer's thread.
///
/// SPE and PT come chunk by chunk in file order, and as text each packet's line is as `perf report -D`
/// prints it. CoreSight comes tracer by tracer. The remarks have the gaps that decoding that trace
/// meets or, for control flow, those that the side band shows.
pub fn dump(
    recording: &Recording<'_>,
    wanted: impl Fn(Option<Cpu>, Option<Tid>) -> bool,
    format: Format,
    out: impl Write,
) -> io::Result<Remarks> {
    checked::writing(recording, out, |out| {
        let is_wanted = |buffer: &TraceBuffer| wanted(buffer.cpu(), buffer.tid());
        let note = match recording.data().coresight_trace() {
            Some(trace) => {
                write_tracers(&trace, &wanted, Lines::new(format, coresight::KEYS, out))?
            }
            None => {
                write_chunks(recording, is_wanted, Lines::new(format, "buffer,chunk_offset", out))?
            }
        };
        // A packet that spans two chunks looks bad in each, so the lines cannot be counted instead.
        let left_out = recording.buffers().iter().filter(|buffer| !is_wanted(buffer));
        let left_out = Vec::from_iter(left_out.filter_map(TraceBuffer::cpu));
        // Most gaps of control flow are about its code, which a dump does not need.
        let gaps: Box<dyn Iterator<Item = _>> = if recording.has_flow() {
            Box::new(recording.known_gaps())
        } else {
            Box::new(recording.rows().filter_map(|row| row.as_gap().copied()))
        };
        let gaps =
            gaps.filter(|gap| gap.cpu().is_none_or(|cpu| !left_out.contains(&cpu))).collect();
        let note = if recording.buffers().is_empty() { Some(Note::new(NO_TRACE)) } else { note };
        Ok(Remarks { gaps, notes: Vec::from_iter(note) })
    })
}

fn write_tracers(
    trace: &CoreSightTrace<'_>,
    wanted: impl Fn(Option<Cpu>, Option<Tid>) -> bool,
    mut lines: Lines<impl Write>,
) -> io::Result<Option<Note>> {
    let mut has_wanted = false;
    for stream in trace.streams().iter().filter(|stream| coresight::has_packets(stream)) {
        has_wanted |= stream.stretches.iter().any(|stretch| wanted(stream.cpu, stretch.tid));
        coresight::write(stream, |stretch| wanted(stream.cpu, stretch.tid), &mut lines)?;
    }
    lines.finish()?;
    let is_known = trace.streams().iter().all(coresight::has_packets);
    Ok(why_incomplete(is_known, has_wanted))
}

fn write_chunks(
    recording: &Recording<'_>,
    wanted: impl Fn(&TraceBuffer) -> bool,
    mut lines: Lines<impl Write>,
) -> io::Result<Option<Note>> {
    let is_pt = recording.trace_kind() == Some(AuxKind::INTEL_PT);
    let is_known = is_pt || recording.trace_kind() == Some(AuxKind::ARM_SPE);
    let buffers = recording.buffers().iter().filter(|buffer| is_known && wanted(buffer));
    let mut chunks: Vec<_> = buffers
        .flat_map(|buffer| buffer.chunks().iter().map(|chunk| (chunk, buffer.midr())))
        .collect();
    chunks.sort_by_key(|(chunk, _)| chunk.position());

    for &(chunk, midr) in &chunks {
        let trace = recording.data().trace(chunk);
        if let Some(out) = lines.heading() {
            heading(chunk, trace.len(), is_pt, out);
        }
        let place = [("buffer", Some(chunk.buffer.into())), ("chunk_offset", Some(chunk.offset))];
        if is_pt {
            pt::Packets::new(trace)
                .try_for_each(|it| lines.packet(&place, it.offset(), it.bytes(), &it))?;
        } else {
            spe::Packets::new(trace).try_for_each(|it| {
                lines.packet(&place, it.offset(), it.bytes(), &it.display_for(midr))
            })?;
        }
    }
    lines.finish()?;
    Ok(why_incomplete(is_known, !chunks.is_empty()))
}

fn why_incomplete(is_known: bool, has_wanted: bool) -> Option<Note> {
    if !is_known {
        return Some(Note::new(NOT_KNOWN));
    }
    (!has_wanted).then(|| Note::new(NOT_WANTED).with(Remedy::SeeBuffers))
}

fn heading(chunk: &AuxChunk, size: usize, is_pt: bool, out: &mut Buffer) {
    out.format(format_args!("\nbuffer {}, offset {:#x}", chunk.buffer, chunk.offset));
    if let Some(cpu) = chunk.cpu {
        out.format(format_args!(", CPU {cpu}"));
    }
    if let Some(tid) = chunk.tid {
        out.format(format_args!(", thread {tid}"));
    }
    if is_pt {
        out.format(format_args!("\n. ... Intel Processor Trace data: size {size} bytes\n"));
    } else {
        out.format(format_args!("\n. ... ARM SPE data: size {size:#x} bytes\n"));
    }
}
