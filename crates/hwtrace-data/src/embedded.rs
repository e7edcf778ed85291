//! The symbol tables that simpleperf and hiperf embed, as the binaries stay on the phone.

use hwtrace_abi::{Error, Reader};

use crate::encoding::{check_length, read_sized};
use crate::{Feature, limits};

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
    let mut left = (feature == Feature::HIPERF_FILES_SYMBOL).then(|| r.u32("count")).transpose()?;
    let mut room = limits::SYMBOLS;
    while left.map_or(!r.rest().is_empty(), |left| left > 0) {
        let table = match feature {
            Feature::SIMPLEPERF_FILE => simpleperf_table(read_sized(&mut r)?, room)?,
            Feature::SIMPLEPERF_FILE2 => simpleperf_message(read_sized(&mut r)?, room)?,
            _ => hiperf_table(&mut r, room)?,
        };
        check_length(tables.len() + 1)?;
        (left, room) = (left.map(|left| left - 1), room - table.symbols.len());
        tables.push(table);
    }
    Ok(())
}

fn check_room(count: usize, room: usize) -> Result<(), Error> {
    (count <= room).then_some(()).ok_or(Error::TooMany { items: "symbols", limit: limits::SYMBOLS })
}

fn symbols<'a>(
    r: &mut Reader<'a>,
    room: usize,
    name: impl Fn(&mut Reader<'a>) -> Result<&'a [u8], Error>,
) -> Result<Vec<EmbeddedSymbol<'a>>, Error> {
    let count = r.u32("symbols")?;
    check_room(count as usize, room)?;
    let mut symbol = || {
        let (address, size) = (r.u64("address")?, r.u32("size")?.into());
        Ok(EmbeddedSymbol { address, size, name: name(r)? })
    };
    (0..count).map(|_| symbol()).collect()
}

fn hiperf_table<'a>(r: &mut Reader<'a>, room: usize) -> Result<EmbeddedSymbols<'a>, Error> {
    let (path, _kind) = (read_sized(r)?.string(), r.u32("type")?);
    let (code_address, code_offset) = (r.u64("address")?, Some(r.u64("offset")?));
    let _build_id = read_sized(r)?;
    let symbols = symbols(r, room, |r| Ok(read_sized(r)?.string()))?;
    Ok(EmbeddedSymbols { path, code_address, code_offset, symbols })
}

fn simpleperf_table(mut r: Reader<'_>, room: usize) -> Result<EmbeddedSymbols<'_>, Error> {
    let (path, kind, code_address) = (terminated(&mut r)?, r.u32("type")?, r.u64("address")?);
    let symbols = symbols(&mut r, room, terminated)?;
    let code_offset = r.u64("offset").ok().filter(|&offset| kind == ELF_FILE && offset != u64::MAX);
    Ok(EmbeddedSymbols { path, code_address, code_offset, symbols })
}

fn terminated<'a>(r: &mut Reader<'a>) -> Result<&'a [u8], Error> {
    let string = { *r }.string();
    r.bytes(string.len() as u64 + 1, "name")?;
    Ok(string)
}

/// The same table as a protocol buffer. prost would copy each name, and allocate for all the
/// symbols before their number could be checked.
fn simpleperf_message(mut message: Reader<'_>, room: usize) -> Result<EmbeddedSymbols<'_>, Error> {
    let mut table = EmbeddedSymbols::default();
    while let Some(next) = field(&mut message)? {
        match next {
            (1, Value::Bytes(path)) => table.path = path.rest(),
            (3, Value::Number(address)) => table.code_address = address,
            (4, Value::Bytes(mut message)) => {
                let mut symbol = EmbeddedSymbol::default();
                while let Some(next) = field(&mut message)? {
                    match next {
                        (1, Value::Number(address)) => symbol.address = address,
                        (2, Value::Number(size)) => symbol.size = size,
                        (3, Value::Bytes(name)) => symbol.name = name.rest(),
                        _ => {}
                    }
                }
                check_room(table.symbols.len() + 1, room)?;
                table.symbols.push(symbol);
            }
            (6, Value::Bytes(mut elf)) => {
                // A protocol buffer leaves out a number that is 0.
                table.code_offset = match field(&mut elf)? {
                    Some((1, Value::Number(offset))) => Some(offset).filter(|&o| o != u64::MAX),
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

/// The number and value of a message's next field.
fn field<'a>(r: &mut Reader<'a>) -> Result<Option<(u64, Value<'a>)>, Error> {
    if r.rest().is_empty() {
        return Ok(None);
    }
    let (key, number) = (varint(r)?, varint(r)?);
    let value = match key & 7 {
        0 => Value::Number(number),
        2 => Value::Bytes(Reader::new(r.bytes(number, "message")?, r.endian())),
        value => return Err(Error::Invalid { field: "wire type", value }),
    };
    Ok(Some((key >> 3, value)))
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
