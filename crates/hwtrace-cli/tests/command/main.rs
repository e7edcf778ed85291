//! The command, as a shell sees it.

mod input;
mod options;
mod status;
mod support;
