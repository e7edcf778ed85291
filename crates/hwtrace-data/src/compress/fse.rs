//! Finite State Entropy, for writing. See RFC 8878, 4.1.

/// More than any kind of code has.
const SYMBOLS: usize = 64;
/// The highest accuracy that every kind of code may have.
const MAX_LOG: u32 = 8;
const RLE_MODE: u8 = 1;
const FSE_MODE: u8 = 2;

/// Appends bits, the least significant first.
pub(super) struct Bits<'a> {
    out: &'a mut Vec<u8>,
    held: u64,
    count: u32,
}

impl<'a> Bits<'a> {
    pub(super) fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, held: 0, count: 0 }
    }

    /// Appends the lowest `width` bits of the value.
    pub(super) fn push(&mut self, value: u32, width: u32) {
        self.held |= (u64::from(value) & ((1 << width) - 1)) << self.count;
        self.count += width;
        if self.count >= 32 {
            self.out.extend_from_slice(&(self.held as u32).to_le_bytes());
            (self.held, self.count) = (self.held >> 32, self.count - 32);
        }
    }

    pub(super) fn finish(self) {
        self.out.extend(&self.held.to_le_bytes()[..self.count.div_ceil(8) as usize]);
    }
}

/// The code for one block's symbols of one kind. A state is a cell's index plus the table's size.
pub(super) struct Table {
    /// 0 if there is only one symbol, which then takes no bits.
    log: u32,
    /// How many cells each symbol has.
    shares: [u32; SYMBOLS],
    /// Where its states start in `states`.
    starts: [u32; SYMBOLS],
    states: [u16; 1 << MAX_LOG],
}

impl Table {
    pub(super) fn new(symbols: impl ExactSizeIterator<Item = u8>) -> Self {
        let (total, mut counts) = (symbols.len() as u32, [0; SYMBOLS]);
        symbols.for_each(|symbol| counts[usize::from(symbol)] += 1);
        let log = if counts.contains(&total) { 0 } else { total.ilog2().clamp(6, MAX_LOG) };
        let (size, shares) = (1 << log, shares(counts, total, 1 << log));

        let (mut cells, mut starts) = ([0; 1 << MAX_LOG], [0; SYMBOLS]);
        let (mut cell, mut start) = (0, 0);
        for (symbol, &share) in shares.iter().enumerate() {
            starts[symbol] = start;
            start += share;
            for _ in 0..share {
                cells[cell] = symbol;
                cell = (cell + size / 2 + size / 8 + 3) % size;
            }
        }
        let (mut states, mut next) = ([0; 1 << MAX_LOG], starts);
        for (cell, &symbol) in cells[..size].iter().enumerate() {
            states[next[symbol] as usize] = (size + cell) as u16;
            next[symbol] += 1;
        }
        Self { log, shares, starts, states }
    }

    pub(super) fn mode(&self) -> u8 {
        if self.log == 0 { RLE_MODE } else { FSE_MODE }
    }

    /// Appends what the decoder builds the same table from.
    pub(super) fn describe(&self, out: &mut Vec<u8>) {
        if self.log == 0 {
            out.extend(self.shares.iter().position(|&share| share > 0).map(|symbol| symbol as u8));
            return;
        }
        let (mut bits, mut shares) = (Bits::new(out), self.shares.iter().peekable());
        bits.push(self.log - 5, 4);
        let mut largest = (1u32 << self.log) + 1;
        while let Some(&share) = shares.next().filter(|_| largest > 1) {
            // The values that cannot occur let the smallest ones save a bit.
            let (value, width) = (share + 1, largest.ilog2() + 1);
            let spare = (1 << width) - 1 - largest;
            if value < spare {
                bits.push(value, width - 1);
            } else {
                bits.push(if value >> (width - 1) == 0 { value } else { value + spare }, width);
            }
            largest -= share;
            if share == 0 {
                let zeros = std::iter::from_fn(|| shares.next_if_eq(&&0)).count() as u32;
                (0..zeros / 3).for_each(|_| bits.push(3, 2));
                bits.push(zeros % 3, 2);
            }
        }
        bits.finish();
    }

    pub(super) fn first_state(&self, symbol: u8) -> u32 {
        self.states[self.starts[usize::from(symbol)] as usize].into()
    }

    /// Gives a state of this symbol, and writes the bits that lead from there to `state`.
    pub(super) fn step(&self, state: u32, symbol: u8, bits: &mut Bits<'_>) -> u32 {
        let (share, start) = (self.shares[usize::from(symbol)], self.starts[usize::from(symbol)]);
        let most = self.log - share.ilog2();
        let width = most - u32::from(state >> most < share);
        bits.push(state, width);
        self.states[(start + (state >> width) - share) as usize].into()
    }

    pub(super) fn write_state(&self, state: u32, bits: &mut Bits<'_>) {
        bits.push(state, self.log);
    }
}

/// Scales the counts to a sum of `size`, and leaves at least 1 to each symbol that occurs.
fn shares(counts: [u32; SYMBOLS], total: u32, size: u32) -> [u32; SYMBOLS] {
    let mut shares = counts.map(|count| (count * size / total).max(count.min(1)));
    let mut sum: u32 = shares.iter().sum();
    while let Some(largest) = shares.iter_mut().max().filter(|_| sum != size) {
        let corrected = if sum < size { *largest + size - sum } else { *largest - 1 };
        sum = sum + corrected - std::mem::replace(largest, corrected);
    }
    shares
}
