use core::ops::ControlFlow::{self, Break, Continue};

use hwtrace_time::Counter;

use super::block::End;
use super::cache::BlockId;
use super::plan::{Move, Uses};
use super::reader::{Context, Cue, Jolt, Notice, Reader, Stamp};
use super::returns::Returns;
use super::sprint::Pending;
use super::steps::{Laps, Steps};
use super::{Cache, Code, Edge, Event, Step};
use crate::packet::Flaw;
use crate::{BranchKind, Config, Error, ErrorKind, ExecMode};

/// Follows one CPU's trace, which it takes in pieces of any size.
///
/// It borrows nothing. So between two events the caller may change the code, as a system call or a
/// switch of threads would have done, or lend the cache to another decoder.
///
/// ```
/// use hwtrace_pt::Config;
/// use hwtrace_pt::flow::{Cache, Decoder, Event};
/// # let program = hwtrace_testkit::pt::Program::random(1);
/// # let run = program.run(1, 5_000);
/// # let (trace, image) = (run.trace(), run.image());
///
/// let (mut decoder, mut cache, mut instructions) = (Decoder::new(Config::new()), Cache::new(), 0);
/// for mut piece in trace.chunks(100) {
///     while let Some(event) = decoder.decode(&mut piece, &mut cache, &image) {
///         instructions += match event {
///             Event::Walk => decoder.steps().iter().map(|&s| cache.edge(s).instructions()).sum(),
///             Event::Edge(edge) => edge.instructions(),
///             Event::Error(error) => return Err(error),
///             _ => 0,
///         };
///     }
/// }
/// assert_eq!(u64::from(instructions), decoder.instructions());
/// # assert!(instructions >= 5_000);
/// # Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Decoder {
    pub(super) config: Config,
    pub(super) reader: Reader,
    state: State,
    /// The next instruction, and the step that led there if there was one.
    pub(super) ip: u64,
    pub(super) arrival: Step,
    pub(super) context: Context,
    /// What the trace has said that the walk has yet to reach.
    pub(super) outcomes: Pending,
    pub(super) cue: Option<Cue>,
    pub(super) returns: Returns,
    pub(super) steps: Steps,
    laps: Laps,
    pub(super) instructions: u64,
    /// The time of the last packet whose instruction the walk has reached.
    latched: Stamp,
    /// The last answer of `next_timestamp`, and the position up to which it holds.
    upcoming: (Option<Counter>, u64),
    queued: Option<Event>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Off,
    /// Any address will do to go on from. If code was missing, this was its space.
    Lost(Option<u64>),
    /// A FUP has said that tracing is on. Some cores say so wrongly, which the next cue shows.
    Resuming,
    Walking,
}

/// Breaks with what `decode` returns.
type Progress = ControlFlow<Option<Event>>;

impl Decoder {
    /// A decoder that will start at the first PSB.
    pub fn new(config: Config) -> Self {
        let reader = Reader::new(config);
        Self {
            config,
            context: reader.context,
            reader,
            state: State::Off,
            ip: 0,
            arrival: Step::NONE,
            outcomes: Pending::default(),
            cue: None,
            returns: Returns::new(),
            steps: Steps::new(),
            laps: Laps::default(),
            instructions: 0,
            latched: Stamp::default(),
            upcoming: (None, 0),
            queued: None,
        }
    }

    /// Takes bytes from the front of `input` up to the next event. `None` asks for more of them.
    pub fn decode(
        &mut self,
        input: &mut &[u8],
        cache: &mut Cache,
        code: &(impl Code + ?Sized),
    ) -> Option<Event> {
        // Since the last walk, the caller may have changed the code or the cache.
        let goes_on =
            self.steps.length > 0 && cache.leads_to(self.arrival, code, self.ip, self.context.mode);
        self.arrival = if goes_on { self.arrival } else { Step::NONE };
        self.steps.clear();
        self.queued.take().or_else(|| {
            loop {
                let progress = match (self.state, self.cue) {
                    (State::Walking, _) => self.walk(input, cache, code),
                    (_, Some(cue)) => self.wait(cue, cache, code),
                    (_, None) => self.read(input),
                };
                if let Break(event) = progress {
                    return event;
                }
            }
        })
    }

    /// The steps of the [`Event::Walk`] that was just returned. [`Cache::edge`] tells each.
    #[inline]
    pub fn steps(&self) -> &[Step] {
        self.steps.as_slice()
    }

    /// The TSC at the last event, as timing packets tell it. The true time is no earlier.
    #[inline]
    pub fn counter(&self) -> Option<Counter> {
        self.latched.reading.map(|reading| reading.counter())
    }

    /// The same, moved on by a [guess](crate::Reading::estimate) at the time spent since the packet.
    pub fn estimate(&self) -> Option<Counter> {
        Some(self.latched.reading?.estimate(self.instructions - self.latched.instructions))
    }

    /// The TSC at the next TSC or MTC packet, which the true time cannot have passed.
    ///
    /// `rest` is the trace that has yet to be decoded, up to any loss.
    pub fn next_timestamp<'t>(
        &mut self,
        rest: impl IntoIterator<Item = &'t [u8]>,
    ) -> Option<Counter> {
        if self.reader.position >= self.upcoming.1 {
            let (mut reader, mut rest) = (self.reader.clone(), rest.into_iter());
            let mut found = Err(Flaw::Cut);
            while found == Err(Flaw::Cut)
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
        let mut reader = self.reader.clone();
        reader.lose(false);
        rest.into_iter().find_map(|mut input| reader.next_psb_timestamp(&mut input))
    }

    /// Whether it knows where control is. It does not while tracing is off, or after an error.
    pub fn is_walking(&self) -> bool {
        self.state == State::Walking
    }

    /// The width of the code that comes next.
    pub fn mode(&self) -> ExecMode {
        self.context.mode
    }

    /// Whether the code that comes next is a virtual machine's.
    #[inline]
    pub fn is_guest(&self) -> bool {
        self.context.is_guest
    }

    /// How many instructions it has walked.
    pub fn instructions(&self) -> u64 {
        self.instructions
    }

    /// How many bytes it has taken.
    pub fn position(&self) -> u64 {
        self.reader.position
    }

    /// See [`Clock::set_reference`](crate::Clock::set_reference).
    pub fn set_reference(&mut self, reference: Counter) {
        self.reader.clock.set_reference(reference);
    }

    /// Says that trace is missing before the next input, which may start anywhere.
    pub fn seek_psb(&mut self) {
        self.interrupt_trace(false);
    }

    /// Says that trace is missing before the next input, which starts with a whole packet.
    ///
    /// That is so where a full buffer stopped the core's tracing, and the driver started it again.
    pub fn skip_loss(&mut self) {
        self.interrupt_trace(true);
    }

    fn interrupt_trace(&mut self, is_aligned: bool) {
        self.reader.lose(is_aligned);
        self.cue = None;
        self.lose(None);
    }

    fn lose(&mut self, missing: Option<u64>) {
        (self.state, self.outcomes) = (State::Lost(missing), Pending::default());
        self.returns.clear();
    }

    fn read(&mut self, input: &mut &[u8]) -> Progress {
        match self.reader.next(input, self.instructions) {
            Some(cue) => self.cue = Some(cue),
            None => return Break((self.steps.length > 0).then_some(Event::Walk)),
        }
        self.take_outcomes();
        Continue(())
    }

    /// Outcomes are of use only to a walk, and to one that has used all earlier ones.
    fn take_outcomes(&mut self) {
        if let (Some(Cue::Outcomes(outcomes)), State::Walking) = (self.cue, self.state)
            && self.outcomes.is_empty()
        {
            self.outcomes.append(outcomes.bits(), outcomes.len() as u32);
            self.cue = None;
        }
    }

    fn start(&mut self, ip: u64) -> Progress {
        (self.state, self.ip) = (State::Walking, ip);
        self.take_outcomes();
        Break(Some(Event::Edge(Edge::trace_start(ip))))
    }

    /// The steps so far come before an event, and keep their time.
    fn flush(&self) -> Progress {
        if self.steps.length > 0 { Break(Some(Event::Walk)) } else { Continue(()) }
    }

    /// The walk has reached the cue, so the packets that came with it take effect.
    fn use_cue(&mut self) -> Option<Cue> {
        (self.latched, self.context) = (self.reader.stamp, self.reader.context);
        self.cue.take()
    }

    fn walk(
        &mut self,
        input: &mut &[u8],
        cache: &mut Cache,
        code: &(impl Code + ?Sized),
    ) -> Progress {
        // The fast walk knows nothing of packets that have yet to take effect.
        let is_settled = self.latched == self.reader.stamp && self.context == self.reader.context;
        if self.arrival != Step::NONE && self.cue.is_none() && is_settled {
            self.sprint(input, cache);
        }
        if self.steps.is_full() {
            if self.steps.cut_endless_loop(cache) {
                // The error lies at the TIP ahead, which a fast walk has only peeked at.
                if self.cue.is_none() && self.outcomes.is_empty() {
                    _ = self.read(input);
                }
                let ip = self.steps().last().and_then(|&step| cache.edge(step).target);
                self.leave_loop(ip);
            }
            return self.flush();
        }
        let mut from = None;
        let next = self.plan_ahead().unwrap_or_else(|| {
            let found = match self.arrival {
                Step::NONE => cache.find_block(code, self.ip, self.context.mode),
                arrival => Ok(cache.arrivals[arrival.index()].block),
            };
            from = found.ok();
            found.map_or_else(|fault| self.plan_blind(fault), |id| self.plan(cache.block(id), code))
        });
        match next {
            Move::Read => self.read(input),
            Move::Pass(edge, uses) => self.pass(edge, uses, from, cache, code),
            Move::Arrive => {
                self.flush()?;
                self.use_cue().map_or(Continue(()), |cue| self.arrive(cue))
            }
            Move::Fail(kind, ip) => {
                self.flush()?;
                self.fail(kind, Some(ip), code)
            }
        }
    }

    fn pass(
        &mut self,
        edge: Edge,
        uses: Uses,
        from: Option<BlockId>,
        cache: &mut Cache,
        code: &(impl Code + ?Sized),
    ) -> Progress {
        let is_branch = !edge.stops && !edge.kind.is_some_and(BranchKind::is_asynchronous);
        let from = from.filter(|&id| is_branch && cache.block(id).extent == edge.extent);
        let is_ordinary = uses != Uses::Cue
            || matches!(self.cue, Some(Cue::Target(_))) && self.context == self.reader.context;
        let step =
            from.filter(|_| is_ordinary).and_then(|id| cache.link(code, (self.arrival, id), edge));
        if step.is_none() || uses != Uses::Nothing && self.latched != self.reader.stamp {
            self.flush()?;
        }
        match uses {
            Uses::Nothing => {}
            Uses::Outcome => {
                self.latched = self.reader.stamp;
                self.outcomes.drop_if(true);
            }
            Uses::Cue => {
                if let Some(
                    Cue::PtWrite(payload) | Cue::Located { what: Notice::PtWrite(payload), .. },
                ) = self.use_cue()
                {
                    self.queued = Some(Event::PtWrite { ip: edge.ip(), payload });
                }
            }
        }
        if let Some(block) = from.map(|id| cache.block(id)) {
            self.returns.pop_if(block.end == End::Return);
            self.returns.push_if(block.pushes_return(), block.next());
        } else {
            // A call that leaves the trace is not pushed, as its return will not be seen.
            self.returns.pop_if(edge.kind == Some(BranchKind::Return));
        }
        self.instructions += u64::from(edge.instructions());
        self.ip = edge.target.unwrap_or(self.ip);
        self.state = if edge.stops { State::Off } else { State::Walking };
        let Some(step) = step else {
            let progress = (self.reader.position, self.outcomes.len());
            if edge.is_free && self.laps.closes_loop(progress, edge.target) {
                self.leave_loop(edge.target);
            }
            return Break(Some(Event::Edge(edge)));
        };
        self.arrival = step;
        self.steps.push(step);
        Continue(())
    }

    /// Takes in a cue that is no branch.
    fn arrive(&mut self, cue: Cue) -> Progress {
        Break(Some(match cue {
            Cue::Sync { offset, at } => {
                self.returns.clear();
                // What was walked on the way here came before the PSB's time.
                self.reader.stamp.instructions =
                    self.latched.reading.map_or(0, |_| self.instructions);
                self.latched = self.reader.stamp;
                Event::Sync { offset, ip: at }
            }
            Cue::Located { at, what: Notice::Transaction(state) } => {
                Event::Transaction { ip: at, state }
            }
            Cue::Located { at, what: Notice::PtWrite(payload) } => {
                Event::PtWrite { ip: Some(at), payload }
            }
            Cue::PtWrite(payload) => Event::PtWrite { ip: None, payload },
            _ => {
                self.state = if cue == Cue::Halt { State::Off } else { self.state };
                return Continue(());
            }
        }))
    }

    /// Takes in a cue while there is no address to walk from.
    fn wait(&mut self, cue: Cue, cache: &mut Cache, code: &(impl Code + ?Sized)) -> Progress {
        match (cue, self.state) {
            (Cue::Overflow, _) => self.fail(ErrorKind::Overflow, None, code),
            (Cue::Bad, _) => self.fail(ErrorKind::BadPacket, None, code),
            (Cue::Enable(ip), _) => {
                self.use_cue();
                self.start(ip)
            }
            (_, State::Resuming) if !matches!(cue, Cue::Sync { at: None, .. }) => {
                self.start(self.ip)
            }
            (Cue::Outcomes(_) | Cue::Target(_), State::Off) => {
                self.fail(ErrorKind::Mismatch, None, code)
            }
            (
                Cue::Target(Some(ip))
                | Cue::Asynchronous(_, Jolt { target: Some(ip), stops: false, .. }),
                state,
            ) => {
                let before = self.context;
                self.use_cue();
                // Only the way out of missing code is worth telling.
                let is_still_missing = state == State::Lost(Some(code.space(ip)))
                    && before == self.context
                    && (before.is_guest || cache.find_block(code, ip, before.mode).is_err());
                if is_still_missing { Continue(()) } else { self.start(ip) }
            }
            _ => {
                self.use_cue();
                match cue {
                    Cue::Recovery(ip) | Cue::Sync { at: Some(ip), .. } => {
                        (self.state, self.ip) = (State::Resuming, ip);
                    }
                    Cue::Sync { .. } | Cue::Disable(_) => self.state = State::Off,
                    Cue::Asynchronous(_, Jolt { stops: true, .. }) => self.state = State::Off,
                    _ => {}
                }
                self.arrive(cue)
            }
        }
    }

    /// Any cue that gives an address stays, for decoding to resume from.
    fn fail(&mut self, kind: ErrorKind, ip: Option<u64>, code: &(impl Code + ?Sized)) -> Progress {
        self.cue.take_if(|cue| matches!(cue, Cue::Overflow | Cue::Bad));
        self.latched = self.reader.stamp;
        self.lose(ip.filter(|_| kind == ErrorKind::MissingCode).map(|ip| code.space(ip)));
        Break(Some(self.error(kind, ip)))
    }

    /// The edges of the last lap come first.
    fn leave_loop(&mut self, ip: Option<u64>) {
        self.queued = Some(self.error(ErrorKind::EndlessLoop, ip));
        self.lose(None);
    }

    fn error(&self, kind: ErrorKind, ip: Option<u64>) -> Event {
        Event::Error(Error { kind, offset: self.reader.packet_offset, ip })
    }
}
