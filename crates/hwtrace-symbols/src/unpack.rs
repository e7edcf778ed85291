//! ELF files in an xz, zstd or gzip wrapper: kernel modules, and MiniDebugInfo.

use std::io::{self, Read};

use flate2::bufread::GzDecoder;
use lzma_rust2::XzReader;
use object::elf::ELFMAG;
use ruzstd::decoding::StreamingDecoder;

/// The most that deflate can achieve. Real code and DWARF shrink some ten times.
pub(crate) const MAX_RATIO: u64 = 1032;
const MAX_SIZE: u64 = 1 << 30;
/// A window of 128 MiB, which is also zstd's limit, and what the decoder needs beside it.
const MAX_XZ_MEMORY_KIB: u32 = 129 << 10;

/// The ELF file in a wrapper, or `None` if these bytes have none.
pub(crate) fn elf(packed: &[u8]) -> Option<io::Result<Vec<u8>>> {
    let limit = (packed.len() as u64).saturating_mul(MAX_RATIO).min(MAX_SIZE);
    Some(match packed {
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            read(XzReader::new_mem_limit(packed, false, MAX_XZ_MEMORY_KIB), limit)
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => zstd(packed, limit),
        [0x1f, 0x8b, ..] => read(GzDecoder::new(packed), limit),
        _ => return None,
    })
}

fn zstd(packed: &[u8], limit: u64) -> io::Result<Vec<u8>> {
    let mut reader = StreamingDecoder::new(packed).map_err(io::Error::other)?;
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
