//! What the targets share: the parts of an input.

use hwtrace::data::TracerKind;
use hwtrace::etm::Config;

const SEPARATOR: &[u8] = b"<part>";

/// Splits an input at each `<part>`. Unlike a length, that survives insertions and removals.
pub fn parts<const N: usize>(mut input: &[u8]) -> [&[u8]; N] {
    std::array::from_fn(|_| {
        let end = input.windows(SEPARATOR.len()).position(|window| window == SEPARATOR);
        let (part, rest) = input.split_at(end.unwrap_or(input.len()));
        input = rest.get(SEPARATOR.len()..).unwrap_or_default();
        part
    })
}

/// The first bytes of a part, with zeros for those that it lacks.
pub fn padded<const N: usize>(part: &[u8]) -> [u8; N] {
    std::array::from_fn(|index| part.get(index).copied().unwrap_or(0))
}

/// A stream in pieces whose size a byte of the input chooses.
pub fn pieces(stream: &[u8], choice: u8) -> impl Iterator<Item = &[u8]> {
    stream.chunks(usize::from(choice) + 1)
}

/// A tracer whose registers a part holds, as 32-bit words in perf's order.
pub fn etm_config(part: &[u8]) -> Config {
    let registers = TracerKind::ETE.register_names().iter().zip(part.chunks(4));
    registers.fold(Config::new(), |config, (name, word)| {
        config.register(name, u64::from_le_bytes(padded(word)))
    })
}
