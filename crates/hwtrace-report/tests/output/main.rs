//! Whole recordings in, text out.

mod damage;
mod dump;
mod hostile_names;
mod info;
mod parallel;
mod report;
mod script;
mod stacks;
mod support;
