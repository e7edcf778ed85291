use std::{
    ops::{Deref, Range},
    sync::Arc,
};

/// Shared contents, whether mapped, read or lent by the caller.
#[derive(Clone)]
pub(crate) struct Bytes(Arc<dyn AsRef<[u8]> + Send + Sync>);

impl Bytes {
    pub(crate) fn new(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self(Arc::new(owner))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        (*self.0).as_ref()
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
