//! Whole recordings in, rows out.

mod chunks;
mod clocks;
mod containers;
mod etm;
mod etm_side_band;
#[cfg(target_os = "linux")]
mod evidence;
mod fields;
mod filters;
mod fold;
mod jitdump;
mod live;
mod live_mishaps;
mod losses;
mod moved_code;
mod order;
mod patched_kernel;
mod processes;
mod pt;
mod pt_side_band;
mod regions;
mod samples;
mod scale;
mod simulated;
mod snapshots;
mod stacks;
mod support;
mod symbols;
mod threads;
mod timeline_model;
