//! Appends to any number of files by turns, with bounded memory and one descriptor.

use std::collections::BTreeMap;
use std::io;

use rustc_hash::FxHashMap;

use super::buffer::Buffer;
use crate::export::staging::Folder;

const MOST_HELD: usize = 16 << 20;

pub(super) struct Files<'a> {
    folder: &'a Folder,
    /// Each file's size so far, and its bytes that are not written yet.
    files: FxHashMap<Buffer, (u64, Vec<u8>)>,
    held: usize,
    outcome: io::Result<()>,
}

impl<'a> Files<'a> {
    pub(super) fn new(folder: &'a Folder) -> Self {
        Self { folder, files: FxHashMap::default(), held: 0, outcome: Ok(()) }
    }

    pub(super) fn has(&self, buffer: Buffer) -> bool {
        self.files.contains_key(&buffer)
    }

    /// A failure waits for [`finish`](Self::finish).
    pub(super) fn append(&mut self, buffer: Buffer, bytes: &[u8]) {
        for bytes in bytes.chunks(MOST_HELD) {
            let (size, unwritten) = self.files.entry(buffer).or_default();
            *size += bytes.len() as u64;
            unwritten.extend_from_slice(bytes);
            self.held += bytes.len();
            if self.held >= MOST_HELD {
                self.flush();
            }
        }
    }

    /// The size of each file.
    pub(super) fn finish(mut self) -> io::Result<BTreeMap<Buffer, u64>> {
        self.flush();
        let sizes = self.files.into_iter().map(|(buffer, (size, _))| (buffer, size));
        self.outcome.map(|()| sizes.collect())
    }

    fn flush(&mut self) {
        self.held = 0;
        for (buffer, (_, unwritten)) in &mut self.files {
            let bytes = std::mem::take(unwritten);
            if self.outcome.is_ok() && !bytes.is_empty() {
                self.outcome = self.folder.append(&buffer.file_name(), &bytes);
            }
        }
    }
}
