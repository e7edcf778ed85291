//! An SPE recording on one screen.

mod counts;
mod heavy_hitters;
mod screen;

pub use screen::Summary;
