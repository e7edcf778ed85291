//! Packs records into COMPRESSED records, as `perf record -z` does. The format is RFC 8878's.
//!
//! Each COMPRESSED record holds one whole block, since perf fails on one that yields nothing. Each
//! round is a frame, so that a reader of a pipe need not wait for a window to fill.
//!
//! For 31 MB of samples with copies of stacks it takes 0.1 s, as `zstd -1` does. ruzstd takes 0.4 s.

mod fse;
mod matcher;
mod sequences;

use self::matcher::Matcher;
use self::sequences::Sequence;

/// The most that goes into a block. Even as it is, that fits in a record.
pub(crate) const BLOCK_SIZE: usize = 63 << 10;
/// The magic number, no optional fields, and a window of 1 MiB.
const FRAME_HEADER: [u8; 6] = [0x28, 0xb5, 0x2f, 0xfd, 0, 10 << 3];
const EMPTY_BLOCK: [u8; 3] = [0; 3];
const RAW_BLOCK: usize = 0;
const COMPRESSED_BLOCK: usize = 2;

#[derive(Debug, Default)]
pub(crate) struct Compressor {
    matcher: Matcher,
    is_in_frame: bool,
    /// The offset of the last match in the frame, which a sequence can repeat.
    last_offset: Option<u32>,
    sequences: Vec<Sequence>,
    block: Vec<u8>,
    /// How many bytes have gone in, and how many have come out.
    totals: (u64, u64),
}

impl Compressor {
    /// The bytes that wait for the next [`block`](Self::block).
    pub(crate) fn pending(&self) -> usize {
        self.matcher.pending().len()
    }

    /// Takes as many of the bytes as the block has room for, and gives the rest.
    pub(crate) fn push<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let (taken, rest) = bytes.split_at(bytes.len().min(BLOCK_SIZE - self.pending()));
        self.matcher.push(taken);
        rest
    }

    pub(crate) fn ratio(&self) -> u32 {
        let (plain, packed) = self.totals;
        (plain + packed / 2).checked_div(packed).map_or(0, |ratio| ratio as u32)
    }

    /// The body of a record that holds the pending bytes.
    pub(crate) fn block(&mut self, ends_frame: bool) -> Vec<u8> {
        self.block.clear();
        self.matcher.find(self.last_offset, &mut self.sequences);
        let plain = self.matcher.pending();
        if !self.sequences.is_empty() {
            sequences::encode(plain, &self.sequences, self.last_offset, &mut self.block);
        }
        let (kind, content) = match self.sequences.last() {
            Some(last) if self.block.len() < plain.len() => {
                self.last_offset = Some(last.offset);
                (COMPRESSED_BLOCK, &self.block[..])
            }
            _ => (RAW_BLOCK, plain),
        };

        let mut body = Vec::with_capacity(content.len() + 32);
        if !self.is_in_frame {
            body.extend(FRAME_HEADER);
        }
        // Empty blocks keep the later records aligned.
        while !(body.len() + EMPTY_BLOCK.len() + content.len()).is_multiple_of(8) {
            body.extend(EMPTY_BLOCK);
        }
        let header = content.len() << 3 | kind << 1 | usize::from(ends_frame);
        body.extend(&header.to_le_bytes()[..EMPTY_BLOCK.len()]);
        body.extend(content);

        self.totals = (self.totals.0 + plain.len() as u64, self.totals.1 + body.len() as u64);
        self.is_in_frame = !ends_frame;
        if ends_frame {
            self.last_offset = None;
            self.matcher.clear();
        } else {
            self.matcher.advance();
        }
        body
    }
}
