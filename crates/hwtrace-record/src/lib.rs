//! Records a command, a process or a whole machine to a `perf.data`, with no perf installed.
//!
//! ```
//! use std::{io::Cursor, process::Command};
//! use hwtrace_record::Recorder;
//! # if !hwtrace_testkit::live::is_promised(hwtrace_testkit::live::Need::Events)
//! #     && Recorder::new().events("cpu-clock:u").command(Command::new("true")).open().is_err()
//! # {
//! #     return Ok(());
//! # }
//!
//! // Or hardware trace, such as "arm_spe/min_latency=40/u".
//! let ready = Recorder::new().events("cpu-clock:u").command(Command::new("uname")).open()?;
//! let session = ready.start_file(Cursor::new(Vec::new()))?;
//! let (memory, summary) = session.run()?;
//! println!("{summary}, in {} bytes", memory.get_ref().len());
//! # assert!(memory.get_ref().starts_with(b"PERFILE2") || cfg!(target_endian = "big"));
//! assert!(summary.status.is_some_and(|status| status.success()));
//! # Ok::<(), hwtrace_record::Error>(())
//! ```
//!
//! A [`Recorder`] says what to record. Opening it gives a [`Ready`], by which time the kernel has
//! accepted everything. Starting that gives a [`Session`], which copies the kernel's rings to any
//! `Write`. The crate decodes nothing: `hwtrace::Recording::from_bytes` reads what it wrote. It is
//! empty on systems other than Linux.
//!
//! | to | use |
//! |---|---|
//! | have records and trace as they come | [`Ready::start_callback`] |
//! | keep only the trace that led up to a call, or to a slow one | [`Trigger`] |
//! | trace only some functions | [`Recorder::address_filter`] |
//! | trace parts of your own code | [`Regions`] |

#![cfg(target_os = "linux")]

mod aliases;
mod branches;
mod build_ids;
mod callback;
mod carried;
mod channel;
mod child;
mod clock;
mod cs_etm;
mod error;
mod existing;
mod filter;
mod flight;
mod function;
mod hotplug;
mod keep;
mod machine;
mod mapped_file;
mod output;
mod pace;
mod plan;
mod preamble;
mod probe;
mod procfs;
mod ready;
mod recorder;
mod region;
mod rotation;
mod scope;
mod session;
mod stacks;
mod trace;
mod tracepoints;
mod trigger;
mod windows;

pub use branches::BranchFilter;
pub use callback::Callback;
pub use clock::Clock;
pub use error::{Error, Note};
pub use hwtrace_abi::{Cpu, Pid, Tid};
pub use hwtrace_coresight as coresight;
pub use hwtrace_event::{self as event, CpuList};
pub use hwtrace_regs as regs;
pub use hwtrace_symbols::BuildIdCache;
pub use output::OutputFile;
pub use probe::{Finding, Status, probe};
pub use ready::Ready;
pub use recorder::{Rate, Recorder};
pub use region::Regions;
pub use rotation::{Rotation, SwitchAt};
pub use session::{Session, Summary};
pub use stacks::{CallGraph, kernel_arch};
pub use trigger::{Firing, Trigger};
