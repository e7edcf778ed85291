//! A function as the user names it, and where that is in its binary.

use std::fmt;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use hwtrace_symbols::{Binary, Finder, Symbol};

use crate::Error;

/// How many functions an ambiguous name's error lists.
const LISTED: usize = 8;

/// `NAME`, or with perf's ways to choose among namesakes: `NAME #2`, and `NAME #g` for the global one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct FunctionName {
    name: String,
    /// Its place in order of address, from 1. The global one is 0.
    choice: Option<usize>,
}

impl FunctionName {
    pub(crate) fn parse(text: &str) -> Self {
        let choice = |word: &str| match word.trim() {
            "g" | "G" => Some(0),
            digits => digits.parse().ok(),
        };
        // Rust's closures have a `#` of their own, as in `{closure#0}`.
        match text.rsplit_once('#').and_then(|(name, word)| Some((name, choice(word)?))) {
            Some((name, choice)) => Self { name: name.trim().to_owned(), choice: Some(choice) },
            None => Self { name: text.trim().to_owned(), choice: None },
        }
    }

    /// Gives `None` if the binary, which is called `owner`, has no function of this name.
    pub(crate) fn find<'b>(
        &self,
        binary: &'b Binary,
        owner: impl fmt::Display,
    ) -> Result<Option<Symbol<'b>>, Error> {
        let all = binary.functions_named(&self.name);
        let chosen = match (self.choice, &all[..]) {
            (_, []) => return Ok(None),
            (None | Some(0), [only]) => Some(*only),
            (None, _) => None,
            (Some(0), _) => binary.symbol_named(&self.name).filter(|it| all.contains(it)),
            (Some(place), _) => all.get(place - 1).copied(),
        };
        chosen.map(Some).ok_or_else(|| {
            let describe =
                |(place, it): (usize, &Symbol<'_>)| format!("#{place} is {it} at {}", it.address());
            let listed = Vec::from_iter((1..).zip(&all).take(LISTED).map(describe)).join(", ");
            let (name, count) = (&self.name, all.len());
            Error::Options(format!(
                "`{self}` does not choose among the {count} of that name in {owner}; write \
                 `{name} #N`, where {listed}"
            ))
        })
    }

    pub(crate) fn missing_from(&self, place: impl fmt::Display) -> Error {
        Error::Options(format!(
            "there is no function `{}` in {place}; it may have been inlined, or its name stripped",
            self.name
        ))
    }
}

impl fmt::Display for FunctionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.choice.map_or(Ok(()), |choice| write!(f, " #{choice}"))
    }
}

/// A binary that is held open, so that a rebuild cannot put another in its place.
#[derive(Debug)]
pub(crate) struct OpenBinary {
    pub(crate) file: File,
    /// As the kernel's records name it.
    pub(crate) path: PathBuf,
}

impl OpenBinary {
    pub(crate) fn open(path: &Path) -> Result<(Self, Binary), Error> {
        // This comes first, since it refuses a FIFO or a device.
        let symbols = Finder::new().open(path).map_err(|it| Error::Options(it.to_string()))?;
        let open = || Ok(Self { file: File::open(path)?, path: fs::canonicalize(path)? });
        let unreadable = |cause: std::io::Error| format!("{}: {cause}", path.display());
        Ok((open().map_err(unreadable).map_err(Error::Options)?, symbols))
    }

    /// A path to it for this process, with no space or comma.
    pub(crate) fn link(&self) -> String {
        format!("/proc/self/fd/{}", self.file.as_raw_fd())
    }
}
