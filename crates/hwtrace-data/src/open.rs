//! Opens a recording, wherever its bytes are.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use crate::load::load;
use crate::origin::{KCORE_DIR, MAIN_FILE, Origin, thread_file_number};
use crate::storage::Bytes;
use crate::{Error, ErrorKind, Form, PerfData, snapshot, unwrap};

impl PerfData<'static> {
    /// Opens a file, a directory or a named pipe. A file may be wrapped in gzip, xz or zstd.
    ///
    /// Files are mapped into memory, and [`check`](Self::check) tells whether another program
    /// has since changed one. The first map installs a [handler for SIGBUS](hwtrace_file#signals).
    ///
    /// # Errors
    ///
    /// If it cannot be read, is no recording, has a damaged header or no events, or needs a
    /// temporary file that cannot be written. Other damage gives [`warnings`](Self::warnings).
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        if path.is_dir() {
            return Self::open_directory(path).map_err(|error| error.in_file(path));
        } else if path.ends_with(snapshot::SNAPSHOT_FILE) && path.is_file() {
            let directory =
                path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
            return snapshot::load(directory).map_err(|error| error.in_file(path));
        }
        Self::from_file(File::open(path).map_err(|error| Error::from(error).in_file(path))?, path)
    }

    /// Reads a file or a pipe that is open, such as standard input. Errors call it by `name`.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open).
    pub fn from_file(file: File, name: impl AsRef<Path>) -> Result<Self, Error> {
        let mut origin = Origin::at(name.as_ref());
        let data = origin.read(file, unwrap::spool).and_then(|it| load(it, Vec::new(), origin));
        data.map_err(|error| error.in_file(name))
    }

    /// Reads a stream to its end, by way of an unlinked temporary file.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open).
    pub fn from_reader(input: impl Read) -> Result<Self, Error> {
        load(unwrap::spool(input)?, Vec::new(), Origin::default())
    }

    /// Takes over a recording that is in memory.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open).
    pub fn from_vec(bytes: Vec<u8>) -> Result<Self, Error> {
        load(Bytes::Owned(bytes), Vec::new(), Origin::default())
    }

    fn open_directory(directory: &Path) -> Result<Self, Error> {
        let main = directory.join(MAIN_FILE);
        if !main.is_file() && directory.join(snapshot::SNAPSHOT_FILE).exists() {
            return snapshot::load(directory);
        } else if !main.is_file() {
            return Err(ErrorKind::NotPerfDirectory.into());
        }
        let mut origin = Origin::at(directory);
        origin.add(&fs::metadata(directory)?);
        let mut thread_files = Vec::new();
        for entry in fs::read_dir(directory)? {
            let path = entry?.path();
            if let Some(number) = thread_file_number(&path).filter(|_| path.is_file()) {
                thread_files.push((number, origin.map(&path)?));
            }
        }
        thread_files.sort_by_key(|&(number, _)| number);
        let bytes = origin.map(&main)?;
        let data = load(bytes, thread_files, origin).map_err(|error| error.in_file(main))?;
        let kcore_dir = Some(directory.join(KCORE_DIR)).filter(|path| path.is_dir());
        Ok(Self { form: Form::Directory, kcore_dir, ..data })
    }
}

impl<'data> PerfData<'data> {
    /// Borrows a recording that is in memory.
    ///
    /// # Errors
    ///
    /// As for [`open`](PerfData::open).
    pub fn from_bytes(bytes: &'data [u8]) -> Result<Self, Error> {
        load(Bytes::Borrowed(bytes), Vec::new(), Origin::default())
    }
}
