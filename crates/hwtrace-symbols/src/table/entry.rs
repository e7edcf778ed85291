use std::ops::Range;

use crate::{bytes::Bytes, demangle::demangle};

/// Longer names are cut, so that many symbols cannot each claim one huge string.
const MAX_NAME_LENGTH: usize = 1 << 16;
/// Enough of a name to choose among aliases.
const RANKED_LENGTH: usize = 256;

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) address: u64,
    /// 0 if the file does not say.
    pub(crate) size: u64,
    /// How far a symbol of size 0 may run, if no other comes first.
    pub(crate) limit: u64,
    pub(crate) binding: Binding,
    pub(crate) name: Name,
}

impl Entry {
    pub(crate) fn sized(address: u64, size: u64, name: Name) -> Self {
        Self { address, size, limit: address, binding: Binding::Global, name }
    }

    pub(super) fn end(&self) -> u64 {
        self.address.saturating_add(self.size)
    }

    /// Among aliases, the least is the one that a programmer would have written.
    pub(super) fn rank(&self, texts: &[Bytes]) -> impl Ord + use<> {
        let name = self.name.prefix(texts, RANKED_LENGTH);
        let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
        (self.binding, underscores, name.len())
    }
}

/// In order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Binding {
    Global,
    Weak,
    Local,
}

/// Where a name is. It ends at the first NUL, if that comes before the range's end.
#[derive(Clone, Debug)]
pub(crate) struct Name {
    /// An index into the table's texts.
    pub(crate) text: u8,
    pub(crate) range: Range<usize>,
    pub(crate) form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Plain,
    /// May end in a version, such as `@@GLIBC_2.14`.
    Versioned,
    /// The name of the function that a PLT stub leads to.
    Stub,
}

impl Form {
    fn suffix(self) -> &'static str {
        if self == Self::Stub { "@plt" } else { "" }
    }
}

impl Name {
    /// A name in a table that has only one text.
    pub(crate) fn plain(range: Range<usize>) -> Self {
        Self { text: 0, range, form: Form::Plain }
    }

    fn prefix<'a>(&self, texts: &'a [Bytes], length: usize) -> &'a [u8] {
        let bytes = texts[usize::from(self.text)].get(self.range.clone()).unwrap_or_default();
        let bytes = &bytes[..bytes.len().min(length)];
        &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
    }

    pub(super) fn bytes<'a>(&self, texts: &'a [Bytes]) -> &'a [u8] {
        self.prefix(texts, MAX_NAME_LENGTH)
    }

    pub(super) fn is_spelled(&self, raw: &[u8], texts: &[Bytes]) -> bool {
        let stem = raw.strip_suffix(self.form.suffix().as_bytes());
        stem.is_some_and(|stem| self.prefix(texts, stem.len() + 1) == stem)
    }

    pub(super) fn spell(&self, texts: &[Bytes]) -> Spelling {
        let name = String::from_utf8_lossy(self.bytes(texts));
        let stem = match name.split_once('@') {
            Some((stem, _version)) if self.form != Form::Plain && !stem.is_empty() => stem,
            _ => &name,
        };
        let suffix = self.form.suffix();
        let readable = demangle(stem).or_else(|| (stem != name).then(|| stem.into()));
        Spelling { readable: readable.map(|it| it + suffix), raw: name.into_owned() + suffix }
    }
}

#[derive(Debug)]
pub(super) struct Spelling {
    raw: String,
    /// `None` if it is the same.
    readable: Option<String>,
}

impl Spelling {
    pub(super) fn raw(&self) -> &str {
        &self.raw
    }

    pub(super) fn readable(&self) -> &str {
        self.readable.as_deref().unwrap_or(&self.raw)
    }
}

/// Whether a name is a local label, or marks a change of instruction set on Arm or RISC-V.
pub(crate) fn is_assembler_label(name: &[u8]) -> bool {
    matches!(
        name,
        [b'.', b'L', ..]
            | [b'$', b'a' | b'd' | b't' | b'x']
            | [b'$', b'a' | b'd' | b't' | b'x', b'.' | 0, ..]
            | [b'$', b'x', b'r', b'v', ..]
    )
}
