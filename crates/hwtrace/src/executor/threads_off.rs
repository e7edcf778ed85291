//! Takes the place of `threads.rs` without the feature `threads`: none ever start.

pub(super) enum Threads {}

impl Threads {
    pub(super) fn start(_: usize) -> Option<Self> {
        None
    }

    pub(super) fn count(&self) -> usize {
        match *self {}
    }

    pub(super) fn each<S>(&self, _: &mut S, _: &mut [S], _: impl Fn(&mut S)) {
        match *self {}
    }
}
