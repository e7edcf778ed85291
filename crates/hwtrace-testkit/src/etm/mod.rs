//! ETMv4 and ETE: made-up programs, a tracer that follows them, and whole machines.
//!
//! A large input that does not repeat, for this decoder and for another:
//!
//! ```
//! use hwtrace_testkit::etm::{Options, Program};
//!
//! let program = Program::with_functions(1, 2000);
//! let run = program.run_with(Options { lists_branches: false, ..Options::default() }, 1, 100_000);
//! let (frames, (address, code), recording) = (run.frames(), run.code(), run.recorded());
//! # assert!(frames.len() > 10_000 && address > 0 && recording.bytes().len() > code.len() / 100);
//! ```

mod assembler;
mod hardware;
mod options;
mod output;
mod run;
mod simulation;
mod tracer;

pub use crate::story::Scope;
pub use assembler::{Isa, Program};
pub use hardware::{BARRIER, Hardware, RAW, Sink, frames};
pub use options::{Options, ThreadId};
pub use run::Run;
pub use simulation::{Outcome, Simulation, demo};
pub use tracer::{Branch, TIMESTAMP_PERIOD};
