//! In `perf_event.h`: `struct read_format`.

use crate::{Encoder, Error, EventId, ReadFormat, Reader, Words};

/// The values of one counter or of a group, as a sample, a READ record or `read()` gives them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counts<'a> {
    format: ReadFormat,
    words: Words<'a>,
}

/// One counter's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Count {
    /// The events counted.
    pub value: u64,
    /// The event's id.
    pub id: Option<EventId>,
    /// The samples that were lost.
    pub lost: Option<u64>,
}

const TIMES: ReadFormat = ReadFormat::TOTAL_TIME_ENABLED.union(ReadFormat::TOTAL_TIME_RUNNING);
const EXTRAS: ReadFormat = ReadFormat::ID.union(ReadFormat::LOST);

fn count_of(format: ReadFormat, fields: ReadFormat) -> usize {
    (format & fields).bits().count_ones() as usize
}

// The first word is the value, or a group's size. The times follow in both layouts. Then come
// the value's extras, or each member's value and extras.
impl<'a> Counts<'a> {
    /// Reads values laid out as `format` says.
    ///
    /// # Errors
    ///
    /// If the bytes end before the values do.
    pub fn parse(reader: &mut Reader<'a>, format: ReadFormat) -> Result<Self, Error> {
        let extras = count_of(format, EXTRAS) as u64;
        let tail = if format.contains(ReadFormat::GROUP) {
            let mut ahead = *reader;
            ahead.u64("read values")?.saturating_mul(1 + extras)
        } else {
            extras
        };
        let length = tail.saturating_add(1 + count_of(format, TIMES) as u64);
        Ok(Self { format, words: reader.words(length, "read values")? })
    }

    /// The nanoseconds for which the event was enabled.
    pub fn time_enabled(&self) -> Option<u64> {
        self.words.get(1).filter(|_| self.format.contains(ReadFormat::TOTAL_TIME_ENABLED))
    }

    /// The nanoseconds for which it was on the PMU.
    pub fn time_running(&self) -> Option<u64> {
        let word = self.words.get(count_of(self.format, TIMES));
        word.filter(|_| self.format.contains(ReadFormat::TOTAL_TIME_RUNNING))
    }

    /// Each counter, the group's leader first.
    pub fn iter(&self) -> impl Iterator<Item = Count> + use<'a> {
        let format = self.format;
        let mut single = self.words.get(0).filter(|_| !format.contains(ReadFormat::GROUP));
        let mut words = self.words.iter().skip(1 + count_of(format, TIMES));
        core::iter::from_fn(move || {
            let value = single.take().or_else(|| words.next())?;
            let mut extra = |field| format.contains(field).then(|| words.next()).flatten();
            Some(Count {
                value,
                id: extra(ReadFormat::ID).map(EventId),
                lost: extra(ReadFormat::LOST),
            })
        })
    }

    pub(crate) fn encode(&self, format: ReadFormat, out: &mut Encoder<'_>) -> Result<(), Error> {
        if format != self.format {
            return Err(Error::Mismatch("read_format"));
        }
        out.words(self.words.iter());
        Ok(())
    }
}
