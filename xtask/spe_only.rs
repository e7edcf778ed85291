//! Checks what `hwtrace` does with only its feature `spe`. `cargo xtask package` builds and runs it.
//!
//! It cannot be a test, since the testkit would turn the other features on.

use std::path::PathBuf;

use hwtrace::abi::{Attr, SampleType};
use hwtrace::data::{Event, Header, Writer};
use hwtrace::{Error, Finder, GapReason, Live, Recording, Row, StackEnd};

fn main() -> Result<(), Error> {
    let data = PathBuf::from(std::env::args_os().nth(1).expect("the folder of recordings"));
    let open = |folder: &str, file: &str| {
        let finder = Finder::new().symfs(data.join(folder).join("symfs"));
        Recording::open(data.join(folder).join(file)).map(|it| it.with_finder(finder))
    };
    let warns_of = |recording: &Recording<'_>, feature: &str| {
        let phrase = format!("feature `{feature}`");
        recording.warnings().iter().any(|warning| warning.to_string().contains(&phrase))
    };

    let spe = open("server", "spe.data")?;
    let mut places = spe.rows().filter_map(|row| spe.locate(row.ip()));
    let place = places.find(|it| it.symbol().is_some_and(|it| it.name() == "parse_number"));
    assert!(place.expect("a row in parse_number").frames().is_empty());
    assert!(warns_of(&spe, "dwarf"));
    let folded = spe.query().fold(|| 0, |count, _| *count += 1, |one, other| one + other);
    assert_eq!(folded, spe.rows().count());

    for (folder, feature, reason) in
        [("shop", "pt", GapReason::PtIsOff), ("etm", "etm", GapReason::EtmIsOff)]
    {
        let recording = open(folder, &format!("{feature}.data"))?;
        let rows = Vec::from_iter(recording.rows());
        assert!(rows.iter().all(|row| matches!(row, Row::Gap(_))));
        let gap = rows.iter().filter_map(Row::as_gap).find(|gap| gap.reason() == reason);
        assert!(gap.expect("a gap for the trace").to_string().contains(&format!("`{feature}`")));
        assert!(warns_of(&recording, feature));
    }

    let gzip = Recording::from_bytes(b"\x1f\x8b\x08\0\0\0\0\0\0\x03").map(drop);
    let piped =
        Recording::from_reader(std::fs::File::open(data.join("server/spe.data"))?).map(drop);
    let compressed = Live::new().push(b"PERFILE2\x10\0\0\0\0\0\0\0\x51\0\0\0\0\0\x10\0compress");
    for outcome in [gzip, piped, compressed] {
        assert!(outcome.unwrap_err().to_string().contains("feature `unpack`"));
    }

    assert_eq!(stack_end(&[0])?, StackEnd::CallChain);
    assert_eq!(stack_end(&[8, 0x3000, 8])?, StackEnd::DwarfIsOff);
    Ok(())
}

/// How the stack ends of a sample that has a chain of two frames, and then these words as its copy.
fn stack_end(copy: &[u64]) -> Result<StackEnd, Error> {
    let mut attr = Attr::default();
    attr.sample_type = SampleType::IP | SampleType::CALLCHAIN | SampleType::STACK_USER;
    let mut bytes = Writer::pipe(Vec::new(), Header::new(vec![Event::new(attr)]))?.finish()?;
    let words = [&[0x1000, 3, -512i64 as u64, 0x1000, 0x2000], copy].concat();
    bytes.extend(9u32.to_ne_bytes());
    bytes.extend([2, 8 + 8 * words.len() as u16].map(u16::to_ne_bytes).as_flattened());
    bytes.extend(words.iter().flat_map(|word| word.to_ne_bytes()));

    let recording = Recording::from_bytes(&bytes)?;
    let Some(Row::Sample(sample)) = recording.rows().next() else { panic!("no sample") };
    Ok(recording.stacks().of(&sample).expect("a stack").end())
}
