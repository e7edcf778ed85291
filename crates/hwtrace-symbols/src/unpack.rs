//! ELF files in an xz, zstd or gzip wrapper: kernel modules, and MiniDebugInfo.

use std::io::{self, Read};

use object::elf::ELFMAG;

use crate::error::Cause;

/// The most that deflate can achieve. Real code and DWARF shrink some ten times.
pub(crate) const MAX_RATIO: u64 = 1032;
const MAX_SIZE: u64 = 1 << 30;
/// A window of 128 MiB, which is also zstd's limit, and what the decoder needs beside it.
const MAX_XZ_MEMORY_KIB: u32 = 129 << 10;

enum Format {
    Xz,
    Zstd,
    Gzip,
}

/// The ELF file in a wrapper, or `None` if these bytes have none. `damaged` words a complaint.
pub(crate) fn elf(
    packed: &[u8],
    damaged: impl FnOnce(String) -> Cause,
) -> Result<Option<Vec<u8>>, Cause> {
    let format = match packed {
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Format::Xz,
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Format::Zstd,
        [0x1f, 0x8b, ..] => Format::Gzip,
        _ => return Ok(None),
    };
    unpack(format, packed, damaged).map(Some)
}

#[cfg(not(feature = "unpack"))]
fn unpack(_: Format, _: &[u8], _: impl FnOnce(String) -> Cause) -> Result<Vec<u8>, Cause> {
    Err(Cause::FeatureOff("compressed symbols", "unpack"))
}

#[cfg(feature = "unpack")]
fn unpack(
    format: Format,
    packed: &[u8],
    damaged: impl FnOnce(String) -> Cause,
) -> Result<Vec<u8>, Cause> {
    let limit = (packed.len() as u64).saturating_mul(MAX_RATIO).min(MAX_SIZE);
    let bytes = match format {
        Format::Xz => {
            read(lzma_rust2::XzReader::new_mem_limit(packed, false, MAX_XZ_MEMORY_KIB), limit)
        }
        Format::Zstd => zstd(packed, limit),
        Format::Gzip => read(flate2::bufread::GzDecoder::new(packed), limit),
    };
    bytes.map_err(|error| damaged(error.to_string()))
}

#[cfg(feature = "unpack")]
fn zstd(packed: &[u8], limit: u64) -> io::Result<Vec<u8>> {
    let mut reader = ruzstd::decoding::StreamingDecoder::new(packed).map_err(io::Error::other)?;
    let bytes = read(&mut reader, limit)?;
    // This decoder leaves the comparison to its caller.
    let stated = reader.decoder.get_checksum_from_data();
    if stated.is_some() && stated != reader.decoder.get_calculated_checksum() {
        return Err(io::Error::other("its checksum is wrong"));
    }
    Ok(bytes)
}

fn read(reader: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut reader = reader.take(limit + 1);
    // A recording may name any archive, so look before unpacking all of it.
    let mut bytes = vec![0; ELFMAG.len()];
    reader.read_exact(&mut bytes)?;
    if bytes != ELFMAG {
        return Err(io::Error::other("it holds no ELF file"));
    }
    reader.read_to_end(&mut bytes)?;
    if reader.limit() == 0 {
        return Err(io::Error::other(format!(
            "it unpacks to more than the limit of {limit} bytes"
        )));
    }
    bytes.shrink_to_fit();
    Ok(bytes)
}
