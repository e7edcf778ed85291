//! Finds the log of a JIT compiler.

use std::path::PathBuf;

use hwtrace_file::Contents;

use super::{Finder, evidence, files, paths, search::Search};
use crate::{Binary, Error, Request, bytes::Bytes, error::Cause};

impl Finder {
    pub(super) fn find_jitdump(&self, request: &Request<'_>, path: &[u8]) -> Result<Binary, Error> {
        let file = paths::under(self.root(), path);
        let may_be_there = self.symfs.is_some() || !request.is_deleted();
        let mut search = Search::default();
        search.try_each(may_be_there.then(|| file.clone()), |file| {
            // It grows after it is mapped, so its age says nothing.
            if let Some(provenance) = self.needed_provenance(request) {
                evidence::check(&file, &provenance.mapped_by(None), &self.host)?;
            }
            open(file)
        });
        search.finish(file, None, "supply a symfs directory that holds it")
    }
}

fn open(path: PathBuf) -> Result<Binary, Error> {
    let map = || -> Result<Binary, Cause> {
        Binary::from_jitdump_bytes(Bytes::File(Contents::new(files::open(&path)?, &path)?.into()))
    };
    match map() {
        Ok(binary) => Ok(binary.with_path(path)),
        Err(cause) => Err(Error::from(cause).in_file(path)),
    }
}
