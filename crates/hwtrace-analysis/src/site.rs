//! An instruction in its binary, wherever processes have loaded that.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use hwtrace::{Address, FileId, Location, Recording};

/// An instruction, as a key.
///
/// Sites of one recording are equal if they are the same instruction of the same binary, in any
/// process and at any address. They sort by binary and address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site {
    file: Option<FileId>,
    /// The link address, or else the offset in the file, or else the address at which it ran.
    address: u64,
    ip: Ignored<Address>,
}

impl Site {
    /// The instruction at an address.
    pub fn at(recording: &Recording<'_>, ip: Address) -> Self {
        Self::located(recording, ip, recording.locate(ip))
    }

    /// The same, for a caller that has already asked [`Recording::locate`].
    pub fn located(recording: &Recording<'_>, ip: Address, location: Option<Location<'_>>) -> Self {
        let link_address = location.and_then(|location| location.link_address());
        let address =
            link_address.map(|it| it.0).or_else(|| recording.dso_offset(ip)).unwrap_or(ip.value());
        Self { file: location.map(|location| location.file().id()), address, ip: Ignored(ip) }
    }

    /// One of the addresses at which it ran. [`Recording::locate`] gives its symbol and line.
    pub fn ip(self) -> Address {
        self.ip.0
    }
}

/// One of several values that would do as well, which takes no part in comparisons.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ignored<T>(pub(crate) T);

impl<T> PartialEq for Ignored<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Ignored<T> {}

impl<T> Hash for Ignored<T> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl<T> Ord for Ignored<T> {
    fn cmp(&self, _: &Self) -> Ordering {
        Ordering::Equal
    }
}

impl<T> PartialOrd for Ignored<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
