use std::str::FromStr;

use hwtrace_abi::{Endian, Reader};

/// One field of a [`Tracepoint`](crate::Tracepoint).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    name: String,
    offset: usize,
    place: Place,
    shape: Shape,
    endian: Endian,
}

/// What a [`Field`] holds in one sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FieldValue<'a> {
    /// A signed integer.
    Signed(i64),
    /// An unsigned integer, a `bool` or an `enum`.
    Unsigned(u64),
    /// An address.
    Pointer(u64),
    /// An array of `char`, up to its first NUL. It need not be UTF-8.
    Text(&'a [u8]),
    /// Any other array. A `struct`, or an array of an unknown type, gives its bytes.
    Array(FieldArray<'a>),
}

/// The integers or addresses of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FieldArray<'a> {
    bytes: &'a [u8],
    element: Scalar,
    endian: Endian,
}

/// Where a field's bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    /// This many, at its offset.
    Fixed(usize),
    /// From its offset to the end of the sample.
    Rest,
    /// A word at its offset has their length in the upper half, and their offset in the lower.
    DataLoc,
    /// The same, with an offset that counts from the end of the word.
    RelLoc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shape {
    Scalar(Scalar),
    Text,
    Array(Scalar),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Scalar {
    /// 1, 2, 4 or 8.
    size: usize,
    is_signed: bool,
    is_pointer: bool,
}

const BYTE: Scalar = Scalar { size: 1, is_signed: false, is_pointer: false };

impl Field {
    /// Reads what follows `field:`, such as `char comm[16]; offset:8; size:16; signed:0;`.
    pub(super) fn parse(line: &str, endian: Endian, long_size: u8) -> Option<Self> {
        let (declaration, properties) = line.split_once(';')?;
        let (offset, size) = (property(properties, "offset")?, property(properties, "size")?);
        let is_signed = property(properties, "signed") == Some(1u8);

        let declaration = declaration.trim();
        let (declaration, length) = match declaration.strip_suffix(']') {
            Some(open) => open.split_once('[').map(|(head, length)| (head, Some(length)))?,
            None => (declaration, None),
        };
        let name = declaration.trim_end().rsplit([' ', '*', ']']).next()?;
        let c_type = declaration.trim_end().strip_suffix(name)?;
        let (place, c_type) = match c_type.split_once(' ') {
            Some(("__data_loc", c_type)) => (Place::DataLoc, c_type),
            Some(("__rel_loc", c_type)) => (Place::RelLoc, c_type),
            _ if size == 0 => (Place::Rest, c_type),
            _ => (Place::Fixed(size), c_type),
        };
        let c_type = c_type.trim().trim_start_matches("const ").trim_end_matches("[]").trim_end();

        let scalar = |size: usize| {
            let is_pointer = c_type.contains('*');
            matches!(size, 1 | 2 | 4 | 8).then_some(Scalar { size, is_signed, is_pointer })
        };
        let shape = if length.is_none() && place == Place::Fixed(size) {
            scalar(size).map_or(Shape::Array(BYTE), Shape::Scalar)
        } else if c_type == "char" {
            Shape::Text
        } else {
            // Some kernels leave the length as it was written, such as `sizeof(struct in6_addr)`.
            let count = length.and_then(|length| length.parse().ok());
            let counted = count.and_then(|count| size.checked_div(count)).and_then(scalar);
            Shape::Array(counted.or_else(|| scalar(size_of_c(c_type, long_size)?)).unwrap_or(BYTE))
        };
        (!name.is_empty()).then(|| Self { name: name.to_owned(), offset, place, shape, endian })
    }

    /// Its name, such as `prev_pid`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its value in a sample's raw bytes, or `None` if those do not hold it.
    pub fn value<'a>(&self, raw: &'a [u8]) -> Option<FieldValue<'a>> {
        let (here, endian) = (raw.get(self.offset..)?, self.endian);
        let located = |base: &'a [u8]| {
            let word = Reader::new(here, endian).u32("location").ok()? as usize;
            base.get(word & 0xffff..)?.get(..word >> 16)
        };
        let bytes = match self.place {
            Place::Fixed(size) => here.get(..size)?,
            Place::Rest => here,
            Place::DataLoc => located(raw)?,
            Place::RelLoc => located(here.get(4..)?)?,
        };
        Some(match self.shape {
            Shape::Scalar(scalar) => scalar.read(bytes, endian),
            Shape::Text => FieldValue::Text(Reader::new(bytes, endian).string()),
            Shape::Array(element) => FieldValue::Array(FieldArray { bytes, element, endian }),
        })
    }
}

impl<'a> FieldArray<'a> {
    /// Its elements, none of which is text or an array.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = FieldValue<'static>> + use<'a> {
        let Self { bytes, element, endian } = *self;
        bytes.chunks_exact(element.size).map(move |bytes| element.read(bytes, endian))
    }

    /// Its bytes, in the recorded machine's order.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }
}

impl Scalar {
    fn read(self, bytes: &[u8], endian: Endian) -> FieldValue<'static> {
        let word = endian.read_uint(bytes).unwrap_or(0);
        if self.is_pointer {
            FieldValue::Pointer(word)
        } else if self.is_signed {
            let unused = 64 - 8 * self.size;
            FieldValue::Signed((word << unused).cast_signed() >> unused)
        } else {
            FieldValue::Unsigned(word)
        }
    }
}

/// The number after `key:`, in a list such as `offset:8; size:4;`.
pub(super) fn property<T: FromStr>(list: &str, key: &str) -> Option<T> {
    list.split(';').find_map(|item| item.trim().strip_prefix(key)?.strip_prefix(':')?.parse().ok())
}

/// The size of an array's elements, which a format does not give.
fn size_of_c(c_type: &str, long_size: u8) -> Option<usize> {
    let bare = c_type.trim_start_matches("unsigned ").trim_start_matches("signed ");
    Some(match bare.trim_start_matches("__") {
        _ if c_type.contains('*') => long_size.into(),
        "long" | "long int" | "size_t" | "ssize_t" | "cpumask_t" => long_size.into(),
        "char" | "bool" | "u8" | "s8" | "uint8_t" | "int8_t" => 1,
        "short" | "u16" | "s16" | "uint16_t" | "int16_t" => 2,
        "int" | "unsigned" | "pid_t" | "u32" | "s32" | "uint32_t" | "int32_t" => 4,
        "long long" | "u64" | "s64" | "uint64_t" | "int64_t" => 8,
        _ => return None,
    })
}
