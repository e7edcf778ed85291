//! The members of types that loads and stores touched.

mod a64;
mod effect;
mod field;
mod finder;
mod tracker;
mod value;
mod variables;
mod view;
mod x86;

pub use field::Field;
pub use finder::FieldFinder;
