/// Hardware remembers 64 calls, and spells out the return from any older one.
const CAPACITY: usize = 128;

/// The return addresses of the latest calls, which compressed returns go to.
#[derive(Clone, Debug)]
pub(super) struct Returns {
    ring: [u64; CAPACITY],
    depth: usize,
}

impl Returns {
    pub(super) fn new() -> Self {
        Self { ring: [0; CAPACITY], depth: 0 }
    }

    pub(super) fn clear(&mut self) {
        self.depth = 0;
    }

    /// Writing in any case spares a branch that would be hard to predict.
    #[inline(always)]
    pub(super) fn push_if(&mut self, is_call: bool, address: u64) {
        self.ring[self.depth % CAPACITY] = address;
        self.depth = self.depth.wrapping_add(is_call.into());
    }

    #[inline(always)]
    pub(super) fn top(&self) -> Option<u64> {
        Some(self.ring[self.depth.checked_sub(1)? % CAPACITY])
    }

    #[inline(always)]
    pub(super) fn pop_if(&mut self, is_return: bool) {
        self.depth = self.depth.saturating_sub(is_return.into());
    }
}
