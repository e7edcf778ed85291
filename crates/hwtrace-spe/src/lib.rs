//! Decodes and encodes the trace of Arm's Statistical Profiling Extension (SPE).
//!
//! An SPE unit picks one operation in every few thousand, follows it through the pipeline, and
//! writes what it saw as a run of [`Packet`]s, which together make one [`Record`].
//!
//! ```
//! use hwtrace_spe::{Events, Midr, OperationKind, Records, Source};
//!
//! let trace = [
//!     0xb0, 0x40, 0x10, 0x40, 0, 0, 0, 0, 0x80, // PC
//!     0x49, 0x00, // a load
//!     0x52, 0x1e, 0x03, // events
//!     0x98, 0x2c, 0x01, // total latency
//!     0x43, 0x0e, // data source
//!     0x01, // end
//! ];
//! let record = Records::new(&trace).next().unwrap()?;
//! assert_eq!(record.pc().unwrap().address(), 0x40_1040);
//! assert_eq!(record.operation().unwrap().kind(), OperationKind::Load);
//! assert!(record.events().unwrap().contains(Events::LLC_MISS));
//! assert_eq!(record.total_latency(), Some(300));
//! assert_eq!(record.data_source().unwrap().decode(Midr::NEOVERSE_N1), Some(Source::Dram));
//! assert_eq!(record.counter(), None);
//! # Ok::<(), hwtrace_spe::Error>(())
//! ```
//!
//! | to | use |
//! |---|---|
//! | read the records of a whole buffer | [`Records`] |
//! | read a live buffer as it fills, or many small buffers | [`Decoder`] |
//! | see every packet, as `perf report -D` does | [`Packets`] |
//! | make trace for a test or a simulator | [`Record::encode`], [`Packet::encode`] |
//!
//! Nothing here allocates or does I/O. The format is that of the Arm Architecture Reference Manual
//! for A-profile (the Arm ARM), chapter "Statistical Profiling Extension Sample Record Specification".

#![no_std]
#![forbid(unsafe_code)]

mod address;
mod assembler;
mod decoder;
mod dump;
mod encode;
mod error;
mod events;
mod layout;
mod layout_cache;
mod midr;
mod operation;
mod packet;
mod packets;
mod record;
mod source;

pub use address::{CodeAddress, DataAddress, PhysicalAddress};
pub use decoder::{Decoder, Records};
pub use error::{Error, ErrorKind};
pub use events::Events;
pub use layout_cache::{Layouts, RecordView};
pub use midr::Midr;
pub use operation::{Detail, Operation, OperationKind, ParseOperationKindError};
pub use packet::Packet;
pub use packets::{Packets, Span};
pub use record::Record;
pub use source::{DataSource, Source};
