use std::{
    ops::{Deref, Range},
    path::Path,
    sync::Arc,
};

use hwtrace_file::{Change, Contents};

/// Shared contents, whether mapped, read or lent by the caller.
#[derive(Clone)]
pub(crate) enum Bytes {
    File(Arc<Contents>),
    Other(Arc<dyn AsRef<[u8]> + Send + Sync>),
    Part(Arc<(Bytes, Range<usize>)>),
}

impl Bytes {
    pub(crate) fn new(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self::Other(Arc::new(owner))
    }

    /// The range must lie within these bytes.
    pub(crate) fn part(&self, range: Range<usize>) -> Self {
        Self::Part(Arc::new((self.clone(), range)))
    }

    pub(crate) fn changed_file(&self) -> Option<(&Path, Change)> {
        match self {
            Self::File(contents) => contents.change(),
            Self::Other(_) => None,
            Self::Part(part) => part.0.changed_file(),
        }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::File(contents) => contents,
            Self::Other(owner) => (**owner).as_ref(),
            Self::Part(part) => &part.0[part.1.clone()],
        }
    }
}

/// A part of a file, or what it unpacks to.
pub(crate) enum SectionBytes {
    Shared(Bytes, Range<usize>),
    Owned(Vec<u8>),
}

impl AsRef<[u8]> for SectionBytes {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Shared(file, range) => file.get(range.clone()).unwrap_or_default(),
            Self::Owned(bytes) => bytes,
        }
    }
}
