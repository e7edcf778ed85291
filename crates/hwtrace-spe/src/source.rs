//! Where a load found its data (Arm ARM, "Data Source packet").
//!
//! The codes are each core's own. perf lists them in `util/arm-spe-decoder/arm-spe-decoder.h`.

use core::fmt;

use crate::midr::{Codes, Midr};

/// The payload of a data source packet, whose meaning each core defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DataSource(pub u64);

impl DataSource {
    /// What the code means on this core, if we know both. Cheap enough to call for each record.
    #[inline]
    pub fn decode(self, midr: Midr) -> Option<Source> {
        match midr.source_codes()? {
            Codes::Common => common(self.0),
            Codes::AmpereOne => ampere_one(self.0),
            Codes::Hip12 => hip12(self.0),
        }
    }
}

#[inline]
fn common(code: u64) -> Option<Source> {
    Some(match code {
        0 => Source::L1,
        8 => Source::L2,
        9 => Source::PeerCore,
        10 => Source::LocalCluster,
        11 => Source::SystemCache,
        12 => Source::PeerCluster,
        13 => Source::Remote,
        14 => Source::Dram,
        _ => return None,
    })
}

#[inline]
fn ampere_one(code: u64) -> Option<Source> {
    Some(match code {
        0 => Source::PeerCore,
        3 => Source::SystemCache,
        5 => Source::Remote,
        7 => Source::Dram,
        8 => Source::L1,
        9 => Source::L2,
        _ => return None,
    })
}

/// The odd code of each pair means that the line was modified.
#[inline]
fn hip12(code: u64) -> Option<Source> {
    Some(match code {
        0 | 1 => Source::PeerCore,
        2 | 3 => Source::SystemCache,
        4 | 5 => Source::PeerCluster,
        6 | 7 => Source::Remote,
        8 => Source::Dram,
        9 => Source::Remote,
        13 => Source::Io,
        16 | 17 => Source::L2,
        18 => Source::L1,
        _ => return None,
    })
}

/// A place in the memory system, in terms that all cores share. Nearer places sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Source {
    /// `l1`: the core's level 1 data cache.
    L1,
    /// `l2`: the core's level 2 cache.
    L2,
    /// `peer-core`: another core's cache.
    PeerCore,
    /// `local-cluster`: a cache in the core's own cluster.
    LocalCluster,
    /// `system-cache`: the cache that the whole chip shares.
    SystemCache,
    /// `peer-cluster`: a cache in another cluster.
    PeerCluster,
    /// `remote`: another chip's cache or memory.
    Remote,
    /// `dram`: this chip's memory.
    Dram,
    /// `io`: a device.
    Io,
}

impl Source {
    /// Every source, in order.
    pub const ALL: &[Self] = &[
        Self::L1,
        Self::L2,
        Self::PeerCore,
        Self::LocalCluster,
        Self::SystemCache,
        Self::PeerCluster,
        Self::Remote,
        Self::Dram,
        Self::Io,
    ];

    /// The source's name, such as `peer-core`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::L1 => "l1",
            Self::L2 => "l2",
            Self::PeerCore => "peer-core",
            Self::LocalCluster => "local-cluster",
            Self::SystemCache => "system-cache",
            Self::PeerCluster => "peer-cluster",
            Self::Remote => "remote",
            Self::Dram => "dram",
            Self::Io => "io",
        }
    }

    /// Whether another core may have held the line, which is the mark of shared data.
    ///
    /// [`Remote`](Self::Remote) counts, since most cores do not tell remote caches from memory.
    #[inline]
    pub const fn is_peer(self) -> bool {
        matches!(self, Self::PeerCore | Self::LocalCluster | Self::PeerCluster | Self::Remote)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
