//! Builders and simulators for hwtrace's own tests.
//!
//! | to get | use |
//! |---|---|
//! | a recording of exactly these records | [`Story`] |
//! | a recording of any size, and the truth of each record | [`Simulation`] |
//! | any small recording | [`demo`] |
//! | a small recording of each kind | [`specimen`] |
//! | any recording as a pipe, in rounds | [`streamed`] |
//! | Intel PT, bare or recorded | [`pt`] |
//! | ETMv4 and ETE, bare or recorded | [`etm`] |
//! | a binary | [`Program`], or [`elf`] for all the details |
//! | a binary whose DWARF has types | [`typed()`] |
//! | a JIT compiler's log | [`JitDump`] |
//!
//! Everything here panics where a library would return an error.

pub mod elf;
pub mod etm;
pub mod heap;
mod jitdump;
mod listing;
pub mod live;
pub mod op;
mod program;
pub mod pt;
mod recorded;
mod simulation;
pub mod specimen;
mod story;
mod stream;
mod typed;

pub use jitdump::JitDump;
pub use program::Program;
pub use recorded::{OnDisk, Recorded};
pub use simulation::{Simulation, Truth, demo};
pub use story::{Clock, Container, Setup, Story, Task};
pub use stream::{short_jobs, streamed};
pub use typed::typed;
