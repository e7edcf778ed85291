//! Whole recordings in, text out.

mod coresight;
mod damage;
mod dump;
mod hostile_names;
mod info;
mod parallel;
mod report;
mod script;
mod stacks;
mod support;
