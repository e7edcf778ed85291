//! Records a command, a process or a whole machine to a `perf.data`, with no perf installed.
//!
//! ```no_run
//! use std::{io::Cursor, process::Command};
//! use hwtrace_record::Recorder;
//!
//! let ready = Recorder::new().events("arm_spe/min_latency=40/u").command(Command::new("./app")).open()?;
//! let session = ready.start_file(Cursor::new(Vec::new()))?;
//! let (recording, summary) = session.run()?;
//! println!("{summary}, in {} bytes", recording.into_inner().len());
//! # Ok::<(), hwtrace_record::Error>(())
//! ```
//!
//! A [`Recorder`] says what to record. Opening it gives a [`Ready`], by which time the kernel has
//! accepted everything. Starting that gives a [`Session`], which copies the kernel's rings to any
//! `Write`. The crate decodes nothing, and is empty on systems other than Linux.

#![cfg(target_os = "linux")]

mod build_ids;
mod channel;
mod child;
mod cs_etm;
mod error;
mod existing;
mod machine;
mod output;
mod plan;
mod probe;
mod procfs;
mod ready;
mod recorder;
mod session;
mod stacks;
mod trace;

pub use error::{Error, Note};
pub use hwtrace_abi::{Cpu, Pid, Tid};
pub use hwtrace_coresight as coresight;
pub use hwtrace_event::{self as event, CpuList};
pub use hwtrace_regs as regs;
pub use output::OutputFile;
pub use probe::{Finding, Status, probe};
pub use ready::Ready;
pub use recorder::{Rate, Recorder};
pub use session::{Session, Summary};
pub use stacks::{CallGraph, kernel_arch};
