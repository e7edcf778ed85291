use std::fs::File;
use std::io::Read;
use std::path::Path;

use hwtrace_abi::Endian;

use crate::entries::{Part, Source};
use crate::load::Index;
use crate::storage::Bytes;
use crate::{AuxChunk, AuxInfo, AuxKind, Error, ErrorKind, Form, PerfData, Position};

/// The bytes of one hardware trace buffer, with no recording around them.
#[derive(Debug)]
pub struct BareTrace<'data>(Bytes<'data>);

impl BareTrace<'static> {
    /// Opens a file or a named pipe.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let open = || match File::open(&path)? {
            file if file.metadata()?.is_file() => Ok(Self(Bytes::map(&file)?)),
            stream => Self::from_reader(stream),
        };
        open().map_err(|error| error.in_file(&path))
    }

    /// Reads a stream to its end, by way of an unlinked temporary file.
    pub fn from_reader(input: impl Read) -> Result<Self, Error> {
        Bytes::spool(input).map(Self)
    }
}

impl<'data> BareTrace<'data> {
    /// Borrows trace that is in memory.
    pub fn from_bytes(bytes: &'data [u8]) -> Self {
        Self(Bytes::Borrowed(bytes))
    }

    /// A recording that has this trace as its one chunk, and no events or records.
    pub fn into_perf_data(self, kind: AuxKind) -> Result<PerfData<'data>, Error> {
        match crate::layout::byte_order(&self.0) {
            Ok(_) => return Err(ErrorKind::NotBareTrace.into()),
            Err(ErrorKind::Empty) => return Err(ErrorKind::Empty.into()),
            Err(_) => {}
        }
        let start = Position { part: 0, offset: 0, source: Source::MainFile };
        let mut index = Index::default();
        index.aux_info = Some(AuxInfo::new(kind, Vec::new()));
        index
            .aux_chunks
            .push(AuxChunk { bytes: Some((start, self.0.len())), ..AuxChunk::new(0, 0) });
        let parts = vec![Part { bytes: self.0, source: start.source, extents: Vec::new() }];
        Ok(PerfData {
            form: Form::BareTrace,
            endian: Endian::Little,
            parts,
            index,
            kcore_kallsyms: None,
        })
    }
}
