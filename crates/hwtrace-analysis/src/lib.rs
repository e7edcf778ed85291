//! Adds up what [`hwtrace`] decodes into typed answers, on all cores.
//!
//! This prints the ten functions that waited longest in a recording of Arm SPE, or of
//! `perf mem record`:
//!
//! ```no_run
//! use hwtrace::Recording;
//! use hwtrace_analysis::{Profiler, Weight};
//!
//! fn main() -> Result<(), hwtrace::Error> {
//!     let recording = Recording::open("perf.data")?;
//!     let profiler = Profiler::new(&recording.query()).weight(Weight::Latency).top(10);
//!     for entry in profiler.functions() {
//!         let name = entry.key().symbol().unwrap_or("[unknown]");
//!         let misses = entry.totals().l1_misses().map(|rate| rate.fraction());
//!         println!("{:5.1}%  {name}  L1 misses: {misses:.2?}", 100.0 * entry.share());
//!     }
//!     recording.check()
//! }
//! ```
//!
//! | to learn | use |
//! |---|---|
//! | which functions, lines, threads, variables or pages weigh most | [`Profiler`] |
//! | which cache lines cores fight over | [`Profiler::sharing`] |
//! | which members of types loads and stores touch | [`Profiler::fields`], [`FieldFinder`] |
//! | what each instruction of a function costs | [`Annotation`] |
//! | the top of every view of SPE, in one pass | [`Overview`] |
//! | what changed between two recordings | [`Diff`] |
//! | who called what, and how long each call took | [`calls`] |
//! | the periods and latencies of each sampled stack, to the instruction | [`StackCounts`] |
//! | the counts that an optimiser needs | [`pgo`] |
//!
//! Each takes a [`Query`](hwtrace::Query), which chooses the rows and the threads. No answer depends
//! on the number of threads. A sample counts as often as its period says, different events are never
//! added up, and what was lost is in a [`GapTally`] beside the answer.
//!
//! Answers hold names and numbers, and borrow the recording. To write them as tables or in another
//! tool's format, use `hwtrace-report`.

pub mod calls;
pub mod pgo;

mod annotation;
mod cache;
mod cost;
mod count;
mod data_source;
mod diff;
mod events;
mod fields;
mod function;
mod gaps;
mod instruction;
mod overview;
mod places;
mod profile;
mod sharing;
mod site;
mod spill;
mod stack_counts;
mod task;
mod weight;

pub use annotation::{Annotation, ListedInstruction, Listing};
pub use cost::Cost;
pub use diff::{Change, Comparable, Diff, Side};
pub use events::Event;
pub use fields::{Field, FieldFinder};
pub use function::Function;
pub use gaps::GapTally;
pub use instruction::{Instruction, InstructionSet};
pub use overview::{Overview, SpeCounts};
pub use profile::{
    Edge, Entry, Latencies, NamedThread, Page, Percentiles, Predictions, Profile, Profiler, Rate,
    SourceLine, Totals, Variable,
};
pub use sharing::{AccessCounts, CacheLine, LineUser, Sharing, Verdict};
pub use site::Site;
pub use stack_counts::{StackCount, StackCounts, StackTotals};
pub use weight::Weight;
