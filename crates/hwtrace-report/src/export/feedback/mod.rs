//! One binary's profile, for the optimisers BOLT and AutoFDO.

pub(super) mod autofdo;
pub(super) mod bolt;
mod profile;
