//! The one zstd stream that a file's compressed records form. perf flushes it, but never ends it.

use std::io::{self, BufRead, Read};

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use crate::limits;

/// An empty last block, with room for a checksum. It makes the decoder give up its window.
const END_OF_FRAME: [u8; 7] = [1, 0, 0, 0, 0, 0, 0];

/// Reads as the decompressed bytes. Damage ends them early, and is kept in `fault`.
pub(crate) struct Decompressor<'a, R> {
    input: R,
    decoder: FrameDecoder,
    /// How many more bytes it may give.
    room: &'a mut u64,
    pub(crate) fault: Option<String>,
}

impl<'a, R: BufRead> Decompressor<'a, R> {
    pub(crate) fn new(input: R, room: &'a mut u64) -> Self {
        Self { input, decoder: FrameDecoder::new(), room, fault: None }
    }

    /// Decodes one more step. Returns whether there was one.
    fn advance(&mut self) -> io::Result<bool> {
        const ONE_BLOCK: BlockDecodingStrategy = BlockDecodingStrategy::UptoBlocks(1);
        let has_input = self.fault.is_none() && !self.input.fill_buf()?.is_empty();
        let step = match (has_input, self.decoder.is_finished()) {
            (false, true) => return Ok(false),
            (false, false) => {
                return Ok(self.decoder.decode_blocks(&END_OF_FRAME[..], ONE_BLOCK).is_ok());
            }
            (true, true) => self.decoder.reset(&mut self.input),
            (true, false) => self.decoder.decode_blocks(&mut self.input, ONE_BLOCK).map(drop),
        };
        if let Err(error) = step {
            self.fault = Some(match self.input.fill_buf()? {
                [] => "their last block is cut off or damaged".to_owned(),
                _ => format!("zstd: {error}").replace('\n', " "),
            });
        }
        Ok(true)
    }
}

impl<R: BufRead> Read for Decompressor<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoder.can_collect() == 0 && self.advance()? {}
        let length = self.decoder.read(buffer)?;
        let Some(room) = self.room.checked_sub(length as u64) else {
            let ratio = limits::RATIO;
            self.fault = Some(format!("they pass the limit of {ratio} times their packed size"));
            return Ok(0);
        };
        *self.room = room;
        Ok(length)
    }
}
