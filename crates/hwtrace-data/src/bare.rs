use std::fs::File;
use std::io::Read;
use std::path::Path;

use hwtrace_abi::Endian;

use crate::entries::{Part, Source};
use crate::index::Index;
use crate::origin::Origin;
use crate::storage::Bytes;
use crate::{AuxChunk, AuxInfo, AuxKind, Error, ErrorKind, Form, PerfData, Position, layout};

/// The bytes of one hardware trace buffer, with no recording around them.
#[derive(Debug)]
pub struct BareTrace<'data> {
    bytes: Bytes<'data>,
    origin: Origin,
}

impl BareTrace<'static> {
    /// Opens a file or a named pipe.
    ///
    /// # Errors
    ///
    /// If it cannot be read, or a pipe cannot be copied to a temporary file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let file = File::open(&path).map_err(|error| Error::from(error).in_file(&path))?;
        Self::from_file(file, path)
    }

    /// Reads a file or a pipe that is open, such as standard input. Errors call it by `name`.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open).
    pub fn from_file(file: File, name: impl AsRef<Path>) -> Result<Self, Error> {
        let mut origin = Origin::at(name.as_ref());
        let bytes = origin.read(file, Bytes::spool).map_err(|error| error.in_file(name))?;
        Ok(Self { bytes, origin })
    }

    /// Reads a stream to its end, by way of an unlinked temporary file.
    ///
    /// # Errors
    ///
    /// If reading fails, or that file cannot be written.
    pub fn from_reader(input: impl Read) -> Result<Self, Error> {
        Ok(Self { bytes: Bytes::spool(input)?, origin: Origin::default() })
    }
}

impl<'data> BareTrace<'data> {
    /// Borrows trace that is in memory.
    pub fn from_bytes(bytes: &'data [u8]) -> Self {
        Self { bytes: Bytes::Borrowed(bytes), origin: Origin::default() }
    }

    /// A recording that has this trace as its one chunk, and no events or records.
    ///
    /// # Errors
    ///
    /// If the bytes are none, or are a whole recording, text, or a file of another known kind.
    pub fn into_perf_data(self, kind: AuxKind) -> Result<PerfData<'data>, Error> {
        let refusal = match layout::byte_order(&self.bytes) {
            Ok(_) => Some(ErrorKind::NotBareTrace("it is a whole perf.data")),
            Err(ErrorKind::Empty) => Some(ErrorKind::Empty),
            Err(_) if is_all_text(&self.bytes) => {
                Some(ErrorKind::NotBareTrace("it is text; give the buffer's own bytes"))
            }
            Err(_) => layout::impostor(&self.bytes).map(ErrorKind::NotBareTrace),
        };
        if let Some(kind) = refusal {
            return Err(self.origin.path.iter().fold(kind.into(), Error::in_file));
        }
        let start = Position { part: 0, offset: 0, source: Source::MainFile };
        let mut index = Index::default();
        index.aux_info = Some(AuxInfo::new(kind, Vec::new()));
        index
            .aux_chunks
            .push(AuxChunk { bytes: Some((start, self.bytes.len())), ..AuxChunk::new(0, 0) });
        let parts =
            vec![Part { bytes: self.bytes, base: 0, source: start.source, extents: Vec::new() }];
        Ok(PerfData {
            form: Form::BareTrace,
            endian: Endian::Little,
            parts,
            index,
            origin: self.origin,
            kcore_dir: None,
        })
    }
}

/// A few bytes of trace may look like text by chance, and so may the start of a ring that wrapped.
fn is_all_text(bytes: &[u8]) -> bool {
    const PART: usize = 32;
    bytes.len() >= PART && bytes.chunks_exact(PART).all(layout::is_text)
}
