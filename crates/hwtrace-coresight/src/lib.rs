//! Finds the CoreSight devices in sysfs, and sends an event's trace to the sink of your choice.
//!
//! ```no_run
//! use hwtrace_coresight::Topology;
//! use hwtrace_coresight::event::{Spec, Sysfs, Target};
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let sysfs = Sysfs::new();
//!     let topology = Topology::discover(&sysfs)?;
//!     let mut attr = Spec::parse_list("cs_etm//u", &sysfs)?[0].attr().clone();
//!     let selection = topology.select("tmc_etr0", &[Target::ThisThread], &mut attr)?;
//!     println!("CPUs {} will trace to {}", selection.cpus(), selection.sink());
//!     Ok(())
//! }
//! ```
//!
//! Then open events with that attr, and [attach](Selection::attach) each before mapping its rings.
//!
//! Kernels have had three ways to choose a sink, and a newer one ignores an older way in silence.
//! A [`Selection`] takes the [`Route`] that this kernel obeys. The kernel's only word for a bad
//! choice is ENOMEM, so the choice is checked first, and an [`Error`] names the cause.
//!
//! The crate never looks at trace, and is empty on systems other than Linux.

#![cfg(target_os = "linux")]

mod checks;
mod device;
mod error;
mod ioctl;
mod selection;
mod topology;

pub use device::{Device, Role, SinkId};
pub use error::{Error, ErrorKind};
pub use hwtrace_abi::Cpu;
pub use hwtrace_event as event;
pub use ioctl::set_driver_config;
pub use selection::{Route, Selection};
pub use topology::Topology;
