//! The symbol tables that simpleperf and hiperf put in a recording, as the binaries stay on the phone.

use hwtrace_abi::{Error, Reader};

use crate::Feature;
use crate::feature::{read_list, read_sized};

/// simpleperf's type for an ordinary ELF file.
const ELF_FILE: u32 = 2;

/// The symbols of one binary, as the recording holds them. Only those that had samples are there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct EmbeddedSymbols<'a> {
    /// The binary's path.
    pub path: &'a [u8],
    /// The link-time address at which its code starts.
    pub code_address: u64,
    /// Where that address lies in the file. Without it, the code starts where it is mapped.
    pub code_offset: Option<u64>,
    /// The symbols.
    pub symbols: Vec<EmbeddedSymbol<'a>>,
}

/// One of [`EmbeddedSymbols`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct EmbeddedSymbol<'a> {
    /// Its link-time address or, in the kernel, its run-time one.
    pub address: u64,
    /// Its size in bytes.
    pub size: u64,
    /// Its name, which may be mangled.
    pub name: &'a [u8],
}

pub(crate) const FEATURES: [Feature; 3] =
    [Feature::SIMPLEPERF_FILE, Feature::SIMPLEPERF_FILE2, Feature::HIPERF_FILES_SYMBOL];

/// Reads one of [`FEATURES`]. The tables before any damage stay in `tables`.
pub(crate) fn read<'a>(
    feature: Feature,
    mut r: Reader<'a>,
    tables: &mut Vec<EmbeddedSymbols<'a>>,
) -> Result<(), Error> {
    if feature == Feature::HIPERF_FILES_SYMBOL {
        return (0..r.u32("count")?).try_for_each(|_| hiperf_table(&mut r).map(|t| tables.push(t)));
    }
    while !r.rest().is_empty() {
        let table = read_sized(&mut r)?;
        tables.push(match feature {
            Feature::SIMPLEPERF_FILE => simpleperf_table(table)?,
            _ => simpleperf_message(table)?,
        });
    }
    Ok(())
}

fn hiperf_table<'a>(r: &mut Reader<'a>) -> Result<EmbeddedSymbols<'a>, Error> {
    let (path, _kind) = (read_sized(r)?.string(), r.u32("type")?);
    let (code_address, code_offset) = (r.u64("address")?, Some(r.u64("offset")?));
    let _build_id = read_sized(r)?;
    let symbols = read_list(r, |r| {
        let (address, size) = (r.u64("address")?, r.u32("size")?.into());
        Ok(EmbeddedSymbol { address, size, name: read_sized(r)?.string() })
    })?;
    Ok(EmbeddedSymbols { path, code_address, code_offset, symbols })
}

fn simpleperf_table(mut r: Reader<'_>) -> Result<EmbeddedSymbols<'_>, Error> {
    let (path, kind, code_address) = (terminated(&mut r)?, r.u32("type")?, r.u64("address")?);
    let symbols = read_list(&mut r, |r| {
        let (address, size) = (r.u64("address")?, r.u32("size")?.into());
        Ok(EmbeddedSymbol { address, size, name: terminated(r)? })
    })?;
    let code_offset = r.u64("offset").ok().filter(|&offset| kind == ELF_FILE && offset != u64::MAX);
    Ok(EmbeddedSymbols { path, code_address, code_offset, symbols })
}

fn terminated<'a>(r: &mut Reader<'a>) -> Result<&'a [u8], Error> {
    let string = { *r }.string();
    r.bytes(string.len() as u64 + 1, "name")?;
    Ok(string)
}

/// The same table as a protocol buffer.
fn simpleperf_message(message: Reader<'_>) -> Result<EmbeddedSymbols<'_>, Error> {
    let mut table = EmbeddedSymbols::default();
    for (number, value) in fields(message)? {
        match (number, value) {
            (1, Value::Bytes(path)) => table.path = path.rest(),
            (3, Value::Number(address)) => table.code_address = address,
            (4, Value::Bytes(message)) => {
                let mut symbol = EmbeddedSymbol::default();
                for field in fields(message)? {
                    match field {
                        (1, Value::Number(address)) => symbol.address = address,
                        (2, Value::Number(size)) => symbol.size = size,
                        (3, Value::Bytes(name)) => symbol.name = name.rest(),
                        _ => {}
                    }
                }
                table.symbols.push(symbol);
            }
            (6, Value::Bytes(elf)) => {
                // A protocol buffer leaves out a number that is 0.
                table.code_offset = match fields(elf)?.first() {
                    Some(&(1, Value::Number(offset))) => Some(offset).filter(|&o| o != u64::MAX),
                    _ => Some(0),
                };
            }
            _ => {}
        }
    }
    Ok(table)
}

#[derive(Clone, Copy)]
enum Value<'a> {
    Number(u64),
    Bytes(Reader<'a>),
}

fn fields(mut r: Reader<'_>) -> Result<Vec<(u64, Value<'_>)>, Error> {
    let mut fields = Vec::new();
    while !r.rest().is_empty() {
        let (key, number) = (varint(&mut r)?, varint(&mut r)?);
        let value = match key & 7 {
            0 => Value::Number(number),
            2 => Value::Bytes(Reader::new(r.bytes(number, "message")?, r.endian())),
            value => return Err(Error::Invalid { field: "wire type", value }),
        };
        fields.push((key >> 3, value));
    }
    Ok(fields)
}

fn varint(r: &mut Reader<'_>) -> Result<u64, Error> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = r.u8("number")?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(Error::Invalid { field: "number", value })
}
