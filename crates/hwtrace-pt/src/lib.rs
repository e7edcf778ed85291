//! Decode Intel PT packets, time and control flow.
