//! Turns a `perf.data` into timed, thread-attributed, symbolised rows.
//!
//! ```no_run
//! use hwtrace::{Recording, Row};
//!
//! fn main() -> Result<(), hwtrace::Error> {
//!     let recording = Recording::open("perf.data")?;
//!     for row in recording.rows() {
//!         match row {
//!             Row::Gap(gap) => eprintln!("{gap}"),
//!             _ => println!("{:?} {:?} {:?}", row.time(), row.thread(), recording.symbol(row.ip())),
//!         }
//!     }
//!     for warning in recording.warnings() {
//!         eprintln!("{warning}");
//!     }
//!     recording.check()
//! }
//! ```
//!
//! Opening a [`Recording`] reads only its side band, into a [`Timeline`]. The trace is decoded as
//! rows are asked for: in time order by [`Recording::rows`], or on all cores by [`Query::fold`] and
//! [`Query::map_ordered`]. A [`Row`] holds numbers, and the recording gives their names. Whatever was lost or damaged is a
//! [`Gap`] among the rows, and whatever is unknown is `None`.
//!
//! [`Live`] reads a stream as it arrives, and gives its rows as a series of recordings.
//!
//! The crates below this one are re-exported as [`abi`], [`data`], [`etm`], [`pt`], [`regs`], [`spe`],
//! [`symbols`] and [`unwind`], for when rows are not enough.
//!
//! # Features
//!
//! All are on by default. To read only SPE, which brings 20 outside crates:
//!
//! ```toml
//! hwtrace = { version = "0.1", default-features = false, features = ["spe"] }
//! ```
//!
//! | feature | gives | without it |
//! |---|---|---|
//! | `spe`, `pt`, `etm` | rows from Arm SPE, Intel PT or CoreSight | a gap and a warning that name the feature |
//! | `dwarf` | lines, inlined calls, types and unwinding | a warning for lines; a copied stack ends in `dwarf-is-off`; the kernel's call chains go uncorrected |
//! | `unpack` | compressed recordings and binaries, simpleperf's split records, and reading a pipe whole | an error or a warning that names the feature |
//! | `demangle` | readable C++ and Rust names | names as the binary has them |
//! | `threads` | work on all cores | the same answers from one thread |
//! | `archive` | `symbols::Archive` and `symbols::BuildIdCache` | they are left out |
//! | `log` | debug lines for the `log` crate | none |
//!
//! Ordinary samples and symbols need no feature.

// Rows and batches are the same whichever sources are built, so parts of them may go unused.
#![cfg_attr(
    not(all(feature = "spe", feature = "pt", feature = "etm", feature = "dwarf")),
    allow(dead_code, unused_imports)
)]

mod aux_trace;
mod batch;
mod binaries;
mod bpf;
mod branch;
mod branch_stack;
mod context;
mod counts;
mod edges;
mod event_name;
mod excerpt;
mod executor;
mod filter;
mod gap;
mod jit;
mod live;
mod losses;
mod machine;
mod memory;
mod merge_key;
mod no_match;
mod off_cpu;
mod progress;
mod provenance;
mod query;
mod reads;
#[cfg(feature = "log")]
mod record_log;
mod recording;
mod registers;
mod row;
mod rows;
mod runs;
mod side_band;
mod source;
mod stack;
mod symbol_filter;
mod timeline;
#[cfg(feature = "dwarf")]
mod user_space;
mod warning;

pub use hwtrace_abi::{self as abi, Cpu, Pid, Tid};
pub use hwtrace_data::{self as data, Error};
#[cfg(feature = "etm")]
pub use hwtrace_etm as etm;
pub use hwtrace_pt as pt;
pub use hwtrace_regs as regs;
pub use hwtrace_spe as spe;
pub use hwtrace_symbols::{self as symbols, Finder, Symbol, Symbolizer};
pub use hwtrace_time::{Conversion, Counter, Time};
#[cfg(feature = "dwarf")]
pub use hwtrace_unwind as unwind;

pub use aux_trace::TraceBuffer;
pub use batch::{Batch, Branch, BranchId, Branches, Run, SpeRun};
pub use binaries::Location;
pub use branch::{BranchRow, PtWriteRow};
pub use branch_stack::SampledBranch;
pub use counts::SampleCount;
pub use edges::EdgeCount;
pub use filter::{Filter, FilterKind, Unmatched};
pub use gap::{Gap, GapReason};
pub use live::{Live, Recordings};
pub use memory::{MemoryAccess, MemorySource, UnknownSource};
pub use no_match::NoMatch;
pub use progress::Progress;
pub use query::Query;
pub use recording::Recording;
pub use row::{Row, SampleRow, SpeRow};
pub use rows::Rows;
pub use stack::{Stack, StackEnd, StackFrame, Stacks};
pub use timeline::{
    Address, FileId, FileKind, MappedFile, Mapping, Thread, Timeline, TimelineBuilder,
};
pub use warning::{Timeless, Warning};
