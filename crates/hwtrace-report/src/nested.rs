//! The parts of a sample that are JSON in any table: counts, registers and a tracepoint's fields.

use hwtrace::data::FieldValue;
use hwtrace::regs::Registers;
use hwtrace::{Recording, SampleRow};

use crate::Format;
use crate::buffer::Buffer;
use crate::escape::printable;

/// Writes items between brackets. Each ends in a comma, and the last of those is taken back.
pub(crate) fn list<T>(
    out: &mut Buffer,
    [open, close]: [&str; 2],
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Buffer, T),
) {
    let start = out.str(open).len();
    for item in items {
        write(out, item);
    }
    out.truncate(start.max(out.len() - 1));
    out.str(close);
}

pub(crate) fn counts(recording: &Recording<'_>, row: &SampleRow, out: &mut Buffer) {
    list(out, ["[", "]"], recording.counts(row), |out, count| {
        out.str(r#"{"event":"#).json_string(&recording.event_names()[count.event()]);
        out.str(r#","period":"#).decimal(count.period());
        out.str(r#","value":"#).decimal(count.value()).str("},");
    });
}

pub(crate) fn registers(out: &mut Buffer, registers: Registers) {
    list(out, ["{", "}"], registers.iter(), |out, (register, low)| {
        out.str("\"").str(register.name()).str("\":\"0x");
        match registers.get_wide(register).map_or(0, |value| (value >> 64) as u64) {
            0 => out.hex(low, 1),
            high => out.hex(high, 1).hex(low, 16),
        };
        out.str("\",");
    });
}

pub(crate) fn fields<'a>(
    out: &mut Buffer,
    fields: impl Iterator<Item = (&'a str, FieldValue<'a>)>,
) {
    list(out, ["{", "}"], fields, |out, (name, value)| {
        out.json_string(name);
        field_value(value, Format::Jsonl, out.str(":"));
        out.str(",");
    });
}

/// Writes a value as text, or else as JSON.
pub(crate) fn field_value(value: FieldValue<'_>, format: Format, out: &mut Buffer) {
    let is_text = format == Format::Text;
    match value {
        FieldValue::Signed(number) => _ = out.format(format_args!("{number}")),
        FieldValue::Unsigned(number) => _ = out.decimal(number),
        FieldValue::Pointer(address) if is_text => _ = out.str("0x").hex(address, 1),
        FieldValue::Pointer(address) => _ = out.str("\"0x").hex(address, 1).str("\""),
        FieldValue::Text(bytes) if is_text => {
            _ = out.str(&printable(&String::from_utf8_lossy(bytes)))
        }
        FieldValue::Text(bytes) => out.json_string(&String::from_utf8_lossy(bytes)),
        FieldValue::Array(array) => {
            out.str("[");
            for (index, element) in array.iter().enumerate() {
                field_value(element, format, out.str(if index == 0 { "" } else { "," }));
            }
            out.str("]");
        }
        _ => _ = out.str("null"),
    }
}
