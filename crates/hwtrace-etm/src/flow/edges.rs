//! Whole traces, as a list of edges or as counts.

use core::iter::FusedIterator;

use hwtrace_flow::{Cache, Code, Counts, Edge, Protocol};
use hwtrace_time::Counter;

use super::decoder::Decoder;
use super::error::Error;
use super::event::Event;
use crate::{Config, Context};

/// A decoder, and what is left of a whole trace.
#[derive(Debug)]
struct WholeTrace<'a> {
    decoder: Decoder,
    rest: &'a [u8],
    has_ended: bool,
}

impl<'a> WholeTrace<'a> {
    fn new(config: Config, trace: &'a [u8]) -> Self {
        Self { decoder: Decoder::new(config).without_cycles(), rest: trace, has_ended: false }
    }

    fn next(&mut self, cache: &mut Cache, code: &(impl Code + ?Sized)) -> Option<Event> {
        loop {
            let event = self.decoder.decode(&mut self.rest, cache, code);
            if event.is_some() || core::mem::replace(&mut self.has_ended, true) {
                return event;
            }
            self.decoder.end();
        }
    }
}

/// An iterator over the edges of one tracer's whole trace, and the places where flow was lost.
///
/// The [crate's page](crate) has an example.
#[derive(Debug)]
pub struct Edges<'a, C: ?Sized> {
    trace: WholeTrace<'a>,
    cache: Cache,
    code: &'a C,
    /// How many edges of the decoder's last walk have been given.
    given: usize,
    context: Option<Context>,
    counter: Option<Counter>,
}

impl<'a, C: Code + ?Sized> Edges<'a, C> {
    /// The edges from the trace's first A-sync on. Any trace before that is an error.
    pub fn new(config: Config, trace: &'a [u8], code: &'a C) -> Self {
        let trace = WholeTrace::new(config, trace);
        Self { trace, cache: Cache::new(), code, given: 0, context: None, counter: None }
    }

    /// The context in which the last edge's instructions ran.
    pub fn context(&self) -> Option<Context> {
        self.context
    }

    /// Its [time](Event::Time).
    pub fn counter(&self) -> Option<Counter> {
        self.counter
    }
}

impl<C: Code + ?Sized> Iterator for Edges<'_, C> {
    type Item = Result<Edge, Error>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(&edge) = self.trace.decoder.walk().get(self.given) {
                self.given += 1;
                return Some(Ok(self.cache.graph().edge(edge)));
            }
            self.given = 0;
            match self.trace.next(&mut self.cache, self.code)? {
                Event::Edge(edge, _) => return Some(Ok(edge)),
                Event::Error(error) => return Some(Err(error)),
                Event::Context(context) => self.context = Some(context),
                Event::Time(counter) => self.counter = Some(counter),
                _ => {}
            }
        }
    }
}

impl<C: Code + ?Sized> FusedIterator for Edges<'_, C> {}

impl Protocol for Config {
    type Error = Error;

    fn count(
        self,
        trace: &[u8],
        code: &(impl Code + ?Sized),
        cache: &mut Cache,
        counts: &mut Counts,
        mut on_error: impl FnMut(Error),
    ) {
        let mut trace = WholeTrace::new(self, trace);
        while let Some(event) = trace.next(cache, code) {
            match event {
                Event::Walk => counts.add(trace.decoder.walk()),
                Event::Edge(edge, _) => counts.add(&[cache.add_edge(code, edge)]),
                Event::Error(error) => on_error(error),
                _ => {}
            }
        }
    }
}
