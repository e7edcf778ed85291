//! Intel's own decoder, as an oracle and a peer.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

/// A small program over libipt.
#[derive(Debug)]
pub struct Libipt {
    folder: TempDir,
}

impl Libipt {
    /// Builds it, or says why it cannot be built.
    pub fn build() -> Result<Self, String> {
        let libipt = Self { folder: tempfile::tempdir().unwrap() };
        let source = libipt.folder.path().join("libipt.c");
        fs::write(&source, include_str!("libipt.c")).unwrap();
        let mut cc = Command::new("cc");
        match cc.args(["-O2", "-o"]).args([libipt.program(), source]).arg("-lipt").output() {
            Ok(output) if output.status.success() => Ok(libipt),
            _ => Err("it needs a C compiler and libipt (Debian's libipt-dev)".into()),
        }
    }

    /// The program. `libipt.c` tells its arguments.
    pub fn program(&self) -> PathBuf {
        self.folder.path().join("libipt")
    }

    /// The address of every instruction that ran on a CPU of this model, or its first complaint.
    pub fn instructions(
        &self,
        model: u32,
        trace: &[u8],
        code: (u64, &[u8]),
    ) -> Result<Vec<u64>, String> {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("trace"), trace).unwrap();
        fs::write(folder.path().join("code"), code.1).unwrap();
        let output = Command::new(self.program())
            .args(["instructions", &model.to_string(), "trace", "code", "0", &code.0.to_string()])
            .current_dir(&folder)
            .output()
            .unwrap();
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        Ok(String::from_utf8_lossy(&output.stdout).lines().map(|it| it.parse().unwrap()).collect())
    }
}
