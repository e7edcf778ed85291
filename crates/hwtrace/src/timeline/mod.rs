//! The side band of a recording, as answers to questions about any moment.

mod address;
mod builder;
mod code_spaces;
mod cursor;
mod files;
mod generated;
mod history;
mod lookup;
mod moved;
mod past;
mod patches;
mod ranges;
mod replay;
mod schedule;
mod spaces;
mod thread;

pub use address::Address;
pub(crate) use address::{Domain, Setting};
pub use builder::TimelineBuilder;
pub(crate) use code_spaces::CodeSpaces;
pub(crate) use cursor::Cursor;
pub(crate) use files::{COMPAT_VDSO, Identity, KERNEL};
pub use files::{FileId, FileKind, MappedFile};
pub(crate) use history::Period;
pub use lookup::{Mapping, Timeline};
pub(crate) use lookup::{Marker, Regions};
pub(crate) use patches::MAX_POKED_BYTES;
pub(crate) use ranges::Ranges;
pub(crate) use schedule::Turn;
pub use thread::Thread;
