//! Each kind of data, as pieces that decode into batches. Nothing above this knows one from another.

mod etm;
mod flow;
mod gaps;
mod piece;
mod pt;
mod samples;
mod spe;

pub(crate) use etm::{etm, has_coarse_times};
pub(crate) use gaps::Gaps;
pub(crate) use piece::{Piece, Source, Times, Worker};
pub(crate) use pt::{PtSetup, pt, pt_resumes};
pub(crate) use samples::Samples;
pub(crate) use spe::{TS_ENABLE, has_foreign_contexts, spe, spe_event};
