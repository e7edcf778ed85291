//! Records a command, a process or a whole machine to a `perf.data`, with no perf installed.
//!
//! ```no_run
//! use std::{fs::File, io::BufWriter, process::Command};
//!
//! use hwtrace_record::Recorder;
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     // Or hardware trace, such as "arm_spe/min_latency=40/u".
//!     let ready = Recorder::new().events("cpu-clock:u").command(Command::new("uname")).open()?;
//!     let session = ready.start_file(BufWriter::new(File::create("perf.data")?))?;
//!     let (_, summary) = session.run()?;
//!     println!("recorded {summary}");
//!     Ok(())
//! }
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
mod carry_over;
mod channel;
mod child;
mod clock;
mod cs_etm;
mod error;
mod filter;
mod function;
mod hotplug;
mod keep;
mod machine;
mod mapped_file;
mod options;
mod output;
mod plan;
mod preamble;
mod probe;
mod procfs;
mod ready;
mod recorder;
mod region;
mod rotation;
mod round_timer;
mod scope;
mod session;
mod snapshots;
mod stacks;
mod summary;
mod synthesize;
mod trace;
mod tracepoints;
mod trigger;
mod watch;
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
pub use options::Rate;
pub use output::OutputFile;
pub use probe::{Finding, Status, probe};
pub use ready::Ready;
pub use recorder::Recorder;
pub use region::Regions;
pub use rotation::{Rotation, SwitchAt};
pub use session::Session;
pub use stacks::{CallGraph, kernel_arch};
pub use summary::Summary;
pub use trigger::{Firing, Trigger};
