//! Intel PT: made-up programs, a trace unit that follows them, and whole machines.

mod libipt;
mod program;
mod simulation;
mod tracer;

pub use libipt::Libipt;
pub use program::{Executed, Execution, Op, Program, Run};
pub use simulation::{Branch, Outcome, Scope, Simulation, demo};
pub use tracer::{Options, Tracer};
