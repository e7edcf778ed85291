use std::fmt;

use hwtrace_abi::Attr;

use crate::{Error, ErrorKind};

/// The words of an attr that terms lie in.
pub(crate) const WORDS: [&str; 5] = ["config", "config1", "config2", "config3", "config4"];

/// Some bits of an attr that a PMU has named. It prints as its place, as in `config2:0xfff`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term {
    name: String,
    word: usize,
    mask: u64,
}

impl Term {
    /// Reads a file in `format/`, such as `config:0-7,32-35`.
    pub(crate) fn parse(name: &str, format: &str) -> Option<Self> {
        let (word, ranges) = format.split_once(':')?;
        let mask = ranges.split(',').try_fold(0, |mask, range| {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            let (low, high): (u32, u32) = (low.parse().ok()?, high.parse().ok()?);
            (low <= high && high < 64).then(|| mask | (u64::MAX << low & u64::MAX >> (63 - high)))
        })?;
        Some(Self { name: name.to_owned(), mask, ..Self::whole_word(word)? })
    }

    /// All of `config`, or of `config1` to `config4`.
    pub(crate) fn whole_word(name: &str) -> Option<Self> {
        let word = WORDS.iter().position(|&word| word == name)?;
        Some(Self { name: name.to_owned(), word, mask: u64::MAX })
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.word == other.word && self.mask & other.mask != 0
    }

    /// The term's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its bits within their word.
    pub fn mask(&self) -> u64 {
        self.mask
    }

    /// The largest value that it holds.
    pub fn max(&self) -> u64 {
        u64::MAX >> self.mask.count_zeros()
    }

    /// Its value in this attr.
    pub fn get(&self, attr: &Attr) -> u64 {
        let word = [attr.config, attr.config1, attr.config2, attr.config3, attr.config4][self.word];
        self.bits().enumerate().fold(0, |value, (to, from)| value | (word >> from & 1) << to)
    }

    /// Replaces its value in this attr, unless the new one is too wide.
    pub fn set(&self, attr: &mut Attr, value: u64) -> Result<(), Error> {
        let (name, max) = (&self.name, self.max());
        if value > max {
            let message = format!("{name}={value} does not fit: the most that it holds is {max}");
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let Attr { config, config1, config2, config3, config4, .. } = attr;
        let words = [config, config1, config2, config3, config4];
        let bits = self.bits().enumerate().map(|(from, to)| (value >> from & 1) << to);
        *words[self.word] = *words[self.word] & !self.mask | bits.sum::<u64>();
        Ok(())
    }

    fn bits(&self) -> impl Iterator<Item = u32> {
        (0..u64::BITS).filter(|bit| self.mask >> bit & 1 != 0)
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{:#x}", WORDS[self.word], self.mask)
    }
}
