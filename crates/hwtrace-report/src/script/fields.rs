//! The values of a tracepoint's fields.

use hwtrace::data::FieldValue;

use crate::Format;
use crate::buffer::Buffer;
use crate::escape::printable;

/// Writes a value as text, or else as JSON.
pub(super) fn write(value: FieldValue<'_>, format: Format, out: &mut Buffer) {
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
                write(element, format, out.str(if index == 0 { "" } else { "," }));
            }
            out.str("]");
        }
        _ => _ = out.str("null"),
    }
}
