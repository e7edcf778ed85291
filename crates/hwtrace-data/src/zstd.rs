//! The one zstd stream that a file's compressed records form. perf flushes it, but never ends it.

use std::collections::VecDeque;
use std::io::{self, Read};

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

/// The output may be this much, plus [`MAX_RATIO`] times the input.
const FREE_OUTPUT: u64 = 256 << 20;
const MAX_RATIO: u64 = 2048;
/// An empty last block, with room for a checksum. It makes the decoder give up its window.
const END_OF_FRAME: [u8; 7] = [1, 0, 0, 0, 0, 0, 0];

/// Reads as the decompressed bytes. Damage ends them early, and is kept in `fault`.
pub(crate) struct Decompressor<'a> {
    input: Pieces<'a>,
    decoder: FrameDecoder,
    room: u64,
    pub(crate) fault: Option<String>,
}

impl<'a> Decompressor<'a> {
    pub(crate) fn new(pieces: Vec<&'a [u8]>) -> Self {
        let size: u64 = pieces.iter().map(|piece| piece.len() as u64).sum();
        Self {
            input: Pieces(pieces.into_iter().filter(|piece| !piece.is_empty()).collect()),
            decoder: FrameDecoder::new(),
            room: FREE_OUTPUT + size.saturating_mul(MAX_RATIO),
            fault: None,
        }
    }

    /// Decodes one more step. Returns whether there was one.
    fn advance(&mut self) -> bool {
        const ONE_BLOCK: BlockDecodingStrategy = BlockDecodingStrategy::UptoBlocks(1);
        let has_input = !self.input.0.is_empty() && self.fault.is_none();
        let step = match (has_input, self.decoder.is_finished()) {
            (false, true) => return false,
            (false, false) => {
                return self.decoder.decode_blocks(&END_OF_FRAME[..], ONE_BLOCK).is_ok();
            }
            (true, true) => self.decoder.reset(&mut self.input),
            (true, false) => self.decoder.decode_blocks(&mut self.input, ONE_BLOCK).map(drop),
        };
        self.fault = step.err().map(|error| match self.input.0.is_empty() {
            true => "their last block is cut off or damaged".to_owned(),
            false => format!("zstd: {error}").replace('\n', " "),
        });
        true
    }
}

impl Read for Decompressor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoder.can_collect() == 0 && self.advance() {}
        let length = self.decoder.read(buffer)?;
        let Some(room) = self.room.checked_sub(length as u64) else {
            self.fault =
                Some(format!("they pass the limit of {MAX_RATIO} times their packed size"));
            return Ok(0);
        };
        self.room = room;
        Ok(length)
    }
}

/// Slices, none of them empty, that read as one stream.
struct Pieces<'a>(VecDeque<&'a [u8]>);

impl Read for Pieces<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(piece) = self.0.front_mut() else { return Ok(0) };
        let length = piece.read(buffer)?;
        if piece.is_empty() {
            self.0.pop_front();
        }
        Ok(length)
    }
}
