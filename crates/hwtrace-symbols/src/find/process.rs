//! Finds files through a process that still runs, whose namespaces may not be ours.

use std::{fs, ops::Range, path::PathBuf, time::Duration};

use hwtrace_file::Identity;

use super::{
    Finder, evidence, files, layout, paths,
    proc_maps::{DELETED, Mapped, file_name},
    search::Search,
};
use crate::{Binary, Error, Evidence, Request, Target, error::Cause};

/// `USER_HZ` is 100 on every architecture but Alpha.
const TICK: Duration = Duration::from_millis(10);

impl Finder {
    /// Opens the file that a running process has mapped at these addresses, and finds its debug
    /// file as that process would. It may be in a container, deleted, or a memfd.
    ///
    /// # Errors
    ///
    /// If the process has ended or is not ours to look into, or the file has neither the request's
    /// build id nor the inode of its [`Provenance`](crate::Provenance).
    pub fn open_mapped(
        &self,
        request: &Request<'_>,
        pid: u32,
        addresses: &Range<u64>,
    ) -> Result<Binary, Error> {
        let id = request.expected_build_id();
        let provenance = request.recorded_provenance().filter(|it| it.inode.is_some());
        let process = self.host.root().join(format!("proc/{pid}"));
        let (Target::User(path), true) = (request.target(), id.is_some() || provenance.is_some())
        else {
            return Err(Error::from(Cause::Absent).in_file(process));
        };
        let root = process.join("root");
        let inside =
            Self { symfs: Some(root.clone()), build_id_cache: self.cache(), ..Self::default() };
        let open = |file: PathBuf| {
            if let (None, Some(provenance)) = (id, provenance) {
                evidence::check(&file, provenance, &self.host)?;
            }
            let elf = files::checked_elf(&file, id)?;
            let mut set = inside.with_debug_files(elf, Some(&file), Some(path));
            if set.debug.is_none() && set.supplement.is_none() {
                set = self.with_debug_files(set.main, None, Some(path));
            }
            let evidence = if id.is_some() { Evidence::BuildId } else { Evidence::Inode };
            Ok(Binary::from_elf_set(set).with_path(file).with_evidence(evidence))
        };

        let mut search = Search::default();
        search.try_each(self.links(request, path, pid, addresses), open);
        search.finish(paths::from_bytes(path), id, "its process has ended")
    }

    /// The links in `/proc` that may lead to a mapped file.
    pub(super) fn links(
        &self,
        request: &Request<'_>,
        path: &[u8],
        pid: u32,
        addresses: &Range<u64>,
    ) -> impl Iterator<Item = PathBuf> + use<> {
        let process = self.host.root().join(format!("proc/{pid}"));
        // This leads to any deleted file, but takes privilege.
        let mapped = process.join(format!("map_files/{:x}-{:x}", addresses.start, addresses.end));
        let descriptors = request.is_deleted().then(|| fs::read_dir(process.join("fd")));
        let descriptors = descriptors.into_iter().flatten().flatten().flatten().map(|it| it.path());
        let name = paths::from_bytes(&[path, DELETED].concat());
        [paths::under(&process.join("root"), path), mapped, process.join("exe")]
            .into_iter()
            .chain(descriptors.filter(move |link| fs::read_link(link).is_ok_and(|it| it == name)))
    }

    pub(super) fn find_running(&self, request: &Request<'_>, path: &[u8]) -> Option<Binary> {
        let mut mappings = self.running_mappings(request, path).into_iter();
        mappings.find_map(|(pid, addresses)| self.open_mapped(request, pid, &addresses).ok())
    }

    /// Any process will do that has the file, since its build id or its inode shows which it is.
    pub(super) fn running_mappings(
        &self,
        request: &Request<'_>,
        path: &[u8],
    ) -> Vec<(u32, Range<u64>)> {
        let inode = request.recorded_provenance().and_then(|it| it.inode);
        let has_id = request.expected_build_id().is_some();
        if !self.may_still_run(request) || !(has_id || inode.is_some()) {
            return Vec::new();
        }
        let mappings = self.processes.mappings(&self.host.root().join("proc"));
        // Every tmpfs counts its inodes from 1. overlayfs may show a disk's under its own device.
        let may_fit = |mapped: &&Mapped| {
            has_id
                || inode.is_some_and(|it| {
                    it.number == mapped.inode
                        && (it.device == mapped.device || it.device.0 != evidence::UNNAMED)
                })
        };
        let candidates = mappings.get(file_name(path)).into_iter().flatten().filter(may_fit);
        candidates.map(|it| (it.pid, it.addresses.clone())).collect()
    }

    /// The JIT map of the recorded process, if that still runs and knows it by another name.
    pub(super) fn running_jit_map(&self, request: &Request<'_>, pid: u32) -> Option<PathBuf> {
        let process = self.same_process(request, pid)?;
        let status = files::read(&process.join("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
        let own = ids.and_then(|ids| ids.split_whitespace().last()?.parse().ok());
        let map = layout::jit_map(&process.join("root"), own.unwrap_or(pid));
        // A link would lead to a file of ours, and not of the process's.
        let metadata = fs::symlink_metadata(&map).ok().filter(|it| it.is_file())?;
        let ours = fs::metadata(layout::jit_map(self.host.root(), pid)).ok();
        ours.is_none_or(|ours| Identity::of(&ours) != Identity::of(&metadata)).then_some(map)
    }

    /// The directory of the process with this id, unless that began after the recorded one.
    fn same_process(&self, request: &Request<'_>, pid: u32) -> Option<PathBuf> {
        /// `starttime` is field 22, and field 3 is the first after the name.
        const START_TIME: usize = 19;

        if !self.may_still_run(request) {
            return None;
        }
        let process = self.host.root().join(format!("proc/{pid}"));
        let Some(mapped) = request.recorded_provenance().and_then(|it| it.mapped_by) else {
            return Some(process);
        };
        let stat = files::read(&process.join("stat")).ok()?;
        let fields = str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..]).ok()?;
        let ticks: u64 = fields.split_whitespace().nth(START_TIME)?.parse().ok()?;
        let since_boot = Duration::from_millis(ticks.checked_mul(TICK.as_millis() as u64)?);
        (self.host.boot_time()?.checked_add(since_boot)? <= mapped).then_some(process)
    }

    fn may_still_run(&self, request: &Request<'_>) -> bool {
        self.symfs.is_none() && request.is_recorded_here() && self.fits_this_boot(request)
    }
}
