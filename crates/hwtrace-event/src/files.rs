//! Reads the small text files of sysfs and procfs.

use std::fs;
use std::path::Path;

pub(crate) fn read_text(path: impl AsRef<Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).trim().to_owned())
}

/// The sorted names in a directory. One that is missing has none.
pub(crate) fn file_names(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.flat_map(|entry| entry.file_name().into_string()).collect();
    names.sort_unstable();
    names
}

pub(crate) fn parse_number(text: &str) -> Option<u64> {
    if text.starts_with("0x") { parse_hex(text) } else { text.parse().ok() }
}

pub(crate) fn parse_hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok()
}
