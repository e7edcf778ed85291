//! Finds PSB packets, the only places where decoding can start.
//!
//! See the SDM, "Packet Stream Boundary (PSB) Packet".

pub(crate) const PSB: [u8; 16] = 0x8202_8202_8202_8202_8202_8202_8202_8202_u128.to_le_bytes();

/// The offset of the first PSB packet.
///
/// ```
/// let mut trace = vec![0x2d, 0x02, 0x82]; // A TIP whose address looks like a part of a PSB.
/// hwtrace_pt::Packet::Psb.encode(&mut trace);
/// assert_eq!(hwtrace_pt::find_psb(&trace), Some(3));
/// ```
pub fn find_psb(bytes: &[u8]) -> Option<usize> {
    let mut search = Search::default();
    let (taken, excess) = search.feed(bytes).or_else(|| Some((bytes.len(), search.excess()?)))?;
    Some(taken - excess - PSB.len())
}

/// A search that goes on from one slice to the next.
///
/// The packet before a PSB may end in the same pattern, so the PSB is the end of the whole run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Search {
    run: u64,
}

impl Search {
    /// A search from a bad packet, which may be the rest of a PSB whose start a cut packet took.
    #[cfg(feature = "flow")]
    pub(crate) fn after_damage() -> Self {
        const LONGEST_PAYLOAD: u64 = 10;
        Self { run: LONGEST_PAYLOAD }
    }

    /// A search from a bad packet just after a PSB. If the pattern goes on, the PSB was its end.
    #[cfg(feature = "flow")]
    pub(crate) fn after_psb() -> Self {
        Self { run: PSB.len() as u64 - 2 }
    }

    /// How many bytes were taken, and how many of them (0 or 1) begin the packet after the PSB.
    pub(crate) fn feed(&mut self, bytes: &[u8]) -> Option<(usize, usize)> {
        let mut index = 0;
        while let Some(&byte) = bytes.get(index) {
            if byte == PSB[self.run as usize % 2] {
                self.run += 1;
            } else if let Some(excess) = self.excess() {
                return Some((index, excess));
            } else {
                self.run = (byte == PSB[0]).into();
                if let skipped @ 1.. = psb_free_prefix(&bytes[index..]) {
                    (index, self.run) = (index + skipped, 0);
                    continue;
                }
            }
            index += 1;
        }
        None
    }

    fn excess(self) -> Option<usize> {
        (self.run >= PSB.len() as u64).then_some(self.run as usize % 2)
    }
}

/// A number of bytes at which no PSB starts. A PSB covers a whole word, wherever words begin.
fn psb_free_prefix(bytes: &[u8]) -> usize {
    const WORD: u64 = u128::from_le_bytes(PSB) as u64;
    let is_pattern =
        |word: &&[u8; 8]| [WORD, WORD.rotate_left(8)].contains(&u64::from_le_bytes(**word));
    let others = bytes.as_chunks().0.iter().take_while(|word| !is_pattern(word)).count();
    8 * others.saturating_sub(1)
}
