use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// A finished recording, and the files of the machine that it was made on.
#[derive(Clone, Debug)]
pub struct Recorded {
    pub(crate) bytes: Vec<u8>,
    pub(crate) files: BTreeMap<String, Vec<u8>>,
}

impl Recorded {
    /// The contents of the `perf.data`.
    pub fn bytes(&self) -> Vec<u8> {
        self.bytes.clone()
    }

    /// Adds or replaces one of the machine's files.
    #[must_use]
    pub fn with_file(mut self, path: &str, contents: impl AsRef<[u8]>) -> Self {
        self.files.insert(path.into(), contents.as_ref().to_vec());
        self
    }

    /// Removes one of the machine's files.
    #[must_use]
    pub fn without_file(mut self, path: &str) -> Self {
        self.files.remove(path).unwrap_or_else(|| panic!("there is no {path}"));
        self
    }

    /// Writes `perf.data` and `symfs/` into a temporary directory.
    pub fn write(&self) -> OnDisk {
        let directory = TempDir::new().unwrap();
        self.write_into(directory.path());
        OnDisk { file: directory.path().join("perf.data"), directory }
    }

    /// The same into any directory.
    pub fn write_into(&self, directory: &Path) {
        fs::create_dir_all(directory.join("symfs")).unwrap();
        for (path, contents) in &self.files {
            let path = directory.join("symfs").join(path.trim_start_matches('/'));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, contents).unwrap();
        }
        fs::write(directory.join("perf.data"), &self.bytes).unwrap();
    }
}

/// The path of a `perf.data` that lasts as long as this value.
#[derive(Debug)]
pub struct OnDisk {
    directory: TempDir,
    file: PathBuf,
}

impl OnDisk {
    /// The directory that holds `perf.data` and `symfs`.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// The root of the recorded machine's files.
    pub fn symfs(&self) -> PathBuf {
        self.directory().join("symfs")
    }
}

impl AsRef<Path> for OnDisk {
    fn as_ref(&self) -> &Path {
        &self.file
    }
}
