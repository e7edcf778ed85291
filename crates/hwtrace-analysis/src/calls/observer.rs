use std::ops::ControlFlow;

use hwtrace::Gap;

use super::stack::{Call, CallStack, Exit};

/// Hears what happens to every call stack, in time order. See [`Tracker::observe`](super::Tracker::observe).
///
/// It hears of all calls, whatever the query's filter. [`Call::is_selected`] says which are wanted.
#[expect(unused_variables)]
pub trait Observer<'r>: Send {
    /// What it keeps for each stack. A thread has a new stack after a gap or an exec, and one for
    /// each of its coroutines.
    type State: Default + Send;

    /// A call begins. It is the innermost.
    fn enter(&mut self, call: Call<'_, 'r>, state: &mut Self::State) {}

    /// The innermost call ends.
    fn leave(&mut self, call: Call<'_, 'r>, exit: Exit, state: &mut Self::State) {}

    /// The innermost call ran so many instructions of its own that pass the filter.
    fn run(&mut self, call: Call<'_, 'r>, instructions: u64, state: &mut Self::State) {}

    /// All known calls have ended, and the last returned to this one. So it was their caller all along.
    fn infer(&mut self, call: Call<'_, 'r>, state: &mut Self::State) {
        self.enter(call, state);
    }

    /// The thread switches to another stack. These calls stay open. If it is never resumed, they end
    /// with [`Exit::Unseen`] at some later point, as of this time.
    fn suspend(&mut self, stack: CallStack<'_, 'r>, state: &mut Self::State) {}

    /// A thread, perhaps another, switches back to a suspended stack.
    fn resume(&mut self, stack: CallStack<'_, 'r>, state: &mut Self::State) {}

    /// All the calls of a stack have ended, and nothing more will be heard of it.
    fn finish(&mut self, state: Self::State) {}

    /// A gap that passes the filter. If it broke a thread's flow, `stack` is that thread's, and is empty.
    fn gap(&mut self, gap: &Gap, stack: Option<CallStack<'_, 'r>>) {}

    /// Comes after every few thousand branches, and may stop the tracker.
    fn poll(&mut self) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

/// Hears nothing.
impl Observer<'_> for () {
    type State = ();
}
