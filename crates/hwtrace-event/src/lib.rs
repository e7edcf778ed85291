//! Open Linux perf events, and read their counters, clock, records and hardware trace.
//!
//! ```no_run
//! use hwtrace_abi::{Body, Record, SampleType};
//! use hwtrace_event::{AttrBuilder, Event, Target};
//!
//! let attr = AttrBuilder::cpu_clock().user_only().frequency(1000).sample(SampleType::IP).build();
//! let event = Event::open(&attr, Target::ThisThread)?;
//! let mut ring = event.map_data(64 << 10)?;
//!
//! // ... some work ...
//!
//! for raw in ring.read()?.records() {
//!     if let Body::Sample(sample) = Record::parse(&raw, event.attr())?.body {
//!         println!("{sample:x?}");
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | to | use |
//! |---|---|
//! | find CPUs and PMUs | [`Sysfs`], [`Pmu`] |
//! | describe an event | [`Spec`] for perf's syntax, or [`AttrBuilder`] |
//! | open, switch and count | [`Event`], [`ThreadCounter`] |
//! | relate the CPU's counter to perf time | [`Page`], [`raw_counter`] |
//! | read records | [`DataRing`], [`poll`] |
//! | read hardware trace, as bytes | [`AuxRing`], [`SnapshotRing`] |
//! | learn what the kernel will refuse, and why | [`Limits`], [`Error`] |
//!
//! The crate knows no trace format. It is empty on systems other than Linux.

#![cfg(target_os = "linux")]

mod arch;
mod aux_ring;
mod builder;
mod compat;
mod cpus;
mod data_ring;
mod error;
mod event;
mod explain;
mod header;
mod limits;
mod mapping;
mod names;
mod page;
mod pmu;
mod poll;
mod reading;
mod snapshot;
mod spec;
mod syntax;
mod sys;
mod sysfs;
mod term;
#[cfg(test)]
mod tests;
mod thread_counter;

pub use arch::raw_counter;
pub use aux_ring::{AuxBytes, AuxRing};
pub use builder::AttrBuilder;
pub use cpus::CpuList;
pub use data_ring::{Batch, DataRing};
pub use error::{Error, ErrorKind};
pub use event::{Event, Target};
pub use limits::{Access, Limit, Limits, raise_open_file_limit};
pub use mapping::{page_size, ring_size};
pub use page::Page;
pub use pmu::Pmu;
pub use poll::{Readiness, poll};
pub use reading::Reading;
pub use snapshot::{Snapshot, SnapshotRing};
pub use spec::Spec;
pub use sys::current_thread;
pub use sysfs::Sysfs;
pub use term::Term;
pub use thread_counter::ThreadCounter;
