//! What a view says of its text form.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::cell::Cell;

/// Columns of low priority are dropped before names are cut shorter than this.
pub(super) const FAIR_NAME: usize = 24;
/// The same for those of medium priority.
pub(super) const LEGIBLE_NAME: usize = 14;

/// A column of a table's text form.
#[derive(Clone, Debug)]
pub(crate) enum TextColumn {
    Key(&'static str),
    /// One of the row's figures.
    Figure(Figure),
    /// The second of two keys less the first, with its sign, under a title.
    Signed(&'static str, [&'static str; 2]),
    /// A key under a shorter title.
    Titled(&'static str, &'static str),
    /// The quotient of two keys, under a title.
    Mean(&'static str, [&'static str; 2]),
    /// A name that is put together from several keys, under a title.
    Computed(&'static str, fn(Fields<'_>) -> Option<String>),
    /// A column that is left out, the rightmost first, sooner than names are cut to less than this.
    Optional(Box<TextColumn>, usize),
    /// A key's details, as a table of these columns under each row.
    Details(&'static str, Vec<TextColumn>),
}

/// A value that programs can work out for themselves, such as a share.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Figure {
    pub(crate) title: &'static str,
    /// Its place among the row's figures.
    pub(crate) index: usize,
    pub(crate) decimals: usize,
    pub(crate) unit: &'static str,
}

impl TextColumn {
    pub(crate) fn low_priority(self) -> Self {
        Self::Optional(Box::new(self), FAIR_NAME)
    }

    pub(crate) fn medium_priority(self) -> Self {
        Self::Optional(Box::new(self), LEGIBLE_NAME)
    }
}

/// One row, by key.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'t>(pub(crate) &'t [&'static str], pub(crate) &'t [Cell]);

impl<'t> Fields<'t> {
    pub(crate) fn get(self, key: &str) -> Option<&'t Cell> {
        self.1.get(self.0.iter().position(|&known| known == key)?)
    }

    pub(crate) fn number(self, key: &str) -> Option<u64> {
        self.get(key)?.as_number()
    }

    pub(crate) fn text(self, key: &str) -> Option<&'t str> {
        self.get(key)?.as_text()
    }
}

/// Cuts a path at its start, and any other name in its middle, since both its ends tell something.
pub(crate) fn shortened(text: &str, width: usize) -> String {
    fn within(chars: impl Iterator<Item = char>, mut room: usize) -> usize {
        let mut bytes = 0;
        for c in chars {
            let Some(rest) = room.checked_sub(c.width().unwrap_or(0)) else { break };
            (room, bytes) = (rest, bytes + c.len_utf8());
        }
        bytes
    }
    if text.width() <= width {
        return text.to_owned();
    }
    let room = width.saturating_sub(1);
    let head = if text.starts_with('/') { 0 } else { room / 2 };
    let tail = text.len() - within(text.chars().rev(), room - head);
    format!("{}…{}", &text[..within(text.chars(), head)], &text[tail..])
}
