//! Unwind sampled registers and stack bytes on any architecture.
