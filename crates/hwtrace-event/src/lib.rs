//! Open Linux perf events, and read their counters, clock, records and hardware trace.
//!
//! This samples its own thread, on any kernel that lets it open events:
//!
//! ```no_run
//! use hwtrace_event::abi::{Body, Record, SampleType};
//! use hwtrace_event::{AttrBuilder, Event, Target};
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let attr = AttrBuilder::cpu_clock().user_only().frequency(1000).sample(SampleType::IP);
//!     let event = Event::open(&attr.build(), Target::ThisThread)?;
//!     let mut ring = event.map_data(64 << 10)?;
//!
//!     let sum: u64 = (0..20_000_000).map(std::hint::black_box).sum();
//!     println!("{sum} took {} ns", event.read()?.value());
//!
//!     for raw in ring.read()?.records() {
//!         if let Body::Sample(sample) = Record::parse(&raw, event.attr())?.body {
//!             println!("{:x?}", sample.ip);
//!         }
//!     }
//!     Ok(())
//! }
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
mod files;
mod limits;
mod mapping;
mod mmap_page;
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
mod target;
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
pub use event::Event;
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
pub use target::Target;
pub use term::Term;
pub use thread_counter::ThreadCounter;
