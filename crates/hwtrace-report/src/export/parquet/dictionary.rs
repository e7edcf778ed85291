//! The dictionaries that all threads share. They only grow, so a code holds for every later page.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use rustc_hash::FxHashMap;

use crate::keys::Key;

/// About what a value takes besides its own bytes.
const ENTRY_BYTES: usize = 64;

pub(super) struct Dictionaries {
    by_key: [RwLock<Dictionary>; Key::ALL.len()],
    bytes: AtomicUsize,
}

#[derive(Default)]
pub(super) struct Dictionary {
    codes: FxHashMap<Box<[u8]>, u32>,
    /// The values in the order of their codes, as a dictionary page has them.
    pub(super) plain: Vec<u8>,
}

impl Dictionaries {
    pub(super) fn new() -> Self {
        Self { by_key: std::array::from_fn(|_| RwLock::default()), bytes: 0.into() }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    pub(super) fn of(&self, key: Key) -> RwLockReadGuard<'_, Dictionary> {
        self.by_key[key as usize].read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The code of a value in the plain encoding. This takes a lock, so callers keep the answer.
    pub(super) fn code(&self, key: Key, value: &[u8]) -> u32 {
        if let Some(&code) = self.of(key).codes.get(value) {
            return code;
        }
        let mut own = self.by_key[key as usize].write().unwrap_or_else(PoisonError::into_inner);
        let (next, Dictionary { codes, plain }) = (own.len() as u32, &mut *own);
        *codes.entry(value.into()).or_insert_with(|| {
            self.bytes.fetch_add(ENTRY_BYTES + 2 * value.len(), Relaxed);
            plain.extend_from_slice(value);
            next
        })
    }
}

impl Dictionary {
    pub(super) fn len(&self) -> usize {
        self.codes.len()
    }

    /// The least and the greatest of the numbers with these codes.
    pub(super) fn range(&self, codes: &[u32]) -> Option<(u64, u64)> {
        let numbers = self.plain.as_chunks().0;
        let numbers = codes.iter().map(|&code| u64::from_le_bytes(numbers[code as usize]));
        numbers.map(|it| (it, it)).reduce(|(min, max), (it, _)| (min.min(it), max.max(it)))
    }
}
