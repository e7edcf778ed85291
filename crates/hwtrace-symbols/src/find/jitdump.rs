//! Finds the log of a JIT compiler.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use super::{Finder, evidence, files, paths, search::Search};
use crate::{Binary, Error, Evidence, Request, error::Cause};

impl Finder {
    pub(super) fn find_jitdump(&self, request: &Request<'_>, path: &[u8]) -> Result<Binary, Error> {
        let file = paths::under(self.root(), path);
        let may_be_there = self.symfs.is_some() || !request.is_deleted();
        let saved = self.saved_by_inode(request, path, "dump");
        let saved_header = saved.iter().find_map(|file| header(file));
        let open_checked = |file: PathBuf| {
            // A later process with the same id, as in a container, writes over the same inode.
            if saved_header.is_some() && header(&file) != saved_header {
                return Err(Error::from(Cause::Absent).in_file(file));
            }
            // It grows after it is mapped, so its age says nothing.
            if let Some(provenance) = self.needed_provenance(request) {
                evidence::check(&file, &provenance.mapped_by(None), &self.host)?;
            }
            open(file)
        };
        let mut search = Search::default();
        search.try_each(may_be_there.then(|| file.clone()), open_checked);
        search.try_each([path], |path| {
            let mappings = self.running_mappings(request, path).into_iter();
            let mut links = mappings.flat_map(|(pid, at)| self.links(request, path, pid, &at));
            Ok(links.find_map(|link| open_checked(link).ok()).ok_or(Cause::Absent)?)
        });
        search.try_each(saved, |file| Ok(open(file)?.with_evidence(Evidence::Saved)));
        search.finish(file, None, "supply a symfs directory that holds it")
    }
}

/// It has the time at which the dump was begun.
fn header(path: &Path) -> Option<[u8; 40]> {
    let mut header = [0; 40];
    files::open(path).ok()?.read_exact(&mut header).ok().map(|()| header)
}

fn open(path: PathBuf) -> Result<Binary, Error> {
    match files::map(&path).and_then(Binary::from_jitdump_bytes) {
        Ok(binary) => Ok(binary.with_path(path)),
        Err(cause) => Err(Error::from(cause).in_file(path)),
    }
}
