//! Finds what runs in user space.

use std::path::{Path, PathBuf};

use super::{Finder, evidence, files, layout, paths, search::Search};
use crate::{
    Binary, BuildId, Error, Evidence, Request,
    elf::Elf,
    error::{Cause, Doubt},
};

impl Finder {
    pub(super) fn find_user(&self, request: &Request<'_>, path: &[u8]) -> Result<Binary, Error> {
        let id = request.expected_build_id();
        let open = |file: PathBuf| self.open_elf(&file, Some(path), id);
        // What has replaced a deleted file is likely another build, so only an id can clear it.
        let may_be_on_host = path.starts_with(b"/") && (id.is_some() || !request.is_deleted());
        let file =
            (self.symfs.is_some() || may_be_on_host).then(|| paths::under(self.root(), path));

        if let Some(Err(doubt)) = file.as_ref().map(|file| self.check_listed_id(file, request)) {
            return self.find_running(request, path).ok_or(doubt);
        }

        let mut search = Search::default();
        search.try_each(file.clone(), |file| {
            if let Some(provenance) = self.needed_provenance(request) {
                evidence::check(&file, provenance, &self.host)?;
            }
            open(file)
        });
        search.try_each(self.cached(id, &["elf"]), open);
        search.try_each(self.saved_by_inode(request, path, "elf"), |file| {
            Ok(open(file)?.with_evidence(Evidence::Saved))
        });
        search
            .try_each([path], |path| Ok(self.find_running(request, path).ok_or(Cause::Absent)?));
        search.try_each([id].into_iter().flat_map(|id| self.copies(id)), open);
        let advice = match (&self.symfs, request.is_deleted()) {
            (Some(_), _) => "copy it there from the recorded machine",
            (None, false) => "supply a symfs directory that holds it",
            (None, true) => "it was deleted while in use, so supply a symfs directory with a copy",
        };
        search.finish(file.unwrap_or_else(|| paths::from_bytes(path)), id, advice)
    }

    pub(super) fn saved_by_inode(
        &self,
        request: &Request<'_>,
        path: &[u8],
        name: &str,
    ) -> Vec<PathBuf> {
        let inode = request.recorded_provenance().and_then(|it| it.inode);
        let Some(inode) = inode else { return Vec::new() };
        let archived = self.symfs.as_ref().map(|symfs| symfs.join(layout::INODES));
        let roots = archived.into_iter().chain(self.saved(request));
        roots.map(|root| layout::by_inode(&root, path, inode).join(name)).collect()
    }

    /// perf reads build ids once it has finished. If a container has gone by then, or the program
    /// has been rebuilt, it lists and caches whatever file has the path.
    fn check_listed_id(&self, file: &Path, request: &Request<'_>) -> Result<(), Error> {
        let id = request.expected_build_id();
        let is_testable = id.is_some() && self.symfs.is_none() && request.is_recorded_here();
        let Some(provenance) = request.recorded_provenance().filter(|_| is_testable) else {
            return Ok(());
        };
        let cause = if evidence::was_hidden(file, provenance) {
            Cause::Hidden
        } else if evidence::changed_meanwhile(file, provenance) {
            Cause::ChangedMeanwhile
        } else {
            return Ok(());
        };
        // Where it can, perf caches a link to the file that it read.
        let is_proof = |cached: &PathBuf| evidence::is_link_to_mapped(cached, provenance);
        if files::checked_elf(file, id).is_err() || self.cached(id, &["elf"]).iter().any(is_proof) {
            return Ok(());
        }
        Err(Error::from(cause).in_file(file))
    }

    pub(super) fn find_vdso(&self, request: &Request<'_>, name: &[u8]) -> Result<Binary, Error> {
        let id = request.expected_build_id();
        let open = |file: PathBuf| {
            Ok(self.vdso(files::checked_elf(&file, id)?, Some(&file)).with_path(file))
        };
        let may_be_own = match id {
            Some(_) => self.symfs.is_none(),
            None => name == b"[vdso]" && self.runs_kernel_of(request),
        };

        let mut search = Search::default();
        search.try_each(self.cached(id, &["vdso"]), open);
        search.try_each(self.symfs.as_ref().map(|symfs| paths::under(symfs, name)), open);
        search.try_each(may_be_own.then_some(&self.host), |host| {
            let own = host.vdso().filter(|own| own.check_build_id(id).is_ok());
            Ok(self.vdso(own.ok_or(Cause::Absent)?, None))
        });
        let spellings = id.iter().flat_map(BuildId::spellings);
        search.try_each(spellings.flat_map(|id| self.installed_debug_files(id)), open);
        let advice = "supply an archive or the build-id cache from the recorded machine";
        search.finish(paths::from_bytes(name), id, advice)
    }

    /// A vDSO is mapped whole, and old kernels report its address in place of its offset.
    fn vdso(&self, elf: Elf, path: Option<&Path>) -> Binary {
        let base = elf.base();
        let binary = Binary::from_elf_set(self.with_debug_files(elf, path, None));
        match base {
            Some(base) => binary.with_mapping_start(base),
            None => binary,
        }
    }

    pub(super) fn find_jit(&self, request: &Request<'_>, pid: u32) -> Result<Binary, Error> {
        let open = |file: &PathBuf| match files::read(file) {
            Ok(text) => Ok(Binary::from_perf_map(text).with_path(file)),
            Err(cause) => Err(Error::from(cause).in_file(file)),
        };
        if let Some(Ok(map)) = self.running_jit_map(request, pid).as_ref().map(open) {
            return Ok(map);
        }
        if let Some(Ok(map)) = self.saved(request).map(|it| open(&layout::jit_map(&it, pid))) {
            return Ok(map.with_evidence(Evidence::Saved));
        }
        let file = layout::jit_map(self.root(), pid);
        let mut search = Search::default();
        if self.symfs.is_none() && !request.is_recorded_here() {
            let advice =
                "it may belong to another machine, so supply a symfs directory that holds it";
            return search.finish(file, None, advice);
        }
        // A process id means nothing beyond its boot. Within it, a map may well be written late.
        if let Some(provenance) = self.needed_provenance(request)
            && evidence::is_of_another_boot(&file, provenance, &self.host)
        {
            return Err(Error::from(Cause::Unverified(Doubt::OtherBoot)).in_file(file));
        }
        search.try_each([&file], open);
        search.finish(file, None, "have the program's runtime write a perf map")
    }
}
