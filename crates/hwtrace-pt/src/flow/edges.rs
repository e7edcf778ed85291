//! Whole traces, as a list of edges or as counts.

use core::iter::FusedIterator;

use hwtrace_flow::{Cache, Code, Counts, Edge, Protocol};
use hwtrace_time::Counter;

use super::decoder::Decoder;
use super::event::Event;
use crate::{Config, Error, ErrorKind, find_psb};

fn no_psb_error(trace: &[u8]) -> Option<Error> {
    find_psb(trace).is_none().then_some(Error { kind: ErrorKind::NoPsb, offset: 0, ip: None })
}

/// An iterator over the edges of a whole trace, and the places where flow was lost.
///
/// The [crate's page](crate) has an example.
#[derive(Debug)]
pub struct Edges<'a, C: ?Sized> {
    decoder: Decoder,
    cache: Cache,
    trace: &'a [u8],
    code: &'a C,
    /// How many edges of the decoder's last walk have been given.
    given: usize,
    no_psb_error: Option<Error>,
}

impl<'a, C: Code + ?Sized> Edges<'a, C> {
    /// The edges from the trace's first PSB on. If it has none, that is an error.
    pub fn new(config: Config, trace: &'a [u8], code: &'a C) -> Self {
        let (decoder, no_psb_error) = (Decoder::new(config), no_psb_error(trace));
        Self { decoder, cache: Cache::new(), trace, code, given: 0, no_psb_error }
    }

    /// The TSC at the last edge, as timing packets tell it.
    pub fn counter(&self) -> Option<Counter> {
        self.decoder.counter()
    }
}

impl<C: Code + ?Sized> Iterator for Edges<'_, C> {
    type Item = Result<Edge, Error>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(&edge) = self.decoder.walk().get(self.given) {
                self.given += 1;
                return Some(Ok(self.cache.graph().edge(edge)));
            }
            self.given = 0;
            match self.decoder.decode(&mut self.trace, &mut self.cache, self.code) {
                Some(Event::Edge(edge)) => return Some(Ok(edge)),
                Some(Event::Error(error)) => return Some(Err(error)),
                Some(_) => {}
                None => return self.no_psb_error.take().map(Err),
            }
        }
    }
}

impl<C: Code + ?Sized> FusedIterator for Edges<'_, C> {}

impl Protocol for Config {
    type Error = Error;

    fn count(
        self,
        mut trace: &[u8],
        code: &(impl Code + ?Sized),
        cache: &mut Cache,
        counts: &mut Counts,
        mut on_error: impl FnMut(Error),
    ) {
        if let Some(error) = no_psb_error(trace) {
            on_error(error);
        }
        let mut decoder = Decoder::new(self);
        decoder.pass_psbs_before(u64::MAX);
        while let Some(event) = decoder.count(&mut trace, cache, code, counts, None) {
            match event {
                Event::Walk => counts.add(decoder.walk()),
                Event::Edge(edge) => counts.add(&[cache.add_edge(code, edge)]),
                Event::Error(error) => on_error(error),
                _ => {}
            }
        }
    }
}
