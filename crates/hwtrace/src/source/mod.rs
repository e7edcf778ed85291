//! Each kind of data, as pieces that decode into batches. Nothing above this knows one from another.

#[cfg(feature = "etm")]
mod etm;
mod flow;
mod gaps;
mod piece;
#[cfg(feature = "pt")]
mod pt;
mod samples;
mod setup;
#[cfg(feature = "spe")]
mod spe;

#[cfg(feature = "etm")]
pub(crate) use etm::{etm, has_coarse_times};
pub(crate) use gaps::Gaps;
pub(crate) use piece::{Piece, Source, Times, Worker};
#[cfg(feature = "pt")]
pub(crate) use pt::{pt, pt_resumes};
pub(crate) use samples::Samples;
pub(crate) use setup::{PtSetup, TS_ENABLE, spe_event};
#[cfg(feature = "spe")]
pub(crate) use spe::{has_foreign_contexts, spe};
