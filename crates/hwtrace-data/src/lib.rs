//! Reads and writes the `perf.data` files of perf, simpleperf and hiperf.
//!
//! [`PerfData`] opens the file, pipe, directory and zstd forms, from either byte order, also where
//! a file is wrapped in gzip, xz or zstd. It lends out their records without copying, reads as much
//! of a damaged file as it can, and lists the rest as [`Warning`]s.
//! It opens OpenCSD's snapshot directories too. It finds hardware trace, but does not know what the bytes mean.
//! [`Pipe`] reads the pipe form as it arrives. [`Writer`] makes files that perf reads.
//!
//! The default feature `unpack` reads compressed data and whole pipes, and `etm` reads snapshots.
//!
//! ```
//! use hwtrace_abi::{Attr, Body, Comm, Pid, Record, Tid};
//! use hwtrace_data::{Event, Header, PerfData, Writer};
//!
//! let header = Header::new(vec![Event::new(Attr::default())]);
//! let mut writer = Writer::pipe(Vec::new(), header)?;
//! let comm = Body::Comm(Comm { pid: Pid(7), tid: Tid(7), name: b"server" });
//! writer.record(0, &Record::new(comm))?;
//! let bytes = writer.finish()?;
//!
//! let data = PerfData::from_bytes(&bytes)?;
//! let entry = data.entries().find(|entry| entry.raw().kind().is_kernel()).unwrap();
//! assert_eq!(data.parse(entry.raw())?.body, comm);
//! assert!(data.warnings().is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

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
