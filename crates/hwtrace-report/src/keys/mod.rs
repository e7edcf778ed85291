//! The keys of rows, described once for every format: their names and types, and how each is read.

mod reader;
mod scope;
mod stacks;
mod style;
mod table;
mod visitor;

pub(crate) use reader::{Reader, counter, each_spe};
pub(crate) use scope::{BranchKey, SpeKey, ThreadKey};
pub(crate) use style::{Call, Style};
pub(crate) use table::{Key, Type};
pub(crate) use visitor::Visitor;
