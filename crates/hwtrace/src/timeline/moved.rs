//! Code that a process has copied onto anonymous or huge pages, at the addresses that it had.
//!
//! The kernel reports no unmapping, so this looks much like a JIT that takes an unloaded library's
//! place. A program cannot be unloaded, but for a library there must be some other sign.

use rustc_hash::FxHashMap;

use super::files::{FileId, FileKind, MappedFile};
use super::spaces::{Region, Space, Spaces};

const HUGE_PAGE: u64 = 2 << 20;
/// The copy may be mapped as data while it is filled. So many such mappings are looked through.
const LAYERS: usize = 4;

/// Makes each mapping of moved code a mapping of the file that the code came from.
pub(super) fn restore(spaces: &mut Spaces, files: &[MappedFile]) {
    if !files.iter().any(|file| file.is_executable() && is_memory(file)) {
        return;
    }
    let mut search = Search { files, programs: Vec::new(), origins: FxHashMap::default() };
    for node in 0..spaces.regions.len() {
        let region = spaces.regions[node];
        let inherited = spaces.parents[node].node().and_then(|parent| search.programs[parent]);
        search.programs.push(inherited.or(search.is_file_code(&region).then_some(region.file)));

        let found = if region.executable && is_memory(&files[region.file.index()]) {
            search.origin(spaces, node).map(|origin| (node, origin))
        } else {
            search.hole_before(spaces, node)
        };
        if let Some((node, origin)) = found
            && let copy = &mut spaces.regions[node]
            && let Some(offset) = origin.offset_at(copy.start)
        {
            (copy.file, copy.offset) = (origin.file, offset);
            search.origins.insert(node, origin);
        }
    }
}

struct Search<'f> {
    files: &'f [MappedFile],
    /// For each state so far, the first file whose code was mapped.
    programs: Vec<Option<FileId>>,
    /// The file's own mapping, for each that has been restored.
    origins: FxHashMap<usize, Region>,
}

impl Search<'_> {
    /// The mapping whose code a mapping of memory holds.
    fn origin(&self, spaces: &Spaces, node: usize) -> Option<Region> {
        let (copy, before) = (&spaces.regions[node], spaces.parents[node]);
        let is_huge = (copy.start | copy.length).is_multiple_of(HUGE_PAGE);
        let file = &self.files[copy.file.index()];
        if !is_huge && file.kind() == FileKind::User && !file.is_bare_memfd() {
            return None;
        }
        // A huge page may begin before the code, which often follows one page of headers.
        let probes = [0, 0x1000, copy.length / 2, copy.length - 1];
        let mut probes = probes.into_iter().take(if is_huge { probes.len() } else { 1 });
        let beneath =
            probes.find_map(|it| self.beneath(spaces, before, copy.start.checked_add(it)?))?;
        let restored = self.origins.get(&beneath);
        let origin = *restored.unwrap_or(&spaces.regions[beneath]);

        let is_inside = origin.start <= copy.start && copy.last() <= origin.last();
        let is_in_its_huge_pages = is_huge
            && origin.start / HUGE_PAGE <= copy.start / HUGE_PAGE
            && copy.last() / HUGE_PAGE <= origin.last() / HUGE_PAGE;
        let is_moved = if self.programs[node] == Some(origin.file) {
            is_inside || is_in_its_huge_pages
        } else {
            is_inside && (is_huge || restored.is_some() || self.follows_its_copy(spaces, node))
        };
        is_moved.then_some(origin)
    }

    /// The mapping of a file's code that an address had.
    fn beneath(&self, spaces: &Spaces, mut space: Space, address: u64) -> Option<usize> {
        for _ in 0..LAYERS {
            let node = spaces.find_node(space, address)? as usize;
            let region = &spaces.regions[node];
            if region.executable || !is_memory(&self.files[region.file.index()]) {
                return self.is_file_code(region).then_some(node);
            }
            space = spaces.parents[node];
        }
        None
    }

    /// Whether code of the same size was mapped elsewhere just before, for `mremap` to move.
    fn follows_its_copy(&self, spaces: &Spaces, node: usize) -> bool {
        let copy = &spaces.regions[node];
        spaces.parents[node].node().map(|parent| &spaces.regions[parent]).is_some_and(|last| {
            (last.file, last.length, last.executable) == (copy.file, copy.length, true)
                && last.start.abs_diff(copy.start) > copy.length
        })
    }

    /// `/proc` lists a process that moved its code earlier: as memory between two parts of a file.
    fn hole_before(&self, spaces: &Spaces, node: usize) -> Option<(usize, Region)> {
        let hole = spaces.parents[node].node()?;
        let nodes = [spaces.parents[hole].node()?, hole, node];
        let [head, middle, tail] = nodes.map(|node| &spaces.regions[node]);
        let is_hole = head.file == tail.file
            && [head.range().end, middle.range().end] == [middle.start, tail.start]
            && head.offset_at(tail.start) == Some(tail.offset)
            && (self.is_file_code(head) && tail.executable)
            && (middle.executable && is_memory(&self.files[middle.file.index()]));
        is_hole.then(|| (hole, Region { length: tail.range().end - head.start, ..*head }))
    }

    fn is_file_code(&self, region: &Region) -> bool {
        let file = &self.files[region.file.index()];
        region.executable && file.kind() == FileKind::User && !is_memory(file)
    }
}

pub(super) fn is_memory(file: &MappedFile) -> bool {
    matches!(file.kind(), FileKind::Anonymous(_)) || file.is_on_hugetlbfs() || file.is_bare_memfd()
}
