//! Unpacks a zstd stream as it arrives, with no wait for the end of a frame, which perf never writes.

use ruzstd::decoding::FrameDecoder;

use super::zstd::{END_OF_FRAME, ONE_BLOCK};
use crate::limits;

// From RFC 8878, sections 3.1.1.1 and 3.1.1.2.
const SINGLE_SEGMENT: u8 = 1 << 5;
const HAS_CHECKSUM: u8 = 1 << 2;
const BLOCK_HEADER_SIZE: usize = 3;
const RLE_BLOCK: usize = 1;
const LARGEST_BLOCK: usize = 128 << 10;

/// Output is collected, and held to its limit, after so many blocks.
const BLOCKS_PER_STEP: usize = 256;

/// The decoder holds back a window's worth of output until its frame ends. So the frame is ended
/// early, and that window is later put back as raw blocks, which leave all other state alone.
#[derive(Default)]
pub(crate) struct Unpacker {
    /// What has been packed and not yet decoded.
    pub(crate) input: Vec<u8>,
    decoder: Option<Box<FrameDecoder>>,
    frame: Option<Frame>,
    window: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Frame {
    window_size: usize,
    has_checksum: bool,
}

impl Unpacker {
    /// Unpacks all the whole blocks of the input. An error is the decoder's complaint.
    pub(crate) fn unpack(&mut self, out: &mut Vec<u8>) -> Result<(), String> {
        let input = std::mem::take(&mut self.input);
        let room = limits::UNPACKED_BYTES.saturating_add(limits::room_for(input.len()));
        let mut rest = &input[..];
        while self.step(&mut rest, out)? {
            if out.len() as u64 > room {
                return Err(format!(
                    "they pass the limit of {} times their packed size",
                    limits::RATIO
                ));
            }
        }
        self.input = rest.to_vec();
        Ok(())
    }

    /// Reads a frame's header, or some of its blocks. Says whether there was any.
    fn step(&mut self, input: &mut &[u8], out: &mut Vec<u8>) -> Result<bool, String> {
        let complaint = |error| format!("zstd: {error}").replace('\n', " ");
        let decoder = self.decoder.get_or_insert_default();
        let Some(frame) = self.frame else {
            let Some(frame) = Frame::parse(input) else { return Ok(false) };
            decoder.set_max_window_size(limits::WINDOW_BYTES.into());
            decoder.reset(input).map_err(complaint)?;
            self.frame = Some(frame);
            return Ok(true);
        };
        if frame.block(input).is_none() {
            return Ok(false);
        }
        for bytes in self.window.chunks(LARGEST_BLOCK) {
            let header = ((bytes.len() as u32) << 3).to_le_bytes();
            let block = std::io::Read::chain(&header[..BLOCK_HEADER_SIZE], bytes);
            decoder.decode_blocks(block, ONE_BLOCK).map_err(complaint)?;
        }
        let mut outcome = Ok(true);
        for _ in 0..BLOCKS_PER_STEP {
            let Some((block, is_last)) = frame.block(input) else { break };
            *input = &input[block.len()..];
            outcome = decoder.decode_blocks(block, ONE_BLOCK).map(|_| true).map_err(complaint);
            if is_last || outcome.is_err() {
                self.frame = None;
                break;
            }
        }
        decoder.decode_blocks(&END_OF_FRAME[..], ONE_BLOCK).map_err(complaint)?;
        let mut bytes = decoder.collect().unwrap_or_default();
        out.extend_from_slice(bytes.get(self.window.len()..).unwrap_or_default());
        bytes.drain(..bytes.len().saturating_sub(self.frame.map_or(0, |it| it.window_size)));
        self.window = bytes;
        outcome
    }
}

impl Frame {
    /// `None` until all of its header is there.
    fn parse(bytes: &[u8]) -> Option<Self> {
        let &[descriptor, window] = bytes.get(4..)?.first_chunk()?;
        let is_single = descriptor & SINGLE_SEGMENT != 0;
        let dictionary = [0, 1, 2, 4][usize::from(descriptor & 3)];
        let content = [is_single.into(), 2, 4, 8][usize::from(descriptor >> 6)];
        bytes.get(..5 + usize::from(!is_single) + dictionary + content)?;
        let size = (8 + u64::from(window & 7)) << (7 + (window >> 3));
        let size = if is_single { u64::MAX } else { size };
        Some(Self {
            window_size: size.min(limits::WINDOW_BYTES.into()) as usize,
            has_checksum: descriptor & HAS_CHECKSUM != 0,
        })
    }

    /// The block that starts `bytes`, if it is whole, and whether it is the frame's last.
    fn block(self, bytes: &[u8]) -> Option<(&[u8], bool)> {
        let &[low, middle, high] = bytes.first_chunk()?;
        let header = u32::from_le_bytes([low, middle, high, 0]) as usize;
        let is_last = header & 1 == 1;
        let size = if header >> 1 & 3 == RLE_BLOCK { 1 } else { header >> 3 };
        let checksum = if is_last && self.has_checksum { 4 } else { 0 };
        Some((bytes.get(..BLOCK_HEADER_SIZE + size + checksum)?, is_last))
    }
}
