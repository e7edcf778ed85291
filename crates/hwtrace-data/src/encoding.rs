//! The strings and lists that the optional sections are made of.
//!
//! They are `perf_header_string` and `perf_header_string_list` in perf's
//! `Documentation/perf.data-file-format.txt`.

use hwtrace_abi::{Encoder, Error, Reader};

use crate::limits;

/// Reads bytes that follow their 32-bit length.
pub(crate) fn read_sized<'a>(r: &mut Reader<'a>) -> Result<Reader<'a>, Error> {
    let length = r.u32("length")?;
    Ok(Reader::new(r.bytes(length.into(), "string")?, r.endian()))
}

pub(crate) fn read_string(r: &mut Reader<'_>) -> Result<String, Error> {
    Ok(String::from_utf8_lossy(read_sized(r)?.string()).into_owned())
}

pub(crate) fn write_string(string: &str, out: &mut Encoder<'_>) {
    let length = (string.len() + 1).next_multiple_of(64);
    out.u32(length as u32).padded(string.as_bytes(), length);
}

/// Refuses a list that is longer than any real one.
pub(crate) fn check_length(length: usize) -> Result<(), Error> {
    if length > limits::LIST_ITEMS {
        return Err(Error::TooMany { items: "items", limit: limits::LIST_ITEMS });
    }
    Ok(())
}

/// Reads items that follow their count.
pub(crate) fn read_list<'a, T>(
    r: &mut Reader<'a>,
    mut item: impl FnMut(&mut Reader<'a>) -> Result<T, Error>,
) -> Result<Vec<T>, Error> {
    let count = r.u32("count")?;
    check_length(count as usize)?;
    (0..count).map(|_| item(r)).collect()
}
