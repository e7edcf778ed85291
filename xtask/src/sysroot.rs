//! The standard library for a target other than the host.

use std::path::Path;

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

/// Where a target's standard library comes from.
#[derive(Clone, Copy)]
pub(crate) enum Std {
    Installed,
    FromSource,
}

impl Std {
    pub(crate) fn find(shell: &Shell, target: &str) -> Result<Option<Self>> {
        let rustlib = Path::new(&cmd!(shell, "rustc --print sysroot").read()?).join("lib/rustlib");
        if rustlib.join(target).join("lib").is_dir() {
            return Ok(Some(Self::Installed));
        }
        Ok(rustlib.join("src/rust/library/Cargo.lock").exists().then_some(Self::FromSource))
    }

    /// What to run when none is found, as lines to append to a message.
    pub(crate) fn cure(target: &str) -> String {
        format!(
            "
    rustup target add {target}
    # or, to build std: rustup component add rust-src
    # or link this rustc's rust-src as lib/rustlib/src in its sysroot"
        )
    }

    /// Has cargo build the named crates of the standard library, unless they are installed.
    pub(crate) fn supply<'a>(self, cargo: Cmd<'a>, crates: &str) -> Cmd<'a> {
        match self {
            Self::Installed => cargo,
            Self::FromSource => {
                cargo.arg(format!("-Zbuild-std={crates}")).env("RUSTC_BOOTSTRAP", "1")
            }
        }
    }
}
