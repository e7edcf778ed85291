use crate::{BlockId, Graph};

/// Hardware remembers at most 64 calls, and spells out the return from any older one.
const CAPACITY: usize = 512;
/// This many places below the oldest call hold none, so that they can be read with no check.
pub(crate) const FLOOR: usize = 3;
/// So many calls can be written in one go.
pub(crate) const BURST: usize = 4;
/// The most calls that are ever open in the middle of a cached path.
pub(crate) const PEAK: usize = 32;

/// The latest calls, which compressed returns go back to. When full, it forgets the older half.
#[derive(Clone, Debug)]
pub struct ReturnStack {
    /// The blocks that end in the calls.
    pub(crate) calls: [BlockId; CAPACITY + BURST],
    pub(crate) depth: usize,
    graph: Option<Graph>,
}

impl Default for ReturnStack {
    fn default() -> Self {
        Self::new()
    }
}

impl ReturnStack {
    /// A stack with no calls.
    pub fn new() -> Self {
        Self { calls: [BlockId::NONE; CAPACITY + BURST], depth: FLOOR, graph: None }
    }

    /// Forgets all calls.
    pub fn clear(&mut self) {
        self.depth = FLOOR;
    }

    /// Renumbers the calls for the graph that is walked from now on. Says whether that is a new one.
    #[inline]
    pub fn move_to(&mut self, graph: &mut Graph) -> bool {
        graph.refresh();
        let is_new = !self.graph.as_ref().is_some_and(|own| own.is(graph));
        if is_new && let Some(old) = self.graph.replace(graph.clone()) {
            for call in &mut self.calls[FLOOR..self.depth] {
                *call = graph.copy_block(&old, *call);
            }
        }
        is_new
    }

    /// Notes that a block took its branch, if that is a call.
    #[inline]
    pub fn push_if_call(&mut self, block: BlockId) {
        // Writing in any case spares a branch that would be hard to predict.
        self.calls[self.depth % CAPACITY] = block;
        self.depth += usize::from(block.pushes_return());
        if self.depth == CAPACITY {
            self.forget();
        }
    }

    #[cold]
    fn forget(&mut self) {
        self.calls.copy_within(CAPACITY / 2..CAPACITY, FLOOR);
        self.depth = FLOOR + CAPACITY / 2;
    }

    /// The block that ends in the latest call, or else [`BlockId::NONE`].
    #[inline]
    pub fn top(&self) -> BlockId {
        self.calls[(self.depth - 1) % CAPACITY]
    }

    /// Drops the latest call, if there is one and `is_return` is set.
    #[inline]
    pub fn pop_if(&mut self, is_return: bool) {
        self.depth = FLOOR.max(self.depth - usize::from(is_return));
    }

    /// Whether no cached path can fill a stack of this depth.
    #[inline]
    pub(crate) fn has_room(depth: usize) -> bool {
        (FLOOR..CAPACITY - PEAK).contains(&depth)
    }
}
