//! Unpacks frames of the trace formatter protocol (CoreSight Architecture Specification, IHI 0029).

use crate::TraceId;

/// The size of a frame.
pub const FRAME_BYTES: usize = 16;

/// It may lie between frames. No frame starts with it, since the id 0x7f is never used.
const SYNC: [u8; 4] = [0xff, 0xff, 0xff, 0x7f];
const SYNCS_IN_BARRIER: u8 = 4;
/// The low bit of each even byte of a frame.
const LOW_BITS: u128 = u128::MAX / 0xffff;
/// By a frame's last byte, those low bits as its flags give them.
static FLAG_BITS: [u128; 256] = {
    let (mut table, mut flags) = ([0; 256], 1);
    while flags < table.len() {
        table[flags] = table[flags / 2] << 16 | flags as u128 & 1;
        flags += 1;
    }
    table
};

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

    /// Takes frames from the front of `input`, and hands over one source's bytes alone.
    ///
    /// It passes over the others' many times as fast as [`feed`](Self::feed) would. It stops after the
    /// frame that gives `enough` bytes in all, or after a barrier, and says whether it met that.
    #[inline]
    pub fn extract(
        &mut self,
        id: TraceId,
        input: &mut &[u8],
        enough: usize,
        mut take: impl FnMut(&[u8]),
    ) -> bool {
        let (mut taken, mut is_barrier) = (0, false);
        while taken < enough && !is_barrier && !input.is_empty() {
            let mut pick = |item: Item<'_>| match item {
                Item::Trace(source, bytes) if source == id => {
                    take(bytes);
                    taken += bytes.len();
                }
                Item::Barrier => is_barrier = true,
                _ => {}
            };
            match input.split_first_chunk() {
                Some((frame, rest)) if self.held == 0 && !input.starts_with(&SYNC) => {
                    if self.source == Some(id.get()) || selects(frame, id) {
                        self.unpack(frame, &mut pick);
                    } else {
                        self.pass(frame);
                    }
                    *input = rest;
                }
                _ => {
                    self.hold(input[0], &mut pick);
                    *input = &input[1..];
                }
            }
        }
        is_barrier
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
        let word = u128::from_le_bytes(*frame);
        if word & LOW_BITS == 0 {
            return self
                .emit(&(word | FLAG_BITS[usize::from(flags)]).to_le_bytes()[..data.len()], take);
        }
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

    /// Notes only which source a frame leaves selected.
    #[inline]
    fn pass(&mut self, frame: &[u8; FRAME_BYTES]) {
        self.syncs = 0;
        if let Some(bit) = (u128::from_le_bytes(*frame) & LOW_BITS).checked_ilog2() {
            self.source = Some(frame[bit as usize / 8] >> 1);
        }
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

/// Whether a frame selects a source anywhere.
#[inline]
fn selects(frame: &[u8; FRAME_BYTES], id: TraceId) -> bool {
    let differences = (u128::from_le_bytes(*frame) ^ (LOW_BITS * u128::from(id.get() << 1 | 1)))
        & (LOW_BITS * 0xff);
    // Only a byte that is 0 carries nothing into the one above.
    (differences + LOW_BITS * 0xff) >> 8 & LOW_BITS != LOW_BITS
}
