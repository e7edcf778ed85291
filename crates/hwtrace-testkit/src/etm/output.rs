//! The back end of a tracer: it gathers atoms, speculates and counts cycles.

use fastrand::Rng;
use hwtrace_etm::{Address, Atoms, Encoder, Packet, TraceInfo};

use super::Options;

const CYCLE_THRESHOLD: u32 = 4;
/// The most P0 elements on a wrong path.
const WRONG_PATH: u32 = 3;

#[derive(Clone, Debug)]
pub(super) struct Output {
    options: Options,
    encoder: Encoder,
    bytes: Vec<u8>,
    /// The length at the last A-sync.
    synced: usize,
    atoms: Vec<bool>,
    /// How many P0 elements have yet to be committed.
    depth: u32,
    rng: Rng,
}

impl Output {
    pub(super) fn new(options: Options, seed: u64) -> Self {
        let (encoder, rng) = (Encoder::new(options.config()), Rng::with_seed(seed));
        Self { options, encoder, bytes: Vec::new(), synced: 0, atoms: Vec::new(), depth: 0, rng }
    }

    /// Commits everything, and gives the bytes since the last call.
    pub(super) fn take(&mut self) -> Vec<u8> {
        self.commit(self.depth);
        self.flush();
        self.synced = 0;
        std::mem::take(&mut self.bytes)
    }

    pub(super) fn needs_sync(&self) -> bool {
        self.bytes.len() - self.synced >= self.options.sync_bytes
    }

    pub(super) fn sync(&mut self) {
        if self.rng.bool() {
            self.commit(self.depth);
        }
        self.put(Packet::Async);
        self.synced = self.bytes.len();
        let mut info = TraceInfo::default();
        info.speculation_depth = self.depth;
        if self.options.cycle_counts {
            (info.flags, info.cycle_threshold) = (1, CYCLE_THRESHOLD);
        }
        self.put(Packet::TraceInfo(info));
    }

    /// Writes a packet that is no P0 element.
    pub(super) fn put(&mut self, packet: Packet) {
        self.flush();
        self.encoder.encode(packet, &mut self.bytes);
    }

    /// Writes the packets of one P0 element.
    pub(super) fn element(&mut self, packets: &[Packet]) {
        self.speculate();
        for &packet in packets {
            self.put(packet);
        }
        self.deepen();
    }

    pub(super) fn atom(&mut self, is_taken: bool) {
        self.speculate();
        let is_mispredicted = self.mispredicts();
        self.atoms.push(is_taken != is_mispredicted);
        self.deepen();
        if is_mispredicted {
            let count = self.rng.u32(..=WRONG_PATH);
            self.wrong_address();
            self.wrong_path(count, true);
        } else if self.atoms.len() >= 24 {
            self.flush();
        }
    }

    /// What may come before a P0 element.
    fn speculate(&mut self) {
        if self.options.cycle_counts && self.rng.u8(..4) == 0 {
            let commits = self.rng.u32(..=self.depth);
            let cycles = Some(CYCLE_THRESHOLD + (self.rng.u32(..4096) >> self.rng.u8(..12)));
            self.put(Packet::CycleCount { cycles, commits });
            self.depth -= commits;
        } else if self.depth > 0 && self.rng.u8(..8) == 0 {
            let count = self.rng.u32(..=self.depth);
            self.commit(count);
        }
        if self.mispredicts() {
            let count = self.rng.u32(1..=WRONG_PATH);
            self.wrong_path(count, false);
        }
    }

    /// If it does, there is room for a wrong path and an atom before it.
    fn mispredicts(&mut self) -> bool {
        let Some(room) = self.options.speculation.checked_sub(WRONG_PATH + 1) else { return false };
        let mispredicts = self.rng.u8(..12) == 0;
        if mispredicts {
            self.commit(self.depth.saturating_sub(room));
        }
        mispredicts
    }

    fn wrong_path(&mut self, count: u32, mispredicts: bool) {
        let in_packet = u32::from(count > 0 && self.rng.bool());
        for _ in in_packet..count {
            self.atoms.push(self.rng.bool());
            self.wrong_address();
        }
        let atoms = Atoms::from_iter((0..in_packet).map(|_| self.rng.bool()));
        self.put(Packet::Cancel { atoms, count, mispredicts });
    }

    fn wrong_address(&mut self) {
        if self.rng.u8(..4) == 0 {
            let address = Address::new(self.rng.u64(..1 << 24), false);
            self.put(Packet::Address(address, None));
        }
    }

    /// Whatever exceeds the deepest speculation commits itself.
    fn deepen(&mut self) {
        self.depth = (self.depth + 1).min(self.options.speculation);
    }

    fn commit(&mut self, count: u32) {
        if count > 0 {
            self.put(Packet::Commit(count));
            self.depth -= count;
        }
    }

    fn flush(&mut self) {
        if !self.atoms.is_empty() {
            self.encoder.encode(Packet::Atoms(self.atoms.drain(..).collect()), &mut self.bytes);
        }
    }
}
