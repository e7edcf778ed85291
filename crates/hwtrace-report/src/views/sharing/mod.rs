//! Cache lines that cores pass to and fro. One pass ranks them, and another sees who uses them.

pub(super) mod lines;
mod peer_loads;
pub(super) mod view;
