//! The decoders of gzip, xz and zstd.

mod gzip;
mod xz;
mod zstd;
mod zstd_pipe;

pub(crate) use self::{gzip::Gzip, xz::Xz, zstd::Decompressor, zstd_pipe::Unpacker};
