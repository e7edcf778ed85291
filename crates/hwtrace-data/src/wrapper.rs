//! A recording that was compressed whole, as people do before they send one.

use std::fmt;
use std::io::{self, BufRead, Read};

use crate::fault::Fault;
use crate::unpack::{Decompressor, Gzip, Xz};

/// A format in which a whole recording may be compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Wrapper {
    /// gzip, of one member or several.
    Gzip,
    /// xz, of one stream or several.
    Xz,
    /// Zstandard, of one frame or several.
    Zstd,
}

impl Wrapper {
    /// The wrapper of a file that starts with `head`.
    pub(crate) fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            // pzstd starts with a skippable frame (RFC 8878, 3.1.2).
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// What is wrapped in these bytes.
    pub(crate) fn contents<R: BufRead>(self, input: R) -> Contents<R> {
        match self {
            Self::Gzip => Contents::Gzip(Box::new(Gzip::new(input))),
            Self::Xz => Contents::Xz(Box::new(Xz::new(input))),
            Self::Zstd => Contents::Zstd(Box::new(Decompressor::new(input))),
        }
    }
}

impl fmt::Display for Wrapper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gzip => "gzip",
            Self::Xz => "xz",
            Self::Zstd => "zstd",
        })
    }
}

/// Reads as much as can be had. Damage is no error, but a [`fault`](Self::fault).
pub(crate) enum Contents<R> {
    Gzip(Box<Gzip<R>>),
    Xz(Box<Xz<R>>),
    Zstd(Box<Decompressor<R>>),
}

impl<R> Contents<R> {
    pub(crate) fn fault(self) -> Option<Fault> {
        match self {
            Self::Gzip(gzip) => gzip.fault,
            Self::Xz(xz) => xz.fault,
            Self::Zstd(zstd) => zstd.fault.or(zstd.is_unfinished.then_some(Fault::Cut)),
        }
    }
}

impl<R: BufRead> Read for Contents<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Gzip(gzip) => gzip.read(buffer),
            Self::Xz(xz) => xz.read(buffer),
            Self::Zstd(zstd) => zstd.read(buffer),
        }
    }
}
