//! The command, as a shell sees it.

mod export;
mod guide;
mod input;
mod mishaps;
mod options;
mod pt;
mod status;
mod support;
