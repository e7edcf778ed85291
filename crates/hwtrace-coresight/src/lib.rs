//! Finds the CoreSight devices in sysfs, and sends an event's trace to the sink of your choice.
//!
//! ```no_run
//! use hwtrace_coresight::Topology;
//! use hwtrace_event::{Event, Spec, Sysfs, Target};
//!
//! let sysfs = Sysfs::new();
//! let mut attr = Spec::parse_list("cs_etm//u", &sysfs)?[0].attr().clone();
//! let target = Target::ThisThread;
//!
//! let mut selection = Topology::discover(&sysfs)?.select("20070000.etr", &[target], &mut attr)?;
//! let event = Event::open(&attr, target)?;
//! let route = selection.attach(&event)?;
//! let rings = (event.map_data(64 << 10)?, event.map_aux(1 << 20)?);
//! println!("tracing to {}, chosen by {route}", selection.sink().name());
//! selection.finish()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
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
pub use ioctl::set_driver_config;
pub use selection::{Route, Selection};
pub use topology::Topology;
