//! A stream of bytes, in pieces of any size, into records.

use core::iter::FusedIterator;

use crate::assembler::Assembler;
use crate::layout::{MAX_LEN, WINDOW_LEN};
use crate::layout_cache::{Layouts, PADDED_LEN, RecordView};
use crate::packet::{MAX_PACKET_LEN, NoPacket, is_alignment};
use crate::{Error, Packet, Record};

/// Decodes records from a stream that arrives in pieces.
///
/// How the stream is split makes no difference to the results.
///
/// ```
/// use hwtrace_spe::{CodeAddress, Decoder, Record};
///
/// let record = Record::default().with_pc(CodeAddress::new(0x40_1000, 0)).with_total_latency(7);
/// let mut trace = Vec::new();
/// record.encode(&mut trace);
///
/// let mut decoder = Decoder::new();
/// let mut records = Vec::new();
/// for mut piece in trace.chunks(5) {
///     while let Some(result) = decoder.decode(&mut piece) {
///         records.push(result?);
///     }
/// }
/// assert_eq!(decoder.finish(), None);
/// assert_eq!(records, [record]);
/// # Ok::<(), hwtrace_spe::Error>(())
/// ```
///
/// # Damage
///
/// A record that holds a bad packet or has lost its end gives one [`Error`] and no [`Record`].
/// Decoding resumes after its terminator or at a second PC packet, whichever comes first. Packets
/// with an unknown index are skipped, and a terminator with no known packet before it gives
/// nothing. SPE has no checksum, so damage to a payload goes unseen.
///
/// # Speed
///
/// A decoder learns the record layouts that the core uses, and reads those several times faster.
/// For many short streams, reuse one decoder: [`finish`](Self::finish) keeps what it has learned.
#[derive(Clone, Debug, Default)]
pub struct Decoder {
    assembler: Assembler,
    /// The beginning of a packet that the end of a piece cut.
    carry: [u8; MAX_PACKET_LEN],
    carry_len: usize,
    position: u64,
    layouts: Layouts,
}

impl Decoder {
    /// A decoder at the start of a stream.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// The next record or error, after which `input` holds the bytes that follow it.
    ///
    /// `None` means that `input` is used up. The decoder keeps any half-read record for the next
    /// piece.
    // With plain `#[inline]` on this path, `report` of SPE runs 11% more instructions.
    #[inline(always)]
    pub fn decode(&mut self, input: &mut &[u8]) -> Option<Result<Record, Error>> {
        if let Some(record) = self.decode_quickly(input) {
            return Some(Ok(record));
        }
        self.decode_slowly(input)
    }

    /// Passes on views of the records at the front of `input`, for as long as `take` says to go on.
    ///
    /// It stops at anything but a whole record with a known layout. [`decode`](Self::decode) that.
    #[inline(always)]
    pub fn decode_views<'t>(
        &mut self,
        input: &mut &'t [u8],
        mut take: impl FnMut(RecordView<'t>, &Layouts) -> bool,
    ) {
        if !self.assembler.is_idle() || self.carry_len != 0 {
            return;
        }
        let rest = if self.layouts.is_padded() {
            take_views::<PADDED_LEN>(&self.layouts, input, &mut take)
        } else {
            take_views::<MAX_LEN>(&self.layouts, input, &mut take)
        };
        self.consume(input, input.len() - rest.len());
    }

    /// The layouts that it has learned, with which to read its views.
    #[inline]
    pub fn layouts(&self) -> &Layouts {
        &self.layouts
    }

    /// Ends the stream, and reports a record that this cuts. Trailing padding is no error.
    ///
    /// The decoder is then at position 0 of a new stream.
    pub fn finish(&mut self) -> Option<Error> {
        let carry = &self.carry[..self.carry_len];
        if !carry.is_empty() && !is_alignment(carry) {
            self.assembler.begin(self.carry_offset());
        }
        (self.position, self.carry_len) = (0, 0);
        self.assembler.cut()
    }

    /// How many bytes of the stream have been consumed.
    #[inline]
    pub fn position(&self) -> u64 {
        self.position
    }

    #[inline]
    fn consume(&mut self, input: &mut &[u8], len: usize) {
        *input = &input[len..];
        self.position += len as u64;
    }

    fn carry_offset(&self) -> u64 {
        self.position - self.carry_len as u64
    }

    #[inline(always)]
    fn decode_quickly(&mut self, input: &mut &[u8]) -> Option<Record> {
        let mut record = None;
        self.decode_views(
            input,
            #[inline(always)]
            |view, layouts| {
                record = Some(layouts.record(view));
                false
            },
        );
        record
    }

    #[inline(never)]
    fn decode_slowly(&mut self, input: &mut &[u8]) -> Option<Result<Record, Error>> {
        if input.is_empty() {
            return None;
        }
        if self.carry_len != 0 {
            return self.complete_packet(input).or_else(|| self.decode_packets(input));
        }
        if !self.assembler.is_idle() {
            return self.decode_packets(input);
        }
        if let Some(record) = self.decode_near_end(input) {
            return Some(Ok(record));
        }
        let before = *input;
        let result = self.decode_packets(input);
        if let Some(Ok(_)) = result {
            self.layouts.missed(&before[..before.len() - input.len()]);
        }
        result
    }

    /// The fast path for the last records of a piece, where less than a window is left.
    fn decode_near_end(&mut self, input: &mut &[u8]) -> Option<Record> {
        if input.len() >= WINDOW_LEN {
            return None;
        }
        let mut window = [0; WINDOW_LEN];
        let head = &input[..input.len().min(MAX_LEN)];
        window[..head.len()].copy_from_slice(head);
        let (view, len) =
            self.layouts.find::<MAX_LEN>(&window).filter(|&(_, len)| len <= input.len())?;
        self.consume(input, len);
        Some(self.layouts.record(view))
    }

    fn decode_packets(&mut self, input: &mut &[u8]) -> Option<Result<Record, Error>> {
        while !input.is_empty() {
            let offset = self.position;
            match Packet::parse(input, offset) {
                Ok((Packet::Pad, len)) => self.consume(input, len + leading_zeros(&input[len..])),
                Ok((packet, len)) => {
                    self.consume(input, len);
                    if let Some(result) = self.assembler.push(packet, offset) {
                        return Some(result);
                    }
                }
                Err(NoPacket::Bad) => {
                    self.consume(input, 1);
                    if let Some(error) = self.assembler.damage(offset) {
                        return Some(Err(error));
                    }
                }
                Err(NoPacket::Cut) => {
                    self.carry[..input.len()].copy_from_slice(input);
                    self.carry_len = input.len();
                    self.consume(input, input.len());
                }
            }
        }
        None
    }

    /// Joins the carried beginning of a packet to the rest of it, or to all of a shorter `input`.
    fn complete_packet(&mut self, input: &mut &[u8]) -> Option<Result<Record, Error>> {
        let (offset, carried) = (self.carry_offset(), self.carry_len);
        let joined = MAX_PACKET_LEN.min(carried + input.len());
        self.carry[carried..joined].copy_from_slice(&input[..joined - carried]);
        self.carry_len = 0;
        match Packet::parse(&self.carry[..joined], offset) {
            Ok((packet, len)) => {
                self.consume(input, len - carried);
                self.assembler.push(packet, offset)
            }
            // Only the first byte of an extended header can turn out bad, so no more was carried.
            Err(NoPacket::Bad) => self.assembler.damage(offset).map(Err),
            Err(NoPacket::Cut) => {
                self.carry_len = joined;
                self.consume(input, joined - carried);
                None
            }
        }
    }
}

/// Gives what is left of the bytes. Padded records can be read before the one before is known.
#[inline(always)]
fn take_views<'t, const LEN: usize>(
    layouts: &Layouts,
    mut rest: &'t [u8],
    take: &mut impl FnMut(RecordView<'t>, &Layouts) -> bool,
) -> &'t [u8] {
    loop {
        // Padding before a record depends on the one before, and would multiply the layouts.
        while rest.len() >= size_of::<u128>() && rest[0] == 0 {
            rest = &rest[leading_zeros(rest)..];
        }
        let Some((view, len)) = rest.first_chunk().and_then(|it| layouts.find::<LEN>(it)) else {
            return rest;
        };
        rest = &rest[if LEN == PADDED_LEN { LEN } else { len }..];
        if !take(view, layouts) {
            return rest;
        }
    }
}

/// Some of the zero bytes that begin `bytes`: as many as one load can count.
#[inline]
fn leading_zeros(bytes: &[u8]) -> usize {
    bytes.first_chunk().map_or(0, |word| u128::from_le_bytes(*word).trailing_zeros() as usize / 8)
}

/// An iterator over the records of one whole buffer. It treats damage as [`Decoder`] does.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    decoder: Decoder,
    rest: &'a [u8],
}

impl<'a> Records<'a> {
    /// The records in `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { decoder: Decoder::new(), rest: bytes }
    }
}

impl Iterator for Records<'_> {
    type Item = Result<Record, Error>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if let Some(record) = self.decoder.decode_quickly(&mut self.rest) {
            return Some(Ok(record));
        }
        self.decoder.decode_slowly(&mut self.rest).or_else(|| self.decoder.finish().map(Err))
    }
}

impl FusedIterator for Records<'_> {}
