#![doc = include_str!("../README.md")]
//!
//! # Overview
//!
//! [`PerfData`] opens a recording in any form, or one of OpenCSD's snapshot directories. What it cannot
//! read of a damaged one, it lists as [`Warning`]s.
//! [`Pipe`] reads the pipe form as it arrives. [`Writer`] makes files that perf reads.
//!
//! The default feature `unpack` reads compressed data and whole pipes, and `etm` reads snapshots.

#![cfg_attr(not(all(feature = "etm", feature = "unpack")), allow(dead_code))]

mod auxtrace;
mod bare;
mod build_id;
mod compress;
mod coresight;
mod embedded;
mod encoding;
mod entries;
mod error;
mod event_desc;
mod events;
mod fault;
mod feature;
mod file;
mod framing;
mod index;
mod layout;
mod limits;
mod load;
mod memory_topology;
mod metadata;
mod open;
mod origin;
mod packed;
mod pipe;
mod pt;
mod scan;
mod shared;
mod snapshot;
mod spe;
mod storage;
mod time_conv;
mod tracing;
#[cfg_attr(not(feature = "unpack"), path = "unpack/off.rs")]
mod unpack;
mod unwrap;
mod warning;
mod wrapper;
mod writer;

pub use auxtrace::{AuxChunk, AuxInfo, AuxKind};
pub use bare::BareTrace;
pub use build_id::BuildIdEntry;
pub use coresight::{
    CoreSightInfo, CoreSightTrace, Stretch, TraceSource, Tracer, TracerKind, TracerStream,
};
pub use embedded::{EmbeddedSymbol, EmbeddedSymbols};
pub use entries::{Entries, Entry, Position};
pub use error::{Error, ErrorKind};
pub use events::{Descriptor, Event};
pub use feature::Feature;
pub use file::{Form, PerfData};
pub use hwtrace_file::Change;
pub use memory_topology::MemoryTopology;
pub use metadata::{Group, Metadata, NumaNode, WallClock};
pub use pipe::Pipe;
pub use pt::{PtInfo, PtSwitches};
pub use shared::SharedRecord;
pub use snapshot::MemoryDump;
pub use spe::{SpeCpu, SpeInfo};
pub use tracing::{Field, FieldArray, FieldValue, Tracepoint, TracingData};
pub use warning::Warning;
pub use wrapper::Wrapper;
pub use writer::{Header, Writer};
