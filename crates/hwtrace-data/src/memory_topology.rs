//! The MEM_TOPOLOGY section: which NUMA node has each block of physical memory.

use hwtrace_abi::{Encoder, Error, Reader};

use crate::encoding::check_length;

const VERSION: u64 = 1;

/// Which NUMA node has each block of physical memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryTopology {
    block_size: u64,
    /// Each node's number, and a bit for each block.
    nodes: Vec<(u32, Vec<u64>)>,
}

impl MemoryTopology {
    /// A machine whose blocks have this many bytes, and which has no nodes yet.
    pub fn new(block_size: u64) -> Self {
        Self { block_size, nodes: Vec::new() }
    }

    /// Adds a node, with the numbers of its blocks.
    #[must_use]
    pub fn with_node(mut self, number: u32, blocks: impl IntoIterator<Item = u32>) -> Self {
        let mut bits = Vec::new();
        for block in blocks {
            let word = block as usize / 64;
            bits.resize(bits.len().max(word + 1), 0);
            bits[word] |= 1 << (block % 64);
        }
        self.nodes.push((number, bits));
        self
    }

    /// The size of a block in bytes.
    pub fn block_size(&self) -> u64 {
        self.block_size
    }

    /// The node that has a physical address. It is `None` in a block that two nodes share.
    pub fn node_of(&self, address: u64) -> Option<u32> {
        let block = address.checked_div(self.block_size)?;
        let word = usize::try_from(block / 64).ok()?;
        let has = |bits: &[u64]| bits.get(word).is_some_and(|it| it >> (block % 64) & 1 != 0);
        let mut owners = self.nodes.iter().filter(|(_, bits)| has(bits));
        let (number, _) = owners.next()?;
        owners.next().is_none().then_some(*number)
    }

    /// `None` for a later version.
    pub(crate) fn read(r: &mut Reader<'_>) -> Result<Option<Self>, Error> {
        if r.u64("version")? != VERSION {
            return Ok(None);
        }
        let mut topology = Self::new(r.u64("block size")?);
        for _ in 0..r.u64("count")? {
            check_length(topology.nodes.len() + 1)?;
            // The size comes twice: in the node, and again in its bitmap.
            let (number, _, size) = (r.u64("node")?, r.u64("size")?, r.u64("size")?);
            let bits = r.words(size.div_ceil(64), "blocks")?;
            topology.nodes.push((number as u32, bits.iter().collect()));
        }
        Ok(Some(topology))
    }

    pub(crate) fn write(&self, out: &mut Encoder<'_>) {
        out.u64(VERSION).u64(self.block_size).u64(self.nodes.len() as u64);
        for (number, bits) in &self.nodes {
            let size = 64 * bits.len() as u64;
            out.u64((*number).into()).u64(size).u64(size).words(bits.iter().copied());
        }
    }
}
