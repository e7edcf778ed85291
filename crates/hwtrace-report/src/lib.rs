//! Writes what [`hwtrace`] decodes as text, JSON lines, CSV, or another tool's format.
//!
//! Each subcommand of the `hwtrace` command is one call here: [`Script`], [`Report`] and
//! [`Summary`], [`Diff`], [`Export`], [`archive`], [`info`] and [`dump`].
//!
//! This prints the ten heaviest functions of a recording:
//!
//! ```no_run
//! use hwtrace::Recording;
//! use hwtrace_report::{Format, Report, View};
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let recording = Recording::open("perf.data")?;
//!     let report = Report::new(View::Function).top(10);
//!     let remarks = report.write(&recording.query(), Format::Text, std::io::stdout())?;
//!     for note in &remarks.notes {
//!         eprintln!("{note}");
//!     }
//!     Ok(())
//! }
//! ```
//!
//! What a result lacks comes back beside it, in [`Remarks`]. A [`Note`] prints in words that fit any
//! program; to name your own options instead, match on its [`Remedy`].
//!
//! Names in a recording are not trusted. They cannot break out of a JSON string or a CSV field,
//! become a spreadsheet's formula, or send control characters to a terminal.
//!
//! The features `parquet`, `flamegraph`, `perfetto` and `pprof` each add the [`ExportFormat`] of that name.
//! The feature `disassembly` adds `Annotate` and `Script::instructions`.

#[cfg(feature = "disassembly")]
mod annotate;
mod binaries;
mod buffer;
mod call_names;
mod checked;
mod choice;
mod coresight;
mod digits;
#[cfg(feature = "disassembly")]
mod disassembly;
mod dump;
mod escape;
mod export;
mod info;
mod intervals;
mod keys;
mod memo;
mod nested;
mod notes;
mod registers;
mod remarks;
mod remedy;
mod script;
mod table;
mod views;

#[cfg(feature = "disassembly")]
pub use annotate::Annotate;
pub use choice::{ExportFormat, Format, UnknownName, View};
pub use dump::dump;
pub use escape::Printable;
pub use export::{Export, ExportError, archive};
pub use hwtrace_analysis::{GapTally, Weight};
pub use info::info;
pub use intervals::Intervals;
pub use registers::registers;
pub use remarks::{Note, Remarks};
pub use remedy::Remedy;
pub use script::Script;
pub use table::{Cell, Table};
pub use views::{Diff, Report, Summary};
