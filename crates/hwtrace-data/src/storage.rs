//! Where a recording's bytes live. None of them are on the heap unless the caller put them there.

use std::fmt;
use std::io::Read;
use std::ops::Deref;
use std::sync::Arc;

use hwtrace_file::Map;

use crate::{Error, ErrorKind};

pub(crate) enum Bytes<'data> {
    Borrowed(&'data [u8]),
    Owned(Vec<u8>),
    Shared(Arc<Vec<u8>>),
    Mapped(Map),
}

impl Bytes<'_> {
    /// Copies a stream to an unlinked temporary file, and maps that.
    #[cfg(feature = "unpack")]
    pub(crate) fn spool(mut input: impl Read) -> Result<Self, Error> {
        use std::io::{self, BufWriter, Write};

        // Packed records come in pieces that may be tiny.
        let file = tempfile::tempfile().map_err(ErrorKind::Spool)?;
        let mut file = BufWriter::with_capacity(1 << 16, file);
        let mut buffer = vec![0; 1 << 18];
        loop {
            match input.read(&mut buffer) {
                Ok(0) => break,
                Ok(length) => file.write_all(&buffer[..length]).map_err(ErrorKind::Spool)?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        let map = file.into_inner().map_err(io::Error::from).and_then(Map::new);
        Ok(Self::Mapped(map.map_err(ErrorKind::Spool)?))
    }

    #[cfg(not(feature = "unpack"))]
    pub(crate) fn spool(_: impl Read) -> Result<Self, Error> {
        Err(ErrorKind::UnpackIsOff.into())
    }

    /// Whether they are still the bytes that they were.
    pub(crate) fn check(&self) -> Result<(), ErrorKind> {
        match self {
            Self::Mapped(map) => map.check().map_err(ErrorKind::Changed),
            Self::Borrowed(_) | Self::Owned(_) | Self::Shared(_) => Ok(()),
        }
    }

    pub(crate) fn path(&self) -> Option<&std::path::Path> {
        if let Self::Mapped(map) = self { map.path() } else { None }
    }
}

impl Deref for Bytes<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Owned(bytes) => bytes,
            Self::Shared(bytes) => bytes,
            Self::Mapped(map) => map,
        }
    }
}

impl fmt::Debug for Bytes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{} bytes]", self.len())
    }
}
