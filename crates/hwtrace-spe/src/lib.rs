#![doc = include_str!("../README.md")]
//!
//! # Overview
//!
//! An SPE unit picks one operation in every few thousand, follows it through the pipeline, and
//! writes what it saw as a run of [`Packet`]s, which together make one [`Record`].
//!
//! | to | use |
//! |---|---|
//! | read the records of a whole buffer | [`Records`] |
//! | read a live buffer as it fills, or many small buffers | [`Decoder`] |
//! | see every packet, as `perf report -D` does | [`Packets`] |
//! | make trace for a test or a simulator | [`Record::encode`], [`Packet::encode`] |
//!
//! The format is that of the Arm Architecture Reference Manual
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
