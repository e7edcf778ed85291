//! Every state of every address space, in memory that grows only with the number of mappings.
//!
//! The kernel reports no unmapping, so a state is a list of mappings in which later ones hide
//! earlier ones. A fork shares the list, which makes all the lists together a tree. The tree is
//! cut into paths that follow the largest subtree, so that a walk to the root meets at most
//! log n paths, and each long path has an index.

use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};

use super::files::FileId;

/// The longest path that is searched without an index.
const SHORT_PATH: usize = 32;

/// One state of an address space. It is the number of its newest mapping, counting from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Space(pub(super) u32);

impl Space {
    pub(crate) const EMPTY: Self = Self(0);

    pub(super) fn node(self) -> Option<usize> {
        (self.0 as usize).checked_sub(1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub(crate) start: u64,
    pub(crate) length: u64,
    pub(crate) offset: u64,
    pub(crate) file: FileId,
    pub(crate) executable: bool,
    pub(crate) shared: Option<NonZeroU64>,
}

impl Region {
    pub(crate) fn last(&self) -> u64 {
        self.start.saturating_add(self.length.saturating_sub(1))
    }

    /// It lacks the very last address, if it has that.
    pub(super) fn range(&self) -> Range<u64> {
        self.start..self.start.saturating_add(self.length)
    }

    /// The offset in the file that an address has, or would have if the mapping reached it.
    pub(super) fn offset_at(&self, address: u64) -> Option<u64> {
        self.offset.checked_add(address)?.checked_sub(self.start)
    }

    fn contains(&self, address: u64) -> bool {
        (self.start..=self.last()).contains(&address)
    }
}

#[derive(Debug, Default)]
pub(crate) struct SpacesBuilder {
    regions: Vec<Region>,
    parents: Vec<Space>,
    /// The last state to have been made from a state by mapping a file.
    latest: FxHashMap<(Space, FileId), Space>,
}

impl SpacesBuilder {
    /// The state after mapping a region, which is not empty, into `space`.
    pub(crate) fn map(&mut self, space: Space, region: Region) -> Space {
        // Processes that are laid out alike share their states, and so all that is cached for those.
        let state = self.latest.entry((space, region.file)).or_insert(Space::EMPTY);
        if state.node().is_none_or(|node| self.regions[node] != region) {
            self.regions.push(region);
            self.parents.push(space);
            *state = Space(self.regions.len() as u32);
        }
        *state
    }

    pub(crate) fn build(self) -> Spaces {
        let Self { regions, parents, .. } = self;
        // Children come after their parents, so one backward pass sizes every subtree.
        let mut sizes = vec![1u32; parents.len()];
        let mut heirs: Vec<Option<u32>> = vec![None; parents.len()];
        for (node, parent) in parents.iter().enumerate().rev() {
            if let Some(parent) = parent.node() {
                sizes[parent] += sizes[node];
                if heirs[parent].is_none_or(|heir| sizes[heir as usize] < sizes[node]) {
                    heirs[parent] = Some(node as u32);
                }
            }
        }
        let mut paths: Vec<Path> = Vec::new();
        let mut path_of: Vec<u32> = Vec::with_capacity(parents.len());
        for (node, &base) in (0..).zip(&parents) {
            let path = match base.node().filter(|&parent| heirs[parent] == Some(node)) {
                Some(parent) => path_of[parent],
                None => {
                    paths.push(Path { base, nodes: Vec::new(), index: OnceLock::new() });
                    paths.len() as u32 - 1
                }
            };
            paths[path as usize].nodes.push(node);
            path_of.push(path);
        }
        Spaces { regions, parents, path_of, paths, cuts: OnceLock::new(), firsts: OnceLock::new() }
    }
}

#[derive(Debug)]
pub(crate) struct Spaces {
    pub(super) regions: Vec<Region>,
    pub(super) parents: Vec<Space>,
    path_of: Vec<u32>,
    paths: Vec<Path>,
    /// Sorted pairs of a mapping, and an address in it at which a later one starts or ends.
    cuts: OnceLock<Vec<(u32, u64)>>,
    /// For each mapping, the first one of the same part of the same file.
    firsts: OnceLock<Vec<u32>>,
}

pub(crate) struct Part<'s> {
    pub(crate) region: &'s Region,
    /// The state that the mapping made.
    pub(crate) made: Space,
    /// Its number among the mapping's parts, and its last address.
    pub(crate) index: usize,
    pub(crate) last: u64,
}

#[derive(Debug)]
struct Path {
    /// The state that the path's first mapping was made in.
    base: Space,
    nodes: Vec<u32>,
    index: OnceLock<Box<SegmentTree>>,
}

impl Spaces {
    /// The mappings of these states, each once.
    pub(crate) fn made_in(
        &self,
        states: impl Iterator<Item = Space>,
    ) -> impl Iterator<Item = &Region> {
        let mut seen = FxHashSet::default();
        for mut node in states.map(Space::node) {
            while let Some(new) = node.filter(|&node| seen.insert(node)) {
                node = self.parents[new].node();
            }
        }
        seen.into_iter().map(|node| &self.regions[node])
    }

    pub(crate) fn find(&self, space: Space, address: u64) -> Option<&Region> {
        Some(&self.regions[self.find_node(space, address)? as usize])
    }

    /// The state that an address's mapping made, which is the empty one if it has none.
    pub(super) fn mapped(&self, space: Space, address: u64) -> Space {
        self.find_node(space, address).map_or(Space::EMPTY, |node| Space(node + 1))
    }

    /// The part of a mapping around an address that every state has either whole or not at all.
    pub(crate) fn part(&self, space: Space, address: u64) -> Option<Part<'_>> {
        let (node, cuts) = (self.find_node(space, address)?, self.cuts());
        let [first, next] = [0, address].map(|at| cuts.partition_point(|&cut| cut <= (node, at)));
        let region = &self.regions[node as usize];
        let last =
            cuts.get(next).filter(|cut| cut.0 == node).map_or(region.last(), |cut| cut.1 - 1);
        Some(Part { region, made: Space(node + 1), index: next - first, last })
    }

    /// The first mapping of the same bytes as the one that made a state, and the state that it made.
    pub(crate) fn first_alike(&self, made: Space) -> Option<(Space, &Region)> {
        let firsts = self.firsts.get_or_init(|| {
            let mut seen = FxHashMap::default();
            let first = |(it, node): (&Region, u32)| {
                *seen.entry((it.file, it.offset, it.length)).or_insert(node)
            };
            self.regions.iter().zip(0..).map(first).collect()
        });
        let first = firsts[made.node()?];
        Some((Space(first + 1), &self.regions[first as usize]))
    }

    pub(super) fn cuts(&self) -> &[(u32, u64)] {
        self.cuts.get_or_init(|| self.cut())
    }

    fn cut(&self) -> Vec<(u32, u64)> {
        let mut cuts = Vec::new();
        for (region, &parent) in self.regions.iter().zip(&self.parents) {
            for bound in [Some(region.start), region.last().checked_add(1)].into_iter().flatten() {
                let is_inside = |&node: &u32| self.regions[node as usize].start < bound;
                cuts.extend(self.find_node(parent, bound).filter(is_inside).map(|it| (it, bound)));
            }
        }
        cuts.sort_unstable();
        cuts.dedup();
        cuts
    }

    pub(super) fn find_node(&self, mut space: Space, address: u64) -> Option<u32> {
        loop {
            let newest = space.node()?;
            let path = &self.paths[*self.path_of.get(newest)? as usize];
            let visible =
                &path.nodes[..path.nodes.partition_point(|&node| node as usize <= newest)];
            let found = if visible.len() <= SHORT_PATH {
                visible.iter().copied().rfind(|&node| self.regions[node as usize].contains(address))
            } else {
                let build = || Box::new(SegmentTree::new(&path.nodes, &self.regions));
                path.index.get_or_init(build).newest(address, newest as u32)
            };
            if found.is_some() {
                return found;
            }
            space = path.base;
        }
    }
}

/// Finds the newest mapping, up to a given one, that holds an address.
#[derive(Debug)]
struct SegmentTree {
    /// The first address of each leaf.
    bounds: Vec<u64>,
    /// Sorted pairs of a tree cell and a mapping that covers all the cell's leaves.
    covers: Vec<(u32, u32)>,
}

impl SegmentTree {
    fn new(nodes: &[u32], regions: &[Region]) -> Self {
        let regions = || nodes.iter().map(|&node| (node, &regions[node as usize]));
        let mut bounds: Vec<u64> = regions()
            .flat_map(|(_, r)| [Some(r.start), r.last().checked_add(1)])
            .flatten()
            .collect();
        bounds.sort_unstable();
        bounds.dedup();
        let mut covers = Vec::new();
        for (node, region) in regions() {
            let mut low = bounds.len() + bounds.partition_point(|&bound| bound < region.start);
            let mut high = bounds.len() + bounds.partition_point(|&bound| bound <= region.last());
            while low < high {
                if low % 2 == 1 {
                    covers.push((low as u32, node));
                }
                if high % 2 == 1 {
                    covers.push((high as u32 - 1, node));
                }
                (low, high) = (low.div_ceil(2), high / 2);
            }
        }
        covers.sort_unstable();
        Self { bounds, covers }
    }

    fn newest(&self, address: u64, up_to: u32) -> Option<u32> {
        let leaf = self.bounds.partition_point(|&bound| bound <= address).checked_sub(1)?;
        let leaf = (self.bounds.len() + leaf) as u32;
        let cells = std::iter::successors(Some(leaf), |&cell| (cell > 1).then_some(cell / 2));
        let newest_in = |cell| {
            let after = self.covers.partition_point(|&cover| cover <= (cell, up_to));
            self.covers[..after].last().filter(|cover| cover.0 == cell).map(|cover| cover.1)
        };
        cells.filter_map(newest_in).max()
    }
}
