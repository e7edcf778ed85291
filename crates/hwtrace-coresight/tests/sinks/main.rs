//! Discovery and selection, on trees that are laid out as each generation of kernel does.

#![cfg(target_os = "linux")]

mod discovery;
mod selection;
mod tree;
