use std::fs::{File, Metadata};

/// What all the names and descriptors of one file have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    device: u64,
    inode: u64,
}

impl Identity {
    /// The identity of the file with this metadata. Only Unix gives one.
    pub fn of(metadata: &Metadata) -> Option<Self> {
        let (device, inode) = crate::sys::device_and_inode(metadata)?;
        Some(Self { device, inode })
    }
}

/// What tells a file from those that had its inode before, if its file system says.
///
/// Linux gives it for ext4, XFS, btrfs and F2FS, among others.
pub fn generation(file: &File) -> Option<u32> {
    crate::sys::generation(file)
}
