//! The packets of ETMv4 and ETE, one tracer after another.

use std::io::{self, Write};

use hwtrace::data::{Stretch, TracerKind, TracerStream};
use hwtrace::etm::{Deformatter, Parser, TraceId};

use super::line::Lines;
use crate::coresight::config;

pub(super) const KEYS: &str = "cpu,trace_id,capture";
const STRIDE: usize = 64 << 10;

pub(super) fn has_packets(stream: &TracerStream<'_>) -> bool {
    matches!(stream.tracer.kind, TracerKind::ETM4 | TracerKind::ETE)
}

/// Writes the captures that `wanted` picks. Offsets count the tracer's own bytes in each.
pub(super) fn write(
    stream: &TracerStream<'_>,
    wanted: impl Fn(&Stretch<'_>) -> bool,
    lines: &mut Lines<impl Write>,
) -> io::Result<()> {
    let captures = (0..).zip(stream.stretches.chunk_by(|_, next| next.is_continuation));
    captures.filter(|(_, it)| wanted(&it[0])).try_for_each(|it| write_capture(stream, it, lines))
}

fn write_capture(
    stream: &TracerStream<'_>,
    (number, stretches): (u64, &[Stretch<'_>]),
    lines: &mut Lines<impl Write>,
) -> io::Result<()> {
    let (cpu, id) = (stream.cpu, stream.trace_id);
    let place = [
        ("cpu", cpu.map(|it| it.0.into())),
        ("trace_id", id.map(u64::from)),
        ("capture", Some(number)),
    ];
    let (mut parser, mut start) = (Parser::new(config(stream.tracer)), 0);
    let mut write = |bytes: &mut Vec<u8>, is_last: bool| {
        let mut rest = &bytes[..];
        while let Some(span) = parser.parse(&mut rest, is_last) {
            if let Some(out) = lines.heading().filter(|_| start + span.offset() == 0) {
                out.format(format_args!("\ncapture {number}"));
                if let Some(id) = id {
                    out.format(format_args!(", trace id {id:#x}"));
                }
                if let Some(cpu) = cpu {
                    out.format(format_args!(", CPU {cpu}"));
                }
                out.str("\n");
            }
            lines.packet(&place, start + span.offset(), span.bytes(), &span)?;
        }
        bytes.drain(..bytes.len() - rest.len());
        if is_last {
            start += std::mem::replace(&mut parser, Parser::new(config(stream.tracer))).position();
        }
        io::Result::Ok(())
    };
    let (mut deformatter, mut bytes) = (Deformatter::new(), Vec::new());
    for stretch in stretches {
        let mut rest = stretch.bytes;
        while !rest.is_empty() {
            let is_barrier = if stretch.is_formatted {
                let Some(id) = id.and_then(TraceId::new) else { break };
                deformatter.extract(id, &mut rest, STRIDE, |own| bytes.extend_from_slice(own))
            } else {
                bytes.extend_from_slice(
                    rest.split_off(..rest.len().min(STRIDE)).unwrap_or_default(),
                );
                false
            };
            write(&mut bytes, is_barrier)?;
        }
    }
    write(&mut bytes, true)
}
