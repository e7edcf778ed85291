use hwtrace_flow::{Cache, Code, Counts, EdgeId};
use hwtrace_time::Counter;

use super::event::Event;
use super::follow::Follower;
use super::paths::Limits;
use super::state::Tracing;
use crate::packet::NoPacket;
use crate::{Config, ExecMode};

/// Follows one CPU's trace, which it takes in pieces of any size.
///
/// It borrows nothing. So between two events the caller may change the code, as a system call or a
/// switch of threads would have done, or go on with another cache.
///
/// ```
/// use hwtrace_pt::Config;
/// use hwtrace_pt::flow::{Cache, Decoder, Event, Image};
///
/// let mut image = Image::new();
/// image.add(0x1000, &[0xff, 0xc9, 0x75, 0xfc, 0x0f, 0x05]); // dec ecx; jnz 0x1000; syscall
/// let mut trace = [0x02, 0x82].repeat(8); // PSB
/// trace.extend([0x02, 0x23, 0x31, 0x00, 0x10, 0x1c, 0x01]); // PSBEND, TIP.PGE, TNT TTN, TIP.PGD
///
/// let (mut decoder, mut cache, mut instructions) = (Decoder::new(Config::new()), Cache::new(), 0);
/// for mut piece in trace.chunks(5) {
///     while let Some(event) = decoder.decode(&mut piece, &mut cache, &image) {
///         instructions += match event {
///             Event::Walk => decoder.walk().iter().map(|&id| cache.graph().instructions(id)).sum(),
///             Event::Edge(edge) => edge.instructions(),
///             Event::Error(error) => return Err(error),
///             _ => 0,
///         };
///     }
/// }
/// assert_eq!((instructions, decoder.instructions()), (7, 7));
/// # Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Decoder {
    follower: Follower,
    /// The last answer of `next_timestamp`, and the position up to which it holds.
    upcoming: (Option<Counter>, u64),
    psbs_from: u64,
}

impl Decoder {
    /// A decoder that will start at the first PSB.
    pub fn new(config: Config) -> Self {
        Self { follower: Follower::new(config), upcoming: (None, 0), psbs_from: 0 }
    }

    /// Takes bytes from the front of `input` up to the next event. `None` asks for more of them.
    pub fn decode(
        &mut self,
        input: &mut &[u8],
        cache: &mut Cache,
        code: &(impl Code + ?Sized),
    ) -> Option<Event> {
        self.follower
            .resume(cache, code, Limits::EVERY_EVENT)
            .or_else(|| self.follower.run(input, cache, code))
    }

    /// As [`decode`](Self::decode), but adds walks to `counts` and goes on, which is much faster.
    ///
    /// Walks from the time `until` on are still events, for the caller to count. With `None`, time
    /// changes nothing, and so the starts and stops of tracing within one space are counted too.
    pub fn count(
        &mut self,
        input: &mut &[u8],
        cache: &mut Cache,
        code: &(impl Code + ?Sized),
        counts: &mut Counts,
        until: Option<Counter>,
    ) -> Option<Event> {
        let (with_stops, psbs_from) = (until.is_none(), self.psbs_from);
        let limits =
            Limits { until: until.map_or(u64::MAX, |until| until.0), with_stops, psbs_from };
        let queued = self.follower.resume(cache, code, limits);
        queued.or_else(|| self.follower.count(input, cache, code, counts))
    }

    /// Lets [`count`](Self::count), where time changes nothing, pass the PSBs before a position too.
    pub fn pass_psbs_before(&mut self, position: u64) {
        self.psbs_from = position;
    }

    /// The edges of the [`Event::Walk`] that was just returned, by their numbers in the cache's graph.
    #[inline]
    pub fn walk(&self) -> &[EdgeId] {
        self.follower.state.walk.edges()
    }

    /// The TSC at the last event, as timing packets tell it. The true time is no earlier.
    #[inline]
    pub fn counter(&self) -> Option<Counter> {
        self.follower.state.latched.reading.map(|reading| reading.counter())
    }

    /// The same, moved on by a [guess](crate::Reading::estimate) at the time spent since the packet.
    pub fn estimate(&self) -> Option<Counter> {
        let latched = self.follower.state.latched;
        Some(latched.reading?.estimate(self.instructions().saturating_sub(latched.instructions)))
    }

    /// The TSC at the next TSC or MTC packet, which the true time cannot have passed.
    ///
    /// `rest` is the trace that has yet to be decoded, up to any loss.
    pub fn next_timestamp<'t>(
        &mut self,
        rest: impl IntoIterator<Item = &'t [u8]>,
    ) -> Option<Counter> {
        if self.position() >= self.upcoming.1 {
            let (mut reader, mut rest) = (self.follower.state.reader.clone(), rest.into_iter());
            let mut found = Err(NoPacket::Cut);
            while found == Err(NoPacket::Cut)
                && let Some(mut input) = rest.next()
            {
                found = reader.next_timestamp(&mut input);
            }
            self.upcoming = (found.ok(), reader.position);
        }
        self.upcoming.0
    }

    /// The TSC at the next PSB that has one. `rest` is the trace that has yet to be decoded.
    ///
    /// Times from MTC and CYC packets are reckoned, and may pass it by a little.
    pub fn next_psb_timestamp<'t>(
        &self,
        rest: impl IntoIterator<Item = &'t [u8]>,
    ) -> Option<Counter> {
        let mut reader = self.follower.state.reader.clone();
        reader.lose(false);
        rest.into_iter().find_map(|mut input| reader.next_psb_timestamp(&mut input))
    }

    /// The next instruction. There is none while tracing is off, or after an error.
    #[inline]
    pub fn ip(&self) -> Option<u64> {
        let state = &self.follower.state;
        (state.tracing == Tracing::On).then_some(state.ip)
    }

    /// The width of the code that comes next.
    pub fn mode(&self) -> ExecMode {
        self.follower.state.context.mode
    }

    /// Whether the code that comes next is a virtual machine's.
    #[inline]
    pub fn is_guest(&self) -> bool {
        self.follower.state.context.is_guest
    }

    /// How many instructions it has walked.
    pub fn instructions(&self) -> u64 {
        self.follower.state.instructions
    }

    /// How many bytes it has taken.
    pub fn position(&self) -> u64 {
        self.follower.state.reader.position
    }

    /// See [`Clock::set_reference`](crate::Clock::set_reference).
    pub fn set_reference(&mut self, reference: Counter) {
        self.follower.state.reader.clock.set_reference(reference);
    }

    /// Says that trace is missing before the next input, which may start anywhere.
    pub fn seek_psb(&mut self) {
        self.follower.skip_loss(false);
    }

    /// Says that trace is missing before the next input, which starts with a whole packet.
    ///
    /// That is so where a full buffer stopped the core's tracing, and the driver started it again.
    pub fn skip_loss(&mut self) {
        self.follower.skip_loss(true);
    }
}
