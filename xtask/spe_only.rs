//! Checks what `hwtrace` does with only its feature `spe`. `cargo xtask package` builds and runs it.
//!
//! It cannot be a test, since the testkit would turn the other features on.

use std::path::PathBuf;

use hwtrace::{Error, Finder, GapReason, Recording, Row};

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
    for outcome in [gzip, piped] {
        assert!(outcome.unwrap_err().to_string().contains("feature `unpack`"));
    }
    Ok(())
}
