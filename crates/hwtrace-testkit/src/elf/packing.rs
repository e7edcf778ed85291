//! The wrappers and archives that ELF files come in.

use std::io::Write;

use lzma_rust2::{XzOptions, XzWriter};

/// The bytes as an xz file.
pub fn xz(bytes: &[u8]) -> Vec<u8> {
    let mut writer = XzWriter::new(Vec::new(), XzOptions::with_preset(0)).unwrap();
    writer.write_all(bytes).unwrap();
    writer.finish().unwrap()
}

/// The bytes as a zstd file.
pub fn zstd(bytes: &[u8]) -> Vec<u8> {
    ruzstd::encoding::compress_to_vec(bytes, ruzstd::encoding::CompressionLevel::Fastest)
}

/// The bytes as a gzip file.
pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut writer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    writer.write_all(bytes).unwrap();
    writer.finish().unwrap()
}

/// A zip archive that stores each entry at a multiple of `align`, and the entries' offsets.
pub fn apk(entries: &[(&str, &[u8])], align: usize) -> (Vec<u8>, Vec<u64>) {
    let [mut archive, mut directory] = [Vec::new(), Vec::new()];
    let mut offsets = Vec::new();
    let (half, word) = (|n: usize| (n as u16).to_le_bytes(), |n: usize| (n as u32).to_le_bytes());
    for (name, bytes) in entries {
        let (header, size) = (archive.len(), word(bytes.len()));
        let checksum = crc32fast::hash(bytes).to_le_bytes();
        let common = [&half(10)[..], &[0; 8], &checksum, &size, &size, &half(name.len())].concat();
        let unpadded = header + 30 + name.len();
        let start = unpadded.next_multiple_of(align);
        archive.extend(
            [b"PK\x03\x04", &common[..], &half(start - unpadded), name.as_bytes()].concat(),
        );
        archive.resize(start, 0);
        archive.extend(*bytes);
        offsets.push(start as u64);
        let place = [&[0; 12][..], &word(header), name.as_bytes()].concat();
        directory.extend([b"PK\x01\x02", &half(10)[..], &common, &place].concat());
    }
    let (count, size, start) = (half(entries.len()), word(directory.len()), word(archive.len()));
    let end = [b"PK\x05\x06", &[0; 4][..], &count, &count, &size, &start, &[0; 2]].concat();
    ([archive, directory, end].concat(), offsets)
}
