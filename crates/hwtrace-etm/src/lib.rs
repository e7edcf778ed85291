//! Splits CoreSight frames into one stream for each trace id.
//!
//! A sink such as an ETR or an ETF takes the trace of many CPUs at once. Its formatter packs their
//! bytes into frames of 16, and marks each change of source. A [`Deformatter`] undoes that. A TRBE
//! holds the bytes of one CPU, and needs none.
//!
//! ```
//! use hwtrace_etm::{Deformatter, Item};
//!
//! // Three bytes from id 0x10, one from 0x12, and filler.
//! let frame = [0x21, 0xaa, 0xba, 0xcc, 0x25, 0xdd, 0x01, 0, 0, 0, 0, 0, 0, 0, 0, 0b10];
//! let mut runs = Vec::new();
//! Deformatter::new().feed(&frame, |item| {
//!     if let Item::Trace(id, bytes) = item {
//!         runs.push((id.get(), bytes.to_vec()));
//!     }
//! });
//! assert_eq!(runs, [(0x10, vec![0xaa, 0xbb, 0xcc]), (0x12, vec![0xdd])]);
//! ```
//!
//! The streams are ETM, ETE, PTM or STM packets, which this crate does not decode. Nothing here
//! allocates or does I/O.

#![no_std]
#![forbid(unsafe_code)]

mod deformatter;
mod id;

pub use deformatter::{Deformatter, FRAME_BYTES, Item};
pub use id::TraceId;
