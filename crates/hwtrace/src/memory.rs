//! What a sample says of a load or a store: the kernel's `perf_mem_data_src`.

use std::fmt;
use std::num::NonZeroU64;
use std::str::FromStr;

use hwtrace_spe::{OperationKind, Source};

const OP_LOAD: u64 = 0x2;
const OP_STORE: u64 = 0x4;

// `mem_lvl`, which is all that older kernels fill in.
const LVL_HIT: u64 = 0x2 << 5;
const LVL_MISS: u64 = 0x4 << 5;
const LVL_L1: u64 = 0x8 << 5;
const LVL_LFB: u64 = 0x10 << 5;
const LVL_L2: u64 = 0x20 << 5;
const LVL_L3: u64 = 0x40 << 5;
const LVL_LOCAL_RAM: u64 = 0x80 << 5;
const LVL_REMOTE_RAM: u64 = 0x300 << 5;
const LVL_REMOTE_CACHE: u64 = 0xc00 << 5;
const LVL_IO: u64 = 0x1000 << 5;
const LVL_UNCACHED: u64 = 0x2000 << 5;

const SNOOP_HITM: u64 = 0x10 << 19;
const LOCKED: u64 = 0x2 << 24;
const TLB_HIT: u64 = 0x2 << 26;
const TLB_MISS: u64 = 0x4 << 26;
const LVLNUM_SHIFT: u32 = 33;
const REMOTE: u64 = 1 << 37;
const SNOOPX_FORWARD: u64 = 1 << 38;
const SNOOPX_PEER: u64 = 2 << 38;
const HOPS: u64 = 7 << 43;
/// Another core of the same node.
const HOPS_0: u64 = 1 << 43;

const FROM_ANOTHER_CORE: u64 = SNOOP_HITM | SNOOPX_FORWARD | SNOOPX_PEER;

/// A load or a store as Intel's PEBS, AMD's IBS and their like describe it, for `perf mem`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemoryAccess(NonZeroU64);

/// The kind of place that held the data, whoever's it was.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Level {
    Cache(MemorySource),
    AnyCache,
    Memory(MemorySource),
}

impl MemoryAccess {
    /// `None` if it tells nothing, as for most events.
    pub(crate) fn new(bits: u64) -> Option<Self> {
        let access = Self(NonZeroU64::new(bits)?);
        (access.op().is_some() || access.level().is_some()).then_some(access)
    }

    /// The `perf_mem_data_src` as recorded.
    pub fn bits(self) -> u64 {
        self.0.get()
    }

    /// Whether it is a load or a store.
    pub fn op(self) -> Option<OperationKind> {
        if self.has(OP_LOAD) {
            return Some(OperationKind::Load);
        }
        self.has(OP_STORE).then_some(OperationKind::Store)
    }

    /// Whether it wrote to memory. An atomic operation is sampled as a load, and stores too.
    pub fn stores(self) -> bool {
        self.has(OP_STORE | LOCKED)
    }

    /// Where a load found its data.
    pub fn source(self) -> Option<MemorySource> {
        if self.op() == Some(OperationKind::Store) {
            return None;
        }
        let level = self.level()?;
        // IBS before Zen 4 sets the bits of both L3 and a remote cache for the core's own complex.
        let is_remote =
            self.has(REMOTE | LVL_REMOTE_RAM) || self.has(LVL_REMOTE_CACHE) && !self.has(LVL_L3);
        let is_same_node = self.bits() & HOPS == HOPS_0;
        Some(match level {
            Level::AnyCache if is_remote && is_same_node => MemorySource::PeerCluster,
            Level::Cache(_) if is_remote && is_same_node => MemorySource::PeerCore,
            _ if is_remote && !is_same_node => MemorySource::Remote,
            Level::Memory(source) => source,
            _ if self.has(FROM_ANOTHER_CORE) => MemorySource::PeerCore,
            Level::Cache(source) => source,
            Level::AnyCache => MemorySource::SystemCache,
        })
    }

    /// Whether another core's cache served a load, which is the mark of shared data.
    pub fn is_from_peer(self) -> bool {
        match self.source() {
            Some(MemorySource::PeerCore | MemorySource::PeerCluster) => true,
            Some(MemorySource::Remote) if !matches!(self.level(), Some(Level::Memory(_))) => true,
            _ => self.has(OP_LOAD) && self.has(FROM_ANOTHER_CORE),
        }
    }

    /// Whether it missed the level 1 data cache. A line that was still on its way is a miss.
    pub fn missed_l1(self) -> Option<bool> {
        if self.has(LVL_MISS) && !self.has(LVL_HIT) {
            return Some(true);
        }
        match self.level()? {
            Level::Memory(MemorySource::Io | MemorySource::Uncached) => None,
            level => Some(level != Level::Cache(MemorySource::L1) || self.is_from_peer()),
        }
    }

    /// Whether a load missed the last-level cache. It is `None` if the load did not get that far.
    pub fn missed_last_level(self) -> Option<bool> {
        use MemorySource::*;
        match self.source() {
            Some(PeerCore | LocalCluster | SystemCache | PeerCluster) => Some(false),
            Some(Remote | Dram | Pmem | Cxl) => Some(true),
            Some(L1 | FillBuffer | L2 | Uncached | Io) => None,
            None => (self.has(OP_LOAD) && self.has(LVL_MISS) && self.has(LVL_L3)).then_some(true),
        }
    }

    /// Whether it missed every level of the data TLB, so that the page tables were walked.
    pub fn missed_tlb(self) -> Option<bool> {
        self.has(TLB_HIT | TLB_MISS).then(|| self.has(TLB_MISS))
    }

    fn has(self, any: u64) -> bool {
        self.bits() & any != 0
    }

    fn level(self) -> Option<Level> {
        use MemorySource::*;
        // Then the level is only one that lacked the data.
        if self.has(LVL_MISS) && !self.has(LVL_HIT) {
            return None;
        }
        // Sandy Bridge's table gives one kind of remote memory the number of L3.
        if self.has(LVL_LOCAL_RAM | LVL_REMOTE_RAM) {
            return Some(Level::Memory(Dram));
        }
        Some(match self.bits() >> LVLNUM_SHIFT & 0xf {
            0x1 | 0x7 => Level::Cache(L1),
            0x2 => Level::Cache(L2),
            0x3 | 0x4 | 0x6 => Level::Cache(SystemCache),
            0x5 | 0xc => Level::Cache(FillBuffer),
            0x8 => Level::Memory(Uncached),
            0x9 => Level::Memory(Cxl),
            0xa => Level::Memory(Io),
            0xb => Level::AnyCache,
            0xd => Level::Memory(Dram),
            0xe => Level::Memory(Pmem),
            _ if self.has(LVL_L1) => Level::Cache(L1),
            _ if self.has(LVL_LFB) => Level::Cache(FillBuffer),
            _ if self.has(LVL_L2) => Level::Cache(L2),
            _ if self.has(LVL_L3) => Level::Cache(SystemCache),
            _ if self.has(LVL_REMOTE_CACHE) => Level::AnyCache,
            _ if self.has(LVL_IO) => Level::Memory(Io),
            _ if self.has(LVL_UNCACHED) => Level::Memory(Uncached),
            _ => return None,
        })
    }
}

macro_rules! sources {
    ($($variant:ident = $name:literal, $description:literal;)*) => {
        /// A place in the memory system: those of [SPE](Source), and some that only samples name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum MemorySource {
            $(#[doc = concat!("`", $name, "`: ", $description, ".")] $variant,)*
        }

        impl MemorySource {
            /// Every source, from the nearest out.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in rows, such as `peer-core`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

sources! {
    L1 = "l1", "the core's level 1 data cache";
    FillBuffer = "fill-buffer", "a line that an earlier miss was already fetching";
    L2 = "l2", "the core's level 2 cache";
    PeerCore = "peer-core", "another core's cache";
    LocalCluster = "local-cluster", "a cache in the core's own cluster";
    SystemCache = "system-cache", "a cache that many cores share, such as L3";
    PeerCluster = "peer-cluster", "a cache in another cluster";
    Remote = "remote", "another node's cache or memory";
    Dram = "dram", "this node's memory";
    Pmem = "pmem", "persistent memory";
    Cxl = "cxl", "memory behind a CXL link";
    Uncached = "uncached", "memory that may not be cached";
    Io = "io", "a device";
}

impl MemorySource {
    /// The place that SPE names.
    #[inline]
    pub(crate) fn of_spe(source: Source) -> Option<Self> {
        Some(match source {
            Source::L1 => Self::L1,
            Source::L2 => Self::L2,
            Source::PeerCore => Self::PeerCore,
            Source::LocalCluster => Self::LocalCluster,
            Source::SystemCache => Self::SystemCache,
            Source::PeerCluster => Self::PeerCluster,
            Source::Remote => Self::Remote,
            Source::Dram => Self::Dram,
            Source::Io => Self::Io,
            _ => return None,
        })
    }
}

impl fmt::Display for MemorySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A name that is no [`MemorySource`]'s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected one of: {}", Vec::from_iter(MemorySource::ALL.iter().map(|it| it.name())).join(", "))]
#[non_exhaustive]
pub struct UnknownSource;

impl FromStr for MemorySource {
    type Err = UnknownSource;

    fn from_str(name: &str) -> Result<Self, UnknownSource> {
        Self::ALL.iter().copied().find(|source| source.name() == name).ok_or(UnknownSource)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn number(level: u64) -> u64 {
        level << LVLNUM_SHIFT
    }

    #[test]
    fn every_source_of_spe_keeps_its_name() {
        for &source in Source::ALL {
            assert_eq!(MemorySource::of_spe(source).map(MemorySource::name), Some(source.name()));
        }
    }

    #[test]
    fn the_encodings_of_pebs_and_ibs_are_told_apart() {
        const SNOOP_HIT: u64 = 0x4 << 19;
        const HOPS_1: u64 = 2 << 43;
        let one_hop_cache = 0x400 << 5;
        for (bits, name, is_from_peer) in [
            (LVL_L1, "l1", false),
            (LVL_LFB | number(0xc), "fill-buffer", false),
            (number(0x2), "l2", false),
            (LVL_L3 | SNOOP_HIT, "system-cache", false),
            (LVL_L3 | SNOOP_HITM, "peer-core", true),
            (LVL_L3 | number(0x3) | SNOOPX_FORWARD, "peer-core", true),
            (LVL_LOCAL_RAM | number(0xd) | SNOOP_HIT, "dram", false),
            (LVL_REMOTE_RAM | REMOTE | number(0x3) | SNOOP_HIT, "remote", false),
            (REMOTE | number(0xd), "remote", false),
            (REMOTE | number(0xd) | SNOOP_HITM, "remote", true),
            (REMOTE | number(0xb) | SNOOP_HITM, "remote", true),
            (one_hop_cache, "remote", true),
            (LVL_UNCACHED | number(0xf), "uncached", false),
            (LVL_L3 | one_hop_cache | number(0xb) | HOPS_0, "system-cache", false),
            (LVL_L3 | one_hop_cache | SNOOP_HITM, "peer-core", true),
            (one_hop_cache | number(0xb) | REMOTE | HOPS_0, "peer-cluster", true),
            (number(0xb) | REMOTE | HOPS_1, "remote", true),
            (number(0x2) | REMOTE | HOPS_0, "peer-core", true),
            (number(0x9), "cxl", false),
        ] {
            let access = MemoryAccess::new(OP_LOAD | LVL_HIT | bits).unwrap();
            let found = (access.source().map(MemorySource::name), access.is_from_peer());
            assert_eq!(found, (Some(name), is_from_peer), "{bits:#x}");
        }
    }

    #[test]
    fn a_level_that_served_an_access_tells_which_others_missed() {
        let (hit, missed) = (Some(false), Some(true));
        for (bits, expected) in [
            (OP_LOAD | LVL_HIT | LVL_L1 | TLB_HIT, [hit, None, hit]),
            (OP_LOAD | LVL_HIT | LVL_LFB, [missed, None, None]),
            (OP_LOAD | LVL_HIT | LVL_L3 | SNOOP_HITM, [missed, hit, None]),
            (OP_LOAD | LVL_HIT | LVL_LOCAL_RAM | TLB_MISS, [missed; 3]),
            (OP_LOAD | LVL_MISS | LVL_L3, [missed, missed, None]),
            (OP_LOAD | LVL_HIT | LVL_UNCACHED, [None; 3]),
            (OP_STORE | LVL_HIT | LVL_L1, [hit, None, None]),
            (OP_STORE | LVL_MISS | LVL_L1, [missed, None, None]),
        ] {
            let it = MemoryAccess::new(bits).unwrap();
            assert_eq!(
                [it.missed_l1(), it.missed_last_level(), it.missed_tlb()],
                expected,
                "{bits:#x}"
            );
        }
    }

    #[test]
    fn a_miss_a_store_and_a_plain_sample_have_no_source() {
        assert_eq!(MemoryAccess::new(OP_LOAD | LVL_MISS | number(0x3)).unwrap().source(), None);
        assert_eq!(MemoryAccess::new(OP_STORE | LVL_HIT | LVL_L1).unwrap().source(), None);
        // PERF_MEM_NA
        assert_eq!(MemoryAccess::new(0x1e_0508_0021), None);
    }
}
