//! Frames, packets and control flow, through the crate's public interface.

#[cfg(feature = "flow")]
mod executions;
mod frames;
#[cfg(feature = "flow")]
mod instructions;
#[cfg(feature = "flow")]
mod losses;
#[cfg(feature = "flow")]
mod opencsd;
mod packets;
#[cfg(feature = "flow")]
mod rules;
#[cfg(feature = "flow")]
mod support;
