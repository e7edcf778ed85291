use std::fmt::{self, Write};
use std::ops::Deref;

use crate::digits::{PHRASE_ROOM, Phrase};

const LONGEST_INLINE_COPY: usize = 128;
const GROWTH: usize = 4096;

/// Output being put together. It keeps room after its end, so that blocks of one size can be copied.
#[derive(Clone, Debug, Default)]
pub(crate) struct Buffer {
    /// The output, and then room for more.
    room: Vec<u8>,
    length: usize,
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.room[..self.length]
    }
}

impl AsMut<Self> for Buffer {
    #[inline]
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

impl fmt::Write for Buffer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.str(text);
        Ok(())
    }
}

impl Buffer {
    pub(crate) fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }

    /// Appends the first `length` bytes of a block.
    // With plain `#[inline]` on this path, SPE to JSON lines runs 74% more instructions.
    #[inline(always)]
    pub(crate) fn prefix(&mut self, block: &[u8], length: usize) -> &mut Self {
        let start = self.length;
        match self.room.get_mut(start..start + block.len()) {
            Some(room) => room.copy_from_slice(block),
            None => self.grow_with(block),
        }
        self.length = start + length;
        self
    }

    /// The same for a large block, which is copied in parts that each need no call.
    #[inline(always)]
    pub(crate) fn block<const SIZE: usize>(
        &mut self,
        block: &[u8; SIZE],
        length: usize,
    ) -> &mut Self {
        let (start, (first, second)) = (self.length, block.split_at(SIZE.min(LONGEST_INLINE_COPY)));
        self.prefix(first, first.len());
        if length > first.len() {
            self.prefix(second, 0);
        }
        self.length = start + length;
        self
    }

    #[cold]
    fn grow_with(&mut self, block: &[u8]) {
        self.room.truncate(self.length);
        self.room.extend_from_slice(block);
        self.room.resize(self.room.len() + GROWTH, 0);
    }

    #[inline(always)]
    pub(crate) fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.prefix(bytes, bytes.len())
    }

    #[inline(always)]
    pub(crate) fn str(&mut self, text: &str) -> &mut Self {
        self.bytes(text.as_bytes())
    }

    pub(crate) fn char(&mut self, c: char) -> &mut Self {
        self.str(c.encode_utf8(&mut [0; 4]))
    }

    pub(crate) fn format(&mut self, arguments: fmt::Arguments<'_>) -> &mut Self {
        // Only a value's own `Display` could fail, and none of ours does.
        _ = self.write_fmt(arguments);
        self
    }

    #[inline(always)]
    pub(crate) fn phrase(&mut self, write: impl FnOnce(&mut Phrase<'_>)) -> &mut Self {
        if self.room.len() < self.length + PHRASE_ROOM {
            self.grow_with(&[]);
        }
        if let Some(room) = self.room[self.length..].first_chunk_mut() {
            let mut phrase = Phrase::new(room);
            write(&mut phrase);
            self.length += phrase.len();
        }
        self
    }

    #[inline(always)]
    pub(crate) fn decimal(&mut self, value: u64) -> &mut Self {
        self.phrase(
            #[inline(always)]
            |phrase| _ = phrase.decimal(value),
        )
    }

    /// Writes at least `width` hexadecimal digits, which is from 1 to 16.
    #[inline(always)]
    pub(crate) fn hex(&mut self, value: u64, width: u8) -> &mut Self {
        self.phrase(
            #[inline(always)]
            |phrase| _ = phrase.hex(value, width),
        )
    }
}
