//! Whole recordings in, text out.

#[cfg(feature = "disassembly")]
mod annotate;
mod apk;
mod calls;
#[cfg(unix)]
mod changes;
mod coresight;
mod cuts;
mod damage;
mod dump;
mod etm;
mod exports;
mod feedback;
mod fields;
mod flow_exports;
mod hostile_names;
mod info;
mod invariants;
mod parallel;
#[cfg(feature = "pprof")]
mod pprof;
mod pt;
mod report;
mod samples;
mod script;
mod stacks;
mod support;
#[cfg(feature = "perfetto")]
mod timeline;
mod views;
mod weights;
