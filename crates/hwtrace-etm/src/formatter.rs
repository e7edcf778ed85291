use crate::{FRAME_BYTES, TraceId};

/// The last byte of a frame holds flags.
const ROOM: usize = FRAME_BYTES - 1;
const FILLER: u8 = 0;
/// The source is named again after so many frames, for a reader of a buffer that has wrapped.
const FRAMES_PER_ID: u8 = 8;

/// Packs the bytes of many sources into frames, as a sink does.
#[derive(Clone, Debug, Default)]
pub struct Formatter {
    frame: [u8; FRAME_BYTES],
    length: usize,
    source: Option<u8>,
    frames: u8,
}

impl Formatter {
    /// One that has named no source yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes a source's next bytes, and appends the frames that they fill.
    pub fn write(&mut self, id: TraceId, bytes: &[u8], out: &mut impl Extend<u8>) {
        for &byte in bytes {
            self.select(id.get(), out);
            self.put_data(byte, out);
        }
    }

    /// Fills up the last frame and appends it. The next frame names its source afresh.
    pub fn flush(&mut self, out: &mut impl Extend<u8>) {
        if self.length > 0 {
            self.select(FILLER, out);
        }
        while self.length > 0 {
            self.put_data(0, out);
        }
        self.source = None;
    }

    fn select(&mut self, id: u8, out: &mut impl Extend<u8>) {
        if self.source.replace(id) == Some(id) {
            return;
        }
        if self.length.is_multiple_of(2) {
            return self.put(id << 1 | 1, out);
        }
        // An id can only lie at an even place. It changes places with the byte before, and its flag says so.
        let (at, flags) = (self.length - 1, self.frame[ROOM]);
        let displaced = self.frame[at] | flags >> (at / 2) & 1;
        (self.frame[at], self.frame[ROOM]) = (id << 1 | 1, flags | 1 << (at / 2));
        self.put(displaced, out);
    }

    fn put_data(&mut self, byte: u8, out: &mut impl Extend<u8>) {
        let low_bit = byte & 1 & !self.length as u8;
        self.frame[ROOM] |= low_bit << (self.length / 2);
        self.put(byte ^ low_bit, out);
    }

    fn put(&mut self, byte: u8, out: &mut impl Extend<u8>) {
        self.frame[self.length] = byte;
        self.length = (self.length + 1) % ROOM;
        if self.length == 0 {
            out.extend(core::mem::take(&mut self.frame));
            self.frames = (self.frames + 1) % FRAMES_PER_ID;
            if self.frames == 0 {
                self.source = None;
            }
        }
    }
}
