use hwtrace_flow::{Cache, Code, EdgeId};

use super::event::Event;
use super::follow::Follower;
use super::queue::Queue;
use super::reader::Reader;
use crate::Config;

/// So many bytes are read ahead at a time, so that their elements stay in the nearest cache.
const STRIDE: usize = 2048;

/// Follows one tracer's bytes, which it takes in pieces of any size.
///
/// It borrows nothing. So between two events the caller may change the code, as a system call or a
/// switch of threads would have done, or go on with another cache.
///
/// ```
/// use hwtrace_etm::Config;
/// use hwtrace_etm::flow::{Cache, Decoder, Event, Image};
///
/// // subs x0, x0, #1; b.ne 0x1000; ret
/// let code = [0xf100_0400u32, 0x54ff_ffe1, 0xd65f_03c0].map(u32::to_le_bytes).concat();
/// let mut image = Image::new();
/// image.add(0x1000, &code);
/// let mut trace = vec![0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80]; // A-sync
/// trace.extend([0x01, 0x00, 0x04]); // Trace Info, Trace On
/// trace.extend([0x82, 0x00, 0x08, 0x00, 0x00, 0x30]); // 0x1000, at EL0 in AArch64
/// trace.extend([0xfd, 0x95, 0x80, 0x10]); // ENE, 0x2000
///
/// let (mut decoder, mut cache, mut instructions) = (Decoder::new(Config::new()), Cache::new(), 0);
/// for mut piece in trace.chunks(5).chain([&[][..]]) {
///     if piece.is_empty() {
///         decoder.end();
///     }
///     while let Some(event) = decoder.decode(&mut piece, &mut cache, &image) {
///         instructions += match event {
///             Event::Walk => decoder.walk().iter().map(|&id| cache.graph().instructions(id)).sum(),
///             Event::Edge(edge, _) => edge.instructions(),
///             Event::Error(error) => return Err(error),
///             _ => 0,
///         };
///     }
/// }
/// assert_eq!(instructions, 5);
/// # Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Decoder {
    reader: Reader,
    queue: Queue,
    follower: Follower,
}

impl Decoder {
    /// A decoder that will start at the first A-sync. Frames must have been taken off its input.
    pub fn new(config: Config) -> Self {
        Self {
            reader: Reader::new(config),
            queue: Queue::default(),
            follower: Follower::new(config),
        }
    }

    /// The same, with no [`Event::Cycles`]. If the trace has cycle counts, that is much faster.
    #[must_use]
    pub fn without_cycles(mut self) -> Self {
        self.reader.keeps_cycles = false;
        self
    }

    /// The same, one block at a time by the plain rules. It is there to check the fast walk against.
    #[must_use]
    pub fn without_fast_walk(mut self) -> Self {
        self.follower.uses_fast_walk = false;
        self
    }

    /// Takes bytes from the front of `input` until it has an event. `None` asks for more of them.
    ///
    /// It reads ahead, so events may be left when `input` is used up. The last branches wait for
    /// what follows them, or for [`end`](Self::end).
    pub fn decode(
        &mut self,
        input: &mut &[u8],
        cache: &mut Cache,
        code: &(impl Code + ?Sized),
    ) -> Option<Event> {
        loop {
            let event = self.follower.next(&mut self.queue, cache, code);
            if event.is_some() || input.is_empty() {
                return event;
            }
            let bytes;
            (bytes, *input) = input.split_at(input.len().min(STRIDE));
            self.reader.read(bytes, false, &mut self.queue);
        }
    }

    /// Says that the buffer ends, or that trace is missing, after the bytes that have been taken.
    ///
    /// [`decode`](Self::decode) then gives the last events, and starts afresh on any more input.
    pub fn end(&mut self) {
        self.reader.read(&[], true, &mut self.queue);
    }

    /// The edges of the [`Event::Walk`] that was just returned, by their numbers in the cache's graph.
    #[inline]
    pub fn walk(&self) -> &[EdgeId] {
        self.follower.state.walk.edges()
    }

    /// The next instruction, after any event but a walk. There is none while the flow is lost.
    pub fn ip(&self) -> Option<u64> {
        let state = &self.follower.state;
        Some(super::state::in_context(state.ip?, state.context?).value())
    }

    /// The offset of the last A-sync that the walk has passed, whether or not it settled everything.
    pub fn last_async(&self) -> Option<u64> {
        self.follower.last_async
    }
}
