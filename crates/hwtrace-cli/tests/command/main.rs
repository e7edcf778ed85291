//! The command, as a shell sees it.

mod export;
mod guide;
mod input;
mod options;
mod status;
mod support;
