#![doc = include_str!("../README.md")]
//!
//! # Overview
//!
//! Trace hardware stamps its output with a raw [`Counter`]: the TSC on x86, the architected timer
//! on Arm, the `time` register on RISC-V. The kernel stamps its own records with a [`Time`] in
//! nanoseconds, and publishes the parameters that relate the two. The formula is the same on every
//! architecture, and a [`Conversion`] holds it.

#![no_std]
#![forbid(unsafe_code)]

mod conversion;
mod units;

pub use conversion::{Conversion, InvalidConversion};
pub use units::{Counter, ParseTimeError, Time};
