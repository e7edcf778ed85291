//! Keeps binaries, with all that has been worked out of them, from one recording to the next.

use std::{
    collections::HashMap,
    fmt, fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::SystemTime,
};

use hwtrace_file::Identity;

use crate::{Binary, BuildId, Error, Find, Finder, Request, Target};

const DEFAULT_CAPACITY: usize = 1024;

/// Finds binaries, and keeps them with their names, lines and inlined calls.
///
/// Clones share all of it, from any thread. Give one to each recording that you read, and each
/// binary is parsed once.
///
/// ```
/// use std::sync::Arc;
///
/// use hwtrace_symbols::{Request, Symbolizer};
///
/// let symbolizer = Symbolizer::new();
/// let path = std::env::current_exe()?;
/// let request = Request::user(path.as_os_str().as_encoded_bytes());
/// let (first, again) = (symbolizer.binary(&request)?, symbolizer.clone().binary(&request)?);
/// assert!(Arc::ptr_eq(&first, &again));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// A program, library or vDSO whose mapping has a build id is sought once. Anything else is sought
/// for each request, as only the finder can judge the evidence; if that leads to an ELF file that
/// is kept and unchanged, the kept one is used. Failures, kallsyms and what JIT compilers write are
/// never kept.
#[derive(Clone)]
pub struct Symbolizer {
    finder: Arc<dyn Find>,
    kept: Arc<Mutex<Kept>>,
}

struct Kept {
    /// Each with the number of the last request for it.
    slots: HashMap<Key, (Arc<Slot>, u64)>,
    requests: u64,
    capacity: usize,
}

/// Locked while it is filled, so that threads wait for one search and for no other binary's.
type Slot = Mutex<Option<Arc<Binary>>>;

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Build { id: BuildId, is_vdso: bool },
    File { version: Version, id: Option<BuildId>, role: Role },
}

/// One state of the file at a path.
#[derive(PartialEq, Eq, Hash)]
struct Version {
    path: PathBuf,
    identity: Option<Identity>,
    size: u64,
    times: [Option<SystemTime>; 2],
}

/// What else decides how a file is placed.
#[derive(PartialEq, Eq, Hash)]
enum Role {
    User,
    Vdso,
    Module,
    Kernel { anchor: Option<(String, u64)> },
}

impl Default for Symbolizer {
    fn default() -> Self {
        Self::new()
    }
}

impl Symbolizer {
    /// A symbolizer that searches this host.
    pub fn new() -> Self {
        Self::with_finder(Finder::new())
    }

    /// A symbolizer that asks a configured [`Finder`], or your own [`Find`].
    pub fn with_finder(finder: impl Find + 'static) -> Self {
        let kept = Kept { slots: HashMap::new(), requests: 0, capacity: DEFAULT_CAPACITY };
        Self { finder: Arc::new(finder), kept: Arc::new(Mutex::new(kept)) }
    }

    /// Sets how many binaries are kept, which is 1,024 by default. The longest unused go first.
    #[must_use]
    pub fn capacity(self, binaries: usize) -> Self {
        lock(&self.kept).capacity = binaries;
        self
    }

    /// The binary that a request describes. Hold on to it for all its addresses.
    ///
    /// # Errors
    ///
    /// Those of the finder.
    pub fn binary(&self, request: &Request<'_>) -> Result<Arc<Binary>, Error> {
        let find = || self.finder.find(request).map(Binary::with_kept_frames);
        if let Some(key) = Key::of_request(request) {
            let is_right = |binary: &Binary| {
                let ids = binary.build_id().zip(request.expected_build_id());
                ids.is_none_or(|(found, needed)| needed.matches(&found))
            };
            return self.kept_or(key, find, is_right);
        }
        let binary = find()?;
        match Key::of_found(request, &binary) {
            Some(key) => self.kept_or(key, || Ok(binary), |_| true),
            None => Ok(Arc::new(binary)),
        }
    }

    /// Has the finder [read again](Find::refresh) what may have changed on this host.
    ///
    /// A `Recording` calls this when it is given the symbolizer.
    pub fn refresh(&self) {
        self.finder.refresh();
    }

    /// Lets go of all binaries, as you may want to once debug files have been installed.
    pub fn clear(&self) {
        lock(&self.kept).slots.clear();
    }

    fn kept_or(
        &self,
        key: Key,
        find: impl FnOnce() -> Result<Binary, Error>,
        is_right: impl Fn(&Binary) -> bool,
    ) -> Result<Arc<Binary>, Error> {
        let slot = lock(&self.kept).slot(key);
        let mut kept = lock(&slot);
        let binary = match kept.take().filter(|binary| binary.changed_file().is_none()) {
            Some(binary) => binary,
            None => Arc::new(find()?),
        };
        *kept = is_right(&binary).then(|| binary.clone());
        drop(kept);
        drop(slot);
        lock(&self.kept).trim();
        Ok(binary)
    }
}

impl fmt::Debug for Symbolizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Symbolizer").finish_non_exhaustive()
    }
}

impl Kept {
    fn slot(&mut self, key: Key) -> Arc<Slot> {
        // Searches that fail leave empty slots, which must neither pile up nor push others out.
        if self.slots.len() > self.capacity.saturating_mul(2) {
            self.drop_empty();
        }
        self.requests += 1;
        let (slot, used) = self.slots.entry(key).or_default();
        *used = self.requests;
        slot.clone()
    }

    fn drop_empty(&mut self) {
        self.slots.retain(|_, (slot, _)| Arc::get_mut(slot).is_none_or(|it| lock(it).is_some()));
    }

    fn trim(&mut self) {
        if self.slots.len() > self.capacity {
            self.drop_empty();
        }
        while self.slots.len() > self.capacity {
            let oldest = self.slots.values().map(|&(_, used)| used).min();
            self.slots.retain(|_, (_, used)| Some(*used) != oldest);
        }
    }
}

impl Key {
    fn of_request(request: &Request<'_>) -> Option<Self> {
        // An id beside an inode was read later from the path, and may be another file's.
        let is_listed = request.recorded_provenance().is_some_and(|it| it.inode.is_some());
        let id = request.expected_build_id().filter(|_| !is_listed)?;
        match request.target() {
            Target::User(_) => Some(Self::Build { id, is_vdso: false }),
            Target::Vdso(_) => Some(Self::Build { id, is_vdso: true }),
            _ => None,
        }
    }

    fn of_found(request: &Request<'_>, binary: &Binary) -> Option<Self> {
        let anchor = request.expected_kernel().known_anchor();
        let role = match request.target() {
            _ if !binary.is_only_elf() => return None,
            Target::User(_) => Role::User,
            Target::Vdso(_) => Role::Vdso,
            Target::Module(_) => Role::Module,
            Target::Kernel => Role::Kernel { anchor: anchor.map(|(name, at)| (name.into(), at)) },
            Target::Jit(_) | Target::JitDump(_) => return None,
        };
        Some(Self::File { version: Version::of(binary.path()?)?, id: binary.build_id(), role })
    }
}

impl Version {
    fn of(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok()?;
        // A build may set the time of modification back, but not that of a new file's birth.
        let times = [metadata.modified().ok(), metadata.created().ok()];
        Some(Self {
            path: path.into(),
            identity: Identity::of(&metadata),
            size: metadata.len(),
            times,
        })
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
