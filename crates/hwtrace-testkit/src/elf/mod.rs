//! Builds small ELF files for any architecture, without a compiler.
//!
//! ```
//! use hwtrace_testkit::elf::{ElfBuilder, Machine};
//!
//! let elf = ElfBuilder::new(Machine::Aarch64)
//!     .pie(true)
//!     .build_id(&[7; 20])
//!     .function("main", 0x40)
//!     .function("work", 0x20)
//!     .variable("counter", 8)
//!     .build();
//! assert_eq!(elf.address("work"), 0x1040);
//! let text = elf.text();
//! assert_eq!((text.address, text.length, text.offset), (0x1000, 0x1000, 0x1000));
//! ```

mod builder;
mod cfi;
mod dwarf;
mod go;
mod image;
mod layout;
mod machine;
pub mod packing;
mod split;
mod write;

pub use builder::{Binding, Compression, Contents, DwarfNames, ElfBuilder, Layout};
pub use cfi::{Cfi, CfiOp};
pub use go::GoProgram;
pub use image::{Elf, Segment};
pub use machine::Machine;
pub use split::SplitUnit;
