//! The number by which rows are merged: a time, or its stand-in where there is none.

/// Keys are held to this, which leaves a merge room for its own.
pub(crate) const LAST_KEY: u64 = u64::MAX - 2;
