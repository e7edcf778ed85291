//! Files as they are while other programs, and the user, go on acting.
//!
//! A [`Map`] outlives a change to its file, and can tell of it. A [`Staged`] file or folder takes
//! its name once it is whole, or else goes away. [`Contents`] holds more files than can be mapped.
//!
//! ```
//! use std::fs::{self, File};
//! use hwtrace_file::{Map, Staged};
//! # let folder = tempfile::tempdir()?;
//! # let (input, output) = (folder.path().join("in"), folder.path().join("out"));
//! # fs::write(&input, "records")?;
//!
//! let map = Map::new(File::open(&input)?)?;
//! let (staged, ()) = Staged::new(folder.path(), |path| fs::write(path, &*map))?;
//! map.check()?;
//! staged.rename(&output)?;
//! assert_eq!(fs::read(&output)?, b"records");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Signals
//!
//! On Unix, the first map installs a handler for SIGBUS, which passes every signal that is not
//! about a map to the action that it replaced. If you install one later, pass signals on likewise.
//!
//! While anything is staged, those of SIGHUP, SIGINT, SIGQUIT, SIGTERM and SIGXFSZ that would end
//! the process first remove it. One that the program ignores or handles is left alone.

#![cfg_attr(not(feature = "tempfile"), allow(dead_code))]

mod contents;
mod identity;
mod map;
#[cfg(feature = "tempfile")]
mod spool;
#[cfg(feature = "tempfile")]
mod staged;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(not(unix), path = "windows.rs")]
mod sys;

pub use contents::Contents;
pub use identity::{Identity, generation};
pub use map::{Change, Map};
#[cfg(feature = "tempfile")]
pub use staged::Staged;
