//! The text of source files, which DWARF names by their paths on the machine that compiled them.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

/// A larger file is taken for no source.
const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_LINE_CHARS: usize = 400;

struct Source {
    lines: Vec<String>,
    /// When it was last written, if it is the very file that was compiled.
    modified: Option<SystemTime>,
}

pub(super) struct Sources<'a> {
    directories: &'a [PathBuf],
    files: HashMap<String, Option<Source>>,
}

impl<'a> Sources<'a> {
    pub(super) fn new(directories: &'a [PathBuf]) -> Self {
        Self { directories, files: HashMap::new() }
    }

    /// A line's text, without its indentation.
    pub(super) fn line(&mut self, (file, line): (&str, u32)) -> Option<&str> {
        self.source(file)?.lines.get((line as usize).checked_sub(1)?).map(String::as_str)
    }

    /// Whether a file has been written since a binary was, so that its lines may have moved.
    pub(super) fn is_newer(&mut self, file: &str, binary: &Path) -> bool {
        let built = fs::metadata(binary).and_then(|it| it.modified()).ok();
        self.source(file)
            .and_then(|it| it.modified)
            .zip(built)
            .is_some_and(|(own, built)| own > built)
    }

    fn source(&mut self, file: &str) -> Option<&Source> {
        self.files
            .entry(file.into())
            .or_insert_with(|| find(self.directories, Path::new(file)))
            .as_ref()
    }
}

/// Tries ever shorter ends of the path in the directories, and then the path itself.
fn find(directories: &[PathBuf], path: &Path) -> Option<Source> {
    let mut parts = Vec::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => parts.push(name),
            Component::ParentDir => _ = parts.pop(),
            _ => {}
        }
    }
    let ends = (0..parts.len()).map(|skipped| PathBuf::from_iter(&parts[skipped..]));
    let mut copies =
        ends.flat_map(|end| directories.iter().map(move |directory| directory.join(&end)));
    let copy = copies.find_map(|copy| read(&copy)).map(|it| Source { modified: None, ..it });
    copy.or_else(|| read(path))
}

fn read(path: &Path) -> Option<Source> {
    // Opening a pipe or a device could block, and files of the kernel's have no length.
    let is_plain = |it: &fs::Metadata| it.is_file() && (1..=MAX_FILE_BYTES).contains(&it.len());
    let (metadata, mut bytes) = (fs::metadata(path).ok().filter(is_plain)?, Vec::new());
    File::open(path).ok()?.take(metadata.len()).read_to_end(&mut bytes).ok()?;
    let tidy = |line: &str| {
        line.trim().chars().take(MAX_LINE_CHARS).collect::<String>().replace('\t', " ")
    };
    let lines = String::from_utf8_lossy(&bytes).lines().map(tidy).collect();
    Some(Source { lines, modified: metadata.modified().ok() })
}
