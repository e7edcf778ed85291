use crate::Printable;
use crate::buffer::Buffer;

/// One value of a [`Table`](crate::Table).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Cell {
    /// Nothing is known.
    Unknown,
    /// A count or an id.
    Number(u64),
    /// A name.
    Text(String),
    /// An address, which is written in hexadecimal.
    Address(u64),
    /// A part and its whole. Programs get a fraction, and people a percentage.
    Ratio(u64, u64),
    /// A row's details, each of them keys and values. CSV holds them as JSON.
    Details(Vec<Vec<(&'static str, Cell)>>),
    /// Whether something is so.
    Flag(bool),
}

impl From<u64> for Cell {
    fn from(number: u64) -> Self {
        Self::Number(number)
    }
}

impl From<u32> for Cell {
    fn from(number: u32) -> Self {
        Self::Number(number.into())
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Unknown, Into::into)
    }
}

impl Cell {
    /// The count or the address, if it is one.
    pub fn as_number(&self) -> Option<u64> {
        if let Self::Number(number) | Self::Address(number) = *self { Some(number) } else { None }
    }

    /// The name, if it is one.
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub(crate) fn is_known(&self) -> bool {
        !matches!(self, Self::Unknown | Self::Ratio(_, 0))
    }

    pub(crate) fn to_text(&self) -> String {
        match *self {
            Self::Unknown | Self::Ratio(_, 0) => "-".to_owned(),
            Self::Number(number) => number.to_string(),
            Self::Flag(is) => is.to_string(),
            Self::Text(ref text) => Printable(text).to_string(),
            Self::Address(address) => format!("{address:#x}"),
            Self::Ratio(part, whole) => format!("{:.1}%", 100.0 * part as f64 / whole as f64),
            Self::Details(ref details) => format!("({})", details.len()),
        }
    }

    pub(crate) fn write_csv(&self, out: &mut Buffer) {
        match *self {
            Self::Unknown | Self::Ratio(_, 0) => {}
            Self::Number(number) => _ = out.decimal(number),
            Self::Flag(is) => _ = out.str(if is { "true" } else { "false" }),
            Self::Text(ref text) => out.csv_field(text),
            Self::Address(address) => _ = out.str("0x").hex(address, 1),
            Self::Ratio(part, whole) => {
                _ = out
                    .format(format_args!("{:?}", (1e4 * part as f64 / whole as f64).round() / 1e4))
            }
            Self::Details(_) => {
                let mut json = Buffer::default();
                self.write_json(&mut json);
                out.csv_field(&String::from_utf8_lossy(&json));
            }
        }
    }

    fn write_json(&self, out: &mut Buffer) {
        match self {
            Self::Text(text) => out.json_string(text),
            Self::Address(address) => _ = out.str("\"0x").hex(*address, 1).str("\""),
            Self::Details(details) => {
                out.str("[");
                for (index, fields) in details.iter().enumerate() {
                    let fields = fields.iter().map(|(key, cell)| (*key, cell));
                    write_json_object(fields, out.str(if index == 0 { "" } else { "," }));
                }
                out.str("]");
            }
            number => number.write_csv(out),
        }
    }
}

/// Leaves out the keys whose values are unknown.
pub(super) fn write_json_object<'a>(
    fields: impl Iterator<Item = (&'a str, &'a Cell)>,
    out: &mut Buffer,
) {
    out.str("{");
    for (index, (key, cell)) in fields.filter(|(_, cell)| cell.is_known()).enumerate() {
        cell.write_json(out.str(if index == 0 { "\"" } else { ",\"" }).str(key).str("\":"));
    }
    out.str("}");
}
