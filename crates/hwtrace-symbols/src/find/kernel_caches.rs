//! What a finder keeps of a kernel from one request to the next.

use std::{
    collections::HashMap,
    fmt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, Weak},
};

use super::files;
use crate::{
    Binary, Error, KernelIdentity, bytes::Bytes, error::Cause, kallsyms::Kallsyms, kcore::LazyImage,
};

/// Each kallsyms file is read once, however many modules ask for it.
#[derive(Default)]
pub(super) struct KallsymsCache(Mutex<HashMap<PathBuf, Result<Arc<Kallsyms>, Cause>>>);

impl KallsymsCache {
    pub(super) fn clear(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }

    pub(super) fn kernel(&self, path: &Path, kernel: &KernelIdentity<'_>) -> Result<Binary, Error> {
        let parse = || Kallsyms::parse(Bytes::new(files::read(path)?)).map(Arc::new);
        let mut cache = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let parsed = cache.entry(path.into()).or_insert_with(parse).clone();
        drop(cache);
        let parsed = parsed.map_err(|cause| Error::from(cause).in_file(path))?;
        Binary::from_parsed_kallsyms(parsed).with_path(path).for_kernel(kernel)
    }
}

impl fmt::Debug for KallsymsCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KallsymsCache").finish_non_exhaustive()
    }
}

/// A symbol's name and address, which show where the kernel lay.
pub(super) type Anchor = Option<(String, u64)>;

/// A kernel and its modules share one copy of `/proc/kcore`, for as long as any of them is in use.
#[derive(Default)]
pub(super) struct RunningCode(pub(super) Mutex<(Anchor, Weak<LazyImage>)>);

impl RunningCode {
    pub(super) fn clear(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Default::default();
    }
}

impl fmt::Debug for RunningCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunningCode").finish_non_exhaustive()
    }
}
