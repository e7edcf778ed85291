//! Open Linux perf events, and read their counters, clock, records and hardware trace.
//!
//! ```
//! use hwtrace_event::abi::{Body, Record, SampleType};
//! use hwtrace_event::{AttrBuilder, Event, Target};
//! # use hwtrace_testkit::live::{Need, or_skip};
//!
//! let attr = AttrBuilder::cpu_clock().user_only().frequency(1000).sample(SampleType::IP).build();
//! # if or_skip(Need::Events, Event::open(&attr, Target::ThisThread)).is_none() { return Ok(()); }
//! let event = Event::open(&attr, Target::ThisThread)?;
//! let mut ring = event.map_data(64 << 10)?;
//!
//! let work: u64 = (0..5_000_000).map(std::hint::black_box).sum();
//!
//! for raw in ring.read()?.records() {
//!     if let Body::Sample(sample) = Record::parse(&raw, event.attr())?.body {
//!         println!("{sample:x?}");
//!     }
//! }
//! # assert!(event.read()?.value() > 0);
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
//! Attrs and records are those of [`abi`]. The crate knows no trace format, and is empty on systems
//! other than Linux.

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

pub use hwtrace_abi::{self as abi, Cpu, Tid};
pub use hwtrace_time::{Conversion, Counter, Time};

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
