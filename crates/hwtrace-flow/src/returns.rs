use crate::graph::Graph;
use crate::id::BlockId;

/// Intel PT remembers 64 calls (SDM, "Indirect Transfer Compression for Returns (RET)"). The return
/// from any older one has an address in the trace.
const CAPACITY: usize = 256;
/// So many calls are read or written in one go. There are as many places below the oldest call and
/// above the latest, so that this needs no check.
pub(crate) const PATH_CALLS: usize = 7;
const MARGIN: usize = PATH_CALLS;
/// The most calls that are ever open in the middle of a cached path.
pub(crate) const MAX_PATH_DEPTH: usize = 32;

/// The latest calls, which compressed returns go back to.
#[derive(Clone, Debug)]
pub struct ReturnStack {
    /// The blocks that end in the calls, as a ring.
    calls: [BlockId; MARGIN + CAPACITY + PATH_CALLS],
    pub(crate) depth: usize,
    pub(crate) is_needed: bool,
    pub(crate) has_been_used: bool,
    graph: Option<Graph>,
}

impl ReturnStack {
    /// A stack with no calls. Unless returns may be compressed, it need not be kept up to date.
    pub fn new(compresses_returns: bool) -> Self {
        let calls = [BlockId::NONE; MARGIN + CAPACITY + PATH_CALLS];
        Self { calls, depth: 0, is_needed: compresses_returns, has_been_used: false, graph: None }
    }

    /// Forgets all calls.
    pub fn clear(&mut self) {
        self.depth = 0;
    }

    /// Renumbers the calls for the graph that is walked from now on. Says whether that is a new one.
    #[inline]
    pub fn move_to(&mut self, graph: &mut Graph) -> bool {
        graph.refresh();
        let is_new = !self.graph.as_ref().is_some_and(|own| own.is(graph));
        if is_new && let Some(old) = self.graph.replace(graph.clone()) {
            for call in self.calls[MARGIN..][..self.depth.min(CAPACITY)]
                .iter_mut()
                .filter(|it| it.is_some())
            {
                *call = graph.copy_block(&old, *call);
            }
        }
        is_new
    }

    /// Notes that a block took its branch, if that is a call.
    #[inline]
    pub fn push_if_call(&mut self, block: BlockId) {
        // Writing in any case spares a branch that would be hard to predict.
        self.calls[MARGIN + self.depth % CAPACITY] = block;
        self.depth = self.depth.wrapping_add(block.pushes_return().into());
    }

    /// The block that ends in the latest call, or else [`BlockId::NONE`].
    #[inline]
    pub fn top(&self) -> BlockId {
        self.depth.checked_sub(1).map_or(BlockId::NONE, |top| self.calls[MARGIN + top % CAPACITY])
    }

    /// Drops the latest call, if there is one and `is_return` is set.
    #[inline]
    pub fn pop_if(&mut self, is_return: bool) {
        self.depth = self.depth.saturating_sub(is_return.into());
    }

    /// Drops the latest call, which a compressed return has gone back to.
    #[inline]
    pub fn take(&mut self) {
        self.has_been_used = true;
        self.pop_if(true);
    }

    /// The latest calls at a depth that [has room](Self::has_room), latest last.
    #[inline]
    pub(crate) fn below(&self, depth: usize) -> [BlockId; PATH_CALLS] {
        core::array::from_fn(|place| self.calls[depth + place])
    }

    /// Writes calls from such a depth on.
    #[inline]
    pub(crate) fn write(&mut self, depth: usize, calls: &[BlockId; PATH_CALLS]) {
        self.calls[MARGIN + depth..][..PATH_CALLS].copy_from_slice(calls);
    }

    /// Whether no cached path can make the ring wrap from this depth.
    #[inline]
    pub(crate) fn has_room(depth: usize) -> bool {
        depth < CAPACITY - MAX_PATH_DEPTH
    }
}
