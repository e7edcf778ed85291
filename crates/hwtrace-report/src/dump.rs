use std::fmt::Display;
use std::io::{self, Write};

use hwtrace::data::{AuxChunk, AuxKind};
use hwtrace::{Recording, TraceBuffer, pt, spe};

use crate::buffer::Buffer;
use crate::{Format, Remarks, checked};

/// perf leaves room for this many of a packet's bytes.
const BYTE_COLUMNS: usize = 16;
const FLUSH_AT: usize = 64 << 10;

/// Writes every packet of the buffers that `wanted` picks, chunk by chunk in file order.
///
/// As text, each packet's line is as `perf report -D` prints it. The remarks have the gaps that
/// decoding those buffers meets or, for Intel PT, those that the side band shows.
pub fn dump(
    recording: &Recording<'_>,
    wanted: impl Fn(&TraceBuffer) -> bool,
    format: Format,
    out: impl Write,
) -> io::Result<Remarks> {
    checked::writing(recording, out, |out| write(recording, wanted, format, out))
}

fn write(
    recording: &Recording<'_>,
    wanted: impl Fn(&TraceBuffer) -> bool,
    format: Format,
    mut out: impl Write,
) -> io::Result<Remarks> {
    let is_pt = recording.trace_kind() == Some(AuxKind::INTEL_PT);
    let is_known = is_pt || recording.trace_kind() == Some(AuxKind::ARM_SPE);
    let buffers = recording.buffers().iter().filter(|buffer| is_known && wanted(buffer));
    let mut chunks: Vec<_> = buffers
        .flat_map(|buffer| buffer.chunks().iter().map(|chunk| (chunk, buffer.midr())))
        .collect();
    chunks.sort_by_key(|(chunk, _)| chunk.position());

    let mut text = Buffer::default();
    if format == Format::Csv {
        text.str("buffer,chunk_offset,offset,bytes,packet\n");
    }
    for (chunk, midr) in chunks {
        let trace = recording.data().trace(chunk);
        if format == Format::Text {
            heading(chunk, trace.len(), is_pt, &mut text);
        }
        let mut line = |offset, bytes, words: &dyn Display| {
            packet(chunk, offset, bytes, words, format, &mut text);
            if text.len() >= FLUSH_AT {
                out.write_all(&text)?;
                text.truncate(0);
            }
            io::Result::Ok(())
        };
        if is_pt {
            pt::Packets::new(trace).try_for_each(|it| line(it.offset(), it.bytes(), &it))?;
        } else {
            spe::Packets::new(trace)
                .try_for_each(|it| line(it.offset(), it.bytes(), &it.display_for(midr)))?;
        }
    }
    out.write_all(&text)?;
    out.flush()?;

    // A packet that spans two chunks looks bad in each, so the lines cannot be counted instead.
    let left_out: Vec<_> = recording
        .buffers()
        .iter()
        .filter(|buffer| !wanted(buffer))
        .filter_map(TraceBuffer::cpu)
        .collect();
    // Most gaps of PT are about its code, which a dump does not need.
    let gaps: Box<dyn Iterator<Item = _>> = match is_pt {
        true => Box::new(recording.known_gaps()),
        false => Box::new(recording.rows().filter_map(|row| row.as_gap().copied())),
    };
    let gaps = gaps.filter(|gap| gap.cpu().is_none_or(|cpu| !left_out.contains(&cpu))).collect();
    let note = match recording.buffers() {
        [] => Some("the recording has no hardware trace, and so no packets"),
        _ if !is_known => Some("only the packets of Arm SPE and Intel PT can be shown"),
        buffers if buffers.iter().any(wanted) => None,
        _ => Some("no trace buffer is of these CPUs or threads; `hwtrace info` lists them"),
    };
    Ok(Remarks { gaps, notes: note.into_iter().map(str::to_owned).collect() })
}

fn heading(chunk: &AuxChunk, size: usize, is_pt: bool, out: &mut Buffer) {
    out.format(format_args!("\nbuffer {}, offset {:#x}", chunk.buffer, chunk.offset));
    chunk.cpu.map(|cpu| out.format(format_args!(", CPU {cpu}")));
    chunk.tid.map(|tid| out.format(format_args!(", thread {tid}")));
    match is_pt {
        true => out.format(format_args!("\n. ... Intel Processor Trace data: size {size} bytes\n")),
        false => out.format(format_args!("\n. ... ARM SPE data: size {size:#x} bytes\n")),
    };
}

fn packet(
    chunk: &AuxChunk,
    offset: u64,
    bytes: &[u8],
    text: &dyn Display,
    format: Format,
    out: &mut Buffer,
) {
    let (buffer, chunk_offset) = (chunk.buffer, chunk.offset);
    let hex = |out: &mut Buffer, separator| {
        bytes.iter().for_each(|&byte| _ = out.str(separator).hex(byte.into(), 2));
    };
    match format {
        Format::Text => {
            hex(out.str(".  ").hex(offset, 8).str(": "), " ");
            (bytes.len()..BYTE_COLUMNS).for_each(|_| _ = out.str("   "));
            out.format(format_args!(" {text}\n"));
        }
        Format::Jsonl => {
            out.format(format_args!(
                r#"{{"buffer":{buffer},"chunk_offset":{chunk_offset},"offset":{offset},"bytes":""#
            ));
            hex(out, "");
            out.str(r#"","packet":"#).json_string(&text.to_string());
            out.str("}\n");
        }
        Format::Csv => {
            hex(out.format(format_args!("{buffer},{chunk_offset},{offset},")), "");
            out.str(",").csv_field(&text.to_string());
            out.str("\n");
        }
    }
}
