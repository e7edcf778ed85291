use hwtrace_abi::{Endian, Error};

use super::field::{Field, FieldValue};

/// Every field is shown for every sample. Real tracepoints have a few dozen at most.
const MOST_FIELDS: usize = 1024;

/// A tracepoint's format, which gives the meaning of its samples' raw bytes.
///
/// ```
/// use hwtrace_abi::Endian;
/// use hwtrace_data::{FieldValue, TracingData};
///
/// let format = "name: sched_wakeup\nID: 7\nformat:\n\
///     \tfield:char comm[4];\toffset:0;\tsize:4;\tsigned:0;\n\
///     \tfield:pid_t pid;\toffset:4;\tsize:4;\tsigned:1;\n";
/// let mut tracing = TracingData::new(Endian::Little, 4096, b"", b"");
/// tracing.add("sched", format.as_bytes())?;
///
/// let values: Vec<_> = tracing.tracepoints()[0].values(b"sh\0\0\x2a\0\0\0").collect();
/// assert_eq!(values[0], ("comm", Some(FieldValue::Text(b"sh"))));
/// assert_eq!(values[1], ("pid", Some(FieldValue::Signed(42))));
/// # Ok::<(), hwtrace_abi::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tracepoint {
    system: String,
    name: String,
    id: u64,
    fields: Vec<Field>,
    /// How many of the first fields are those that every tracepoint has.
    common: usize,
    format: Vec<u8>,
}

impl Tracepoint {
    pub(super) fn parse(
        system: &str,
        format: &[u8],
        endian: Endian,
        long_size: u8,
    ) -> Result<Self, Error> {
        let text = String::from_utf8_lossy(format);
        let (mut name, mut id, mut fields) = (None, None, Vec::new());
        for (number, line) in (1..).zip(text.lines()) {
            match line.trim_start().split_once(':') {
                Some(("name", value)) => name = Some(value.trim().to_owned()),
                Some(("ID", value)) => id = value.trim().parse().ok(),
                Some(("field" | "field special", _)) if fields.len() == MOST_FIELDS => {
                    return Err(Error::TooMany { items: "fields", limit: MOST_FIELDS });
                }
                Some(("field" | "field special", value)) => {
                    let malformed = Error::Invalid { field: "line of a format", value: number };
                    fields.push(Field::parse(value, endian, long_size).ok_or(malformed)?);
                }
                Some(("print fmt", _)) => break,
                _ => {}
            }
        }
        Ok(Self {
            system: system.to_owned(),
            name: name.ok_or(Error::Cut("name"))?,
            id: id.ok_or(Error::Cut("ID"))?,
            common: fields.iter().take_while(|field| field.name().starts_with("common_")).count(),
            fields,
            format: format.to_vec(),
        })
    }

    /// Its system, such as `sched`.
    pub fn system(&self) -> &str {
        &self.system
    }

    /// Its name in that system, such as `sched_switch`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its id on the recorded machine, which is the `config` of its events.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Its own fields, in the kernel's order.
    pub fn fields(&self) -> &[Field] {
        &self.fields[self.common..]
    }

    /// The field with this name. That may be one that every tracepoint has, such as `common_pid`.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name() == name)
    }

    /// The name and [value](Field::value) of each of its own fields, in a sample's raw bytes.
    pub fn values<'a>(
        &'a self,
        raw: &'a [u8],
    ) -> impl ExactSizeIterator<Item = (&'a str, Option<FieldValue<'a>>)> {
        self.fields().iter().map(move |field| (field.name(), field.value(raw)))
    }

    /// The text of its `format` file.
    pub fn format(&self) -> &[u8] {
        &self.format
    }
}
