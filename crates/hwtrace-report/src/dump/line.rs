//! One packet's line, in any format.

use std::fmt::Display;
use std::io::{self, Write};

use crate::Format;
use crate::buffer::Buffer;

/// perf leaves room for this many of a packet's bytes.
const BYTE_COLUMNS: usize = 16;
const FLUSH_AT: usize = 64 << 10;

/// The keys that say which trace a packet is in, and their values.
pub(super) type Place<'a> = &'a [(&'static str, Option<u64>)];

pub(super) struct Lines<W> {
    format: Format,
    text: Buffer,
    out: W,
}

impl<W: Write> Lines<W> {
    /// `keys` are those of each line's [`Place`].
    pub(super) fn new(format: Format, keys: &str, out: W) -> Self {
        let mut text = Buffer::default();
        if format == Format::Csv {
            text.str(keys).str(",offset,bytes,packet\n");
        }
        Self { format, text, out }
    }

    /// Where to put a heading, if the format has those.
    pub(super) fn heading(&mut self) -> Option<&mut Buffer> {
        (self.format == Format::Text).then_some(&mut self.text)
    }

    pub(super) fn packet(
        &mut self,
        place: Place<'_>,
        offset: u64,
        bytes: &[u8],
        words: &dyn Display,
    ) -> io::Result<()> {
        let out = &mut self.text;
        let hex = |out: &mut Buffer, separator| {
            for &byte in bytes.iter() {
                out.str(separator).hex(byte.into(), 2);
            }
        };
        match self.format {
            Format::Text => {
                hex(out.str(".  ").hex(offset, 8).str(": "), " ");
                for _ in bytes.len()..BYTE_COLUMNS {
                    out.str("   ");
                }
                out.format(format_args!(" {words}\n"));
            }
            Format::Jsonl => {
                out.str("{");
                for (key, value) in place {
                    if let Some(value) = value {
                        out.format(format_args!(r#""{key}":{value},"#));
                    }
                }
                hex(out.format(format_args!(r#""offset":{offset},"bytes":""#)), "");
                out.str(r#"","packet":"#).json_string(&words.to_string());
                out.str("}\n");
            }
            Format::Csv => {
                for (_, value) in place {
                    if let Some(value) = value {
                        out.format(format_args!("{value}"));
                    }
                    out.str(",");
                }
                hex(out.format(format_args!("{offset},")), "");
                out.str(",").csv_field(&words.to_string());
                out.str("\n");
            }
        }
        if out.len() >= FLUSH_AT {
            self.out.write_all(out)?;
            out.truncate(0);
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.out.write_all(&self.text)?;
        self.out.flush()
    }
}
