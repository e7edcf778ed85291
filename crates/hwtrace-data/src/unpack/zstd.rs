//! A stream of zstd frames. perf flushes that of its compressed records, but never ends it.

use std::io::{self, BufRead, Read};

use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use crate::fault::Fault;
use crate::limits;

/// An empty last block, with room for a checksum. It makes the decoder give up its window.
pub(crate) const END_OF_FRAME: [u8; 7] = [1, 0, 0, 0, 0, 0, 0];
pub(crate) const ONE_BLOCK: BlockDecodingStrategy = BlockDecodingStrategy::UptoBlocks(1);

/// Reads as the decompressed bytes. Damage ends them early, and is kept in `fault`.
pub(crate) struct Decompressor<R> {
    input: R,
    decoder: FrameDecoder,
    has_stopped: bool,
    is_checksum_due: bool,
    pub(crate) fault: Option<Fault>,
    /// Whether the input ended within a frame.
    pub(crate) is_unfinished: bool,
}

impl<R: BufRead> Decompressor<R> {
    pub(crate) fn new(input: R) -> Self {
        let mut decoder = FrameDecoder::new();
        decoder.set_max_window_size(limits::WINDOW_BYTES.into());
        let (has_stopped, is_checksum_due, fault, is_unfinished) = Default::default();
        Self { input, decoder, has_stopped, is_checksum_due, fault, is_unfinished }
    }

    /// Decodes one more step. Returns whether there was one.
    fn advance(&mut self) -> io::Result<bool> {
        let has_input = !self.has_stopped && !self.input.fill_buf()?.is_empty();
        if self.decoder.is_finished() {
            self.compare_checksums();
            if has_input {
                self.start_frame()?;
            }
            return Ok(has_input);
        }
        if !has_input {
            (self.is_unfinished, self.is_checksum_due) = (true, false);
            return Ok(self.decoder.decode_blocks(&END_OF_FRAME[..], ONE_BLOCK).is_ok());
        }
        if let Err(error) = self.decoder.decode_blocks(&mut self.input, ONE_BLOCK) {
            self.stop(&error)?;
        }
        Ok(true)
    }

    fn start_frame(&mut self) -> io::Result<()> {
        match self.decoder.reset(&mut self.input) {
            Ok(()) => self.is_checksum_due = true,
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => {
                let mut frame = self.input.by_ref().take(length.into());
                self.is_unfinished = io::copy(&mut frame, &mut io::sink())? < length.into();
            }
            Err(FrameDecoderError::WindowSizeTooBig { .. }) => {
                self.has_stopped = true;
                self.fault.get_or_insert(Fault::Damaged(limits::window_refusal()));
            }
            Err(error) => self.stop(&error)?,
        }
        Ok(())
    }

    /// A wrong one is no reason to stop, as the next frame stands alone.
    fn compare_checksums(&mut self) {
        let stated = self.decoder.get_checksum_from_data();
        if std::mem::take(&mut self.is_checksum_due)
            && stated.is_some()
            && stated != self.decoder.get_calculated_checksum()
        {
            self.fault.get_or_insert(Fault::Damaged("a frame has the wrong checksum".into()));
        }
    }

    fn stop(&mut self, error: &FrameDecoderError) -> io::Result<()> {
        self.has_stopped = true;
        self.fault.get_or_insert(match self.input.fill_buf()? {
            [] => Fault::Cut,
            _ => Fault::Damaged(error.to_string().replace('\n', " ")),
        });
        Ok(())
    }
}

impl<R: BufRead> Read for Decompressor<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoder.can_collect() == 0 && self.advance()? {}
        self.decoder.read(buffer)
    }
}
