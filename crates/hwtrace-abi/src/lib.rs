//! Linux perf_event attributes, records and samples as bytes, in either byte order.
//!
//! The kernel describes an event with an [`Attr`], and writes records whose layout depends on it.
//! [`RawRecord`] finds a record's bounds, and [`Record`] reads its fields without copying.
//! Whatever parses also encodes. This crate makes no system calls and opens no files.
//!
//! ```
//! use hwtrace_abi::{Attr, Body, Comm, Endian, Pid, RawRecord, Record, Tid};
//!
//! let attr = Attr::default();
//! let comm = Comm { pid: Pid(7), tid: Tid(8), name: b"worker" };
//! let mut bytes = Vec::new();
//! Record::new(Body::Comm(comm)).encode(&attr, Endian::Big, &mut bytes)?;
//!
//! let raw = RawRecord::parse(&bytes, Endian::Big)?;
//! assert_eq!(Record::parse(&raw, &attr)?.body, Body::Comm(comm));
//! # Ok::<(), hwtrace_abi::Error>(())
//! ```
//!
//! Layouts and the names of constants are those of the kernel's `include/uapi/linux/perf_event.h`.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod attr;
mod bitfields;
mod body;
mod branch;
mod bytes;
mod constants;
mod counts;
mod error;
mod flags;
mod ids;
mod mmap;
mod origin;
mod raw;
mod record;
mod sample;

pub use attr::Attr;
pub use body::{
    Aux, AuxHardwareId, BpfEvent, Cgroup, Comm, DeferredCallchain, ItraceStart, Ksymbol, Lost,
    LostSamples, Namespaces, Read, SwitchCpuWide, Task, TextPoke, Throttle,
};
pub use branch::{Branch, BranchStack};
pub use bytes::{Encoder, Reader, Words};
pub use constants::{CpuMode, PmuType, RecordType, RegisterAbi};
pub use counts::{Count, Counts};
pub use error::Error;
pub use flags::{AttrFlags, AuxFlags, BranchSampleType, Misc, ReadFormat, SampleType};
pub use hwtrace_regs::Endian;
pub use ids::{Cpu, EventId, Pid, Tid};
pub use mmap::{FileIdentity, Mmap, MmapDetails};
pub use origin::Origin;
pub use raw::RawRecord;
pub use record::{Body, Record};
pub use sample::{Registers, Sample, UserStack};
