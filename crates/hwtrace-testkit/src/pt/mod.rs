//! Intel PT: made-up programs, a trace unit that follows them, and whole machines.

mod libipt;
mod program;
mod simulation;
mod tracer;

pub use crate::listing::{Executed, Execution, Op};
pub use crate::story::Scope;
pub use libipt::Libipt;
pub use program::{Program, Run};
pub use simulation::{Branch, Outcome, Simulation, demo};
pub use tracer::{Options, Tracer};
