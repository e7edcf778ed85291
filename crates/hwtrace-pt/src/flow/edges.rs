use core::iter::FusedIterator;

use hwtrace_time::Counter;

use super::{Cache, Code, Decoder, Edge, Event};
use crate::{Config, Error};

/// An iterator over the edges of a whole trace, and the places where flow was lost.
///
/// The [crate's page](crate) has an example.
#[derive(Debug)]
pub struct Edges<'a, C: ?Sized> {
    decoder: Decoder,
    cache: Cache,
    trace: &'a [u8],
    code: &'a C,
    /// How many steps of the decoder's last walk have been given.
    given: usize,
}

impl<'a, C: Code + ?Sized> Edges<'a, C> {
    /// The edges from the trace's first PSB on.
    pub fn new(config: Config, trace: &'a [u8], code: &'a C) -> Self {
        Self { decoder: Decoder::new(config), cache: Cache::new(), trace, code, given: 0 }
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
            if let Some(&step) = self.decoder.steps().get(self.given) {
                self.given += 1;
                return Some(Ok(*self.cache.edge(step)));
            }
            self.given = 0;
            match self.decoder.decode(&mut self.trace, &mut self.cache, self.code)? {
                Event::Edge(edge) => return Some(Ok(edge)),
                Event::Error(error) => return Some(Err(error)),
                _ => {}
            }
        }
    }
}

impl<C: Code + ?Sized> FusedIterator for Edges<'_, C> {}
