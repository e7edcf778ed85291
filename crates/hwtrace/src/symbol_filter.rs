//! Tests whether an instruction lies in one of some functions, millions of times.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Address, Recording};

const SLOT_BITS: u32 = 16;
const KNOWN: u64 = 2;

/// Some functions' names, and the latest answers, which all threads share.
pub(crate) struct SymbolFilter {
    names: Vec<String>,
    /// The part of an address's hash that did not choose the slot, [`KNOWN`], and the answer.
    slots: Box<[AtomicU64]>,
}

impl SymbolFilter {
    /// `None` if there are no names.
    pub(crate) fn new(names: &[String]) -> Option<Self> {
        (!names.is_empty()).then(|| Self {
            names: names.to_vec(),
            slots: (0..1 << SLOT_BITS).map(|_| AtomicU64::new(0)).collect(),
        })
    }

    pub(crate) fn has(&self, ip: Option<Address>, recording: &Recording<'_>) -> bool {
        let Some(ip) = ip else { return false };
        // Within one address space, no two addresses have the same hash.
        let [value, space] = ip.to_bits();
        let mixed = value ^ space.wrapping_mul(0xd6e8_feb8_6659_fd93);
        let hash = mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let slot = &self.slots[(hash >> (u64::BITS - SLOT_BITS)) as usize];
        let (tag, stored) = (hash << SLOT_BITS | KNOWN, slot.load(Ordering::Relaxed));
        if stored & !1 == tag {
            return stored & 1 == 1;
        }
        let symbol = recording.symbol(ip);
        let has = symbol.is_some_and(|it| self.names.iter().any(|name| it.is_named(name)));
        slot.store(tag | u64::from(has), Ordering::Relaxed);
        has
    }
}

impl fmt::Debug for SymbolFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.names.fmt(f)
    }
}
