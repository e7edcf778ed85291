//! Where a recording's bytes live. None of them are on the heap unless the caller put them there.

#![allow(unsafe_code, reason = "mapping a file cannot be done without it")]

use std::fmt;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::ops::Deref;

use memmap2::Mmap;

use crate::{Error, ErrorKind};

pub(crate) enum Bytes<'data> {
    Borrowed(&'data [u8]),
    Owned(Vec<u8>),
    Mapped(Mmap),
}

impl Bytes<'_> {
    pub(crate) fn map(file: &File) -> io::Result<Self> {
        // SAFETY: the map is read-only and every read of it is bounds-checked, so a writer that
        // changes the file can make results wrong but not make us leave the map. One that shrinks
        // the file causes SIGBUS, which `PerfData::open` documents.
        unsafe { Mmap::map(file) }.map(Self::Mapped)
    }

    /// Copies a stream to an unlinked temporary file, and maps that.
    pub(crate) fn spool(mut input: impl Read) -> Result<Self, Error> {
        // Packed records come in pieces that may be tiny.
        let mut file = BufWriter::new(tempfile::tempfile().map_err(ErrorKind::Spool)?);
        let mut buffer = vec![0; 1 << 18];
        loop {
            match input.read(&mut buffer) {
                Ok(0) => break,
                Ok(length) => file.write_all(&buffer[..length]).map_err(ErrorKind::Spool)?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(file.flush().and_then(|()| Self::map(file.get_ref())).map_err(ErrorKind::Spool)?)
    }
}

impl Deref for Bytes<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Owned(bytes) => bytes,
            Self::Mapped(map) => map,
        }
    }
}

impl fmt::Debug for Bytes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{} bytes]", self.len())
    }
}
