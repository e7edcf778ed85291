//! What the targets share: the parts of an input, and questions for a binary.

use std::{fs, path::PathBuf, process, sync::LazyLock};

use hwtrace::data::TracerKind;
use hwtrace::etm::Config;
use hwtrace::symbols::{Binary, LinkAddress};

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

/// A file of this name in a directory of the process's own, with new contents.
pub fn file(name: &str, contents: &[u8]) -> PathBuf {
    static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
        let path = format!("{}/machine/scratch-{}", env!("CARGO_MANIFEST_DIR"), process::id());
        fs::create_dir_all(&path).unwrap();
        path.into()
    });
    let path = DIRECTORY.join(name);
    fs::write(&path, contents).unwrap();
    path
}

/// Asks about the first code of the testkit's programs. Each answer must make sense.
pub fn look_up(binary: &Binary) {
    for address in (0x40_1000..0x40_10c8).step_by(12).map(LinkAddress) {
        if let Some(symbol) = binary.symbol(address) {
            assert!(address.0 - symbol.address().0 < symbol.size().unwrap());
            assert!(symbol.name().len() < 1 << 18);
        }
        let frames = binary.frames(address);
        assert!(frames.len() <= 401 && frames.last().is_none_or(|frame| !frame.is_inlined()));
    }
    assert!(binary.warnings().iter().all(|warning| warning.to_string().lines().count() == 1));
}
