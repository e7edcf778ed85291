//! The `.ini` files of a snapshot. Keys may repeat and may hold a `:`, which general parsers refuse.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

/// A device's file lists some hundreds of registers.
const MAX_BYTES: u64 = 16 << 20;

#[derive(Debug)]
pub(super) struct Ini {
    pub(super) path: PathBuf,
    pub(super) sections: Vec<Section>,
}

#[derive(Debug)]
pub(super) struct Section {
    pub(super) name: String,
    pub(super) entries: Vec<(String, String)>,
}

impl Ini {
    pub(super) fn read(path: PathBuf) -> Result<Self, String> {
        match read_text(&path) {
            Ok(text) => Ok(Self { sections: sections(&text), path }),
            Err(error) => Err(format!("{}: {error}", path.display())),
        }
    }

    pub(super) fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name.eq_ignore_ascii_case(name))
    }

    pub(super) fn entries(&self, section: &str) -> &[(String, String)] {
        self.section(section).map_or(&[], |section| &section.entries)
    }

    /// A value that has to be there.
    pub(super) fn value(&self, section: &str, key: &str) -> Result<&str, String> {
        let value =
            self.section(section).and_then(|section| section.get(key)).filter(|it| !it.is_empty());
        value.ok_or_else(|| format!("{}: has no `{key}` in [{section}]", self.path.display()))
    }

    /// A number in decimal, or in hexadecimal after `0x`.
    pub(super) fn number(&self, key: &str, text: &str) -> Result<u64, String> {
        let hex = text.strip_prefix("0x").or(text.strip_prefix("0X"));
        let number = hex.map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16));
        number.map_err(|_| {
            format!("{}: `{key}` is {text:?}, which is no number", self.path.display())
        })
    }
}

impl Section {
    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.entries.iter().find(|entry| entry.0.eq_ignore_ascii_case(key)).map(|entry| &*entry.1)
    }
}

/// The items of a value that commas separate.
pub(super) fn list(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// The size of a regular file. A FIFO would block, and a device may have no end.
pub(super) fn size_of_file(path: &Path) -> io::Result<u64> {
    let metadata = fs::metadata(path)?;
    metadata.is_file().then_some(metadata.len()).ok_or(io::Error::other("it is not a regular file"))
}

#[cfg(not(feature = "etm"))]
fn read_text(_: &Path) -> io::Result<String> {
    Err(io::Error::other("an OpenCSD snapshot needs the Cargo feature `etm`"))
}

#[cfg(feature = "etm")]
fn read_text(path: &Path) -> io::Result<String> {
    if size_of_file(path)? > MAX_BYTES {
        return Err(io::Error::other(format!("it passes the limit of {} MiB", MAX_BYTES >> 20)));
    }
    Ok(encoding_rs::UTF_8.decode(&fs::read(path)?).0.into_owned())
}

fn sections(text: &str) -> Vec<Section> {
    let mut sections = Vec::<Section>::new();
    for line in text.split(['\n', '\r']) {
        let line = line.split([';', '#']).next().unwrap_or_default().trim();
        if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            sections.push(Section { name: name.trim().to_owned(), entries: Vec::new() });
        } else if let Some(((key, value), section)) = line.split_once('=').zip(sections.last_mut())
        {
            let value = value.trim().trim_matches('"');
            section.entries.push((key.trim().to_owned(), value.to_owned()));
        }
    }
    sections
}
