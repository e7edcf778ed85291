use crate::TraceId;

/// The size of a frame.
pub const FRAME_BYTES: usize = 16;

/// It may lie between frames. No frame starts with it, since the id 0x7f is never used.
const SYNC: [u8; 4] = [0xff, 0xff, 0xff, 0x7f];
const SYNCS_IN_BARRIER: u8 = 4;

/// What frames hold, apart from filler and the bytes of reserved ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Item<'a> {
    /// The next bytes of one source's stream.
    Trace(TraceId, &'a [u8]),
    /// Bytes that come before any id does, as at the start of a buffer that has wrapped.
    Unowned(&'a [u8]),
    /// Linux's mark that trace was lost here. Every stream may go on in the middle of a packet.
    Barrier,
}

/// Unpacks the frames of one sink, however their bytes are cut up.
///
/// The first byte must be the start of a frame. Use a new one wherever bytes are missing.
#[derive(Clone, Debug, Default)]
pub struct Deformatter {
    source: Option<u8>,
    /// How many sync words have come in a row.
    syncs: u8,
    partial: [u8; FRAME_BYTES],
    held: usize,
}

impl Deformatter {
    /// One that has seen no id yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Hands over all that these bytes complete, in order.
    pub fn feed(&mut self, mut bytes: &[u8], mut take: impl FnMut(Item<'_>)) {
        while let [byte, rest @ ..] = bytes {
            match bytes.split_first_chunk() {
                Some((frame, rest)) if self.held == 0 && !bytes.starts_with(&SYNC) => {
                    self.unpack(frame, &mut take);
                    bytes = rest;
                }
                _ => {
                    self.hold(*byte, &mut take);
                    bytes = rest;
                }
            }
        }
    }

    /// How many bytes wait for the rest of their frame. A frame's last byte is needed to read any.
    pub fn pending(&self) -> usize {
        self.held
    }

    fn hold(&mut self, byte: u8, take: &mut impl FnMut(Item<'_>)) {
        self.partial[self.held] = byte;
        self.held += 1;
        if self.partial[..self.held] == SYNC {
            (self.held, self.syncs) = (0, (self.syncs + 1) % SYNCS_IN_BARRIER);
            if self.syncs == 0 {
                self.source = None;
                take(Item::Barrier);
            }
        } else if self.held == FRAME_BYTES {
            self.held = 0;
            self.unpack(&{ self.partial }, take);
        }
    }

    /// Each even byte is an id or data, as its low bit says, and has a flag in the last byte.
    #[inline]
    fn unpack(&mut self, frame: &[u8; FRAME_BYTES], take: &mut impl FnMut(Item<'_>)) {
        self.syncs = 0;
        let [mut data @ .., flags] = *frame;
        let mut start = 0;
        for at in (0..data.len()).step_by(2) {
            let (byte, flag) = (data[at], flags >> (at / 2) & 1);
            if byte & 1 == 0 {
                data[at] |= flag;
                continue;
            }
            // The flag of an id says that the byte after it is still the old source's.
            let late = data.get(at + 1).copied().filter(|_| flag == 1);
            data[at] = late.unwrap_or(0);
            let late = usize::from(late.is_some());
            self.emit(&data[start..at + late], take);
            (self.source, start) = (Some(byte >> 1), at + 1 + late);
        }
        self.emit(&data[start..], take);
    }

    #[inline]
    fn emit(&self, bytes: &[u8], take: &mut impl FnMut(Item<'_>)) {
        match self.source.map(TraceId::new) {
            _ if bytes.is_empty() => {}
            Some(Some(id)) => take(Item::Trace(id, bytes)),
            Some(None) => {}
            None => take(Item::Unowned(bytes)),
        }
    }
}
