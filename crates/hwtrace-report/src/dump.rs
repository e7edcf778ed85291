use std::io::{self, Write};

use hwtrace::data::{AuxChunk, AuxKind};
use hwtrace::spe::{Midr, Packets, Span};
use hwtrace::{Recording, TraceBuffer};

use crate::buffer::Buffer;
use crate::{Format, GapTally};

/// perf leaves room for this many of a packet's bytes.
const BYTE_COLUMNS: usize = 16;
const FLUSH_AT: usize = 64 << 10;

/// Writes every packet of the buffers that `wanted` picks, chunk by chunk in file order.
///
/// As text, each packet's line is as `perf report -D` prints it. The tally has the gaps that
/// decoding those buffers meets.
pub fn dump(
    recording: &Recording<'_>,
    wanted: impl Fn(&TraceBuffer) -> bool,
    format: Format,
    mut out: impl Write,
) -> io::Result<GapTally> {
    let is_spe = recording.trace_kind() == Some(AuxKind::ARM_SPE);
    let buffers = recording.buffers().iter().filter(|buffer| is_spe && wanted(buffer));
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
            heading(chunk, trace.len(), &mut text);
        }
        for span in Packets::new(trace) {
            packet(chunk, &span, midr, format, &mut text);
            if text.len() >= FLUSH_AT {
                out.write_all(&text)?;
                text.truncate(0);
            }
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
    let gaps = recording.rows().filter_map(|row| row.as_gap().copied());
    Ok(gaps.filter(|gap| gap.cpu().is_none_or(|cpu| !left_out.contains(&cpu))).collect())
}

fn heading(chunk: &AuxChunk, size: usize, out: &mut Buffer) {
    out.format(format_args!("\nbuffer {}, offset {:#x}", chunk.buffer, chunk.offset));
    chunk.cpu.map(|cpu| out.format(format_args!(", CPU {cpu}")));
    chunk.tid.map(|tid| out.format(format_args!(", thread {tid}")));
    out.format(format_args!("\n. ... ARM SPE data: size {size:#x} bytes\n"));
}

fn packet(chunk: &AuxChunk, span: &Span<'_>, midr: Option<Midr>, format: Format, out: &mut Buffer) {
    let (buffer, chunk_offset, offset) = (chunk.buffer, chunk.offset, span.offset());
    let hex = |out: &mut Buffer, separator| {
        span.bytes().iter().for_each(|&byte| _ = out.str(separator).hex(byte.into(), 2));
    };
    let text = span.display_for(midr);
    match format {
        Format::Text => {
            hex(out.str(".  ").hex(offset, 8).str(": "), " ");
            (span.bytes().len()..BYTE_COLUMNS).for_each(|_| _ = out.str("   "));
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
