#![doc = include_str!("../README.md")]
//!
//! # Overview
//!
//! The kernel describes an event with an [`Attr`], and writes records whose layout depends on it.
//! [`RawRecord`] finds a record's bounds, and [`Record`] reads its fields without copying.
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
