//! OpenCSD's snapshot directories, as debuggers and people write them.

use std::fs;

use hwtrace_abi::Cpu;
use hwtrace_data::{Form, PerfData};
use tempfile::TempDir;

const FILES: [(&str, &str); 6] = [
    (
        "snapshot.ini",
        "[snapshot]\nversion=1.0\n[device_list]\na=cpu.ini\nb=etm.ini\nc=ete.ini\n[trace]\nmetadata=trace.ini\n",
    ),
    (
        "trace.ini",
        "[trace_buffers]\nbuffers=second,first\n\
         [first]\nname=ETB\nfile=one.bin,two.bin\nformat=coresight\n\
         [second]\nname=TRBE\nfile=raw.bin\nformat=source_data\n\
         [source_buffers]\netm=ETB\nete=TRBE\n\
         [core_trace_sources]\nA57_12=etm\nA57_12=ete\n",
    ),
    (
        "cpu.ini",
        "[device]\nname=A57_12\nclass=core\ntype=Cortex-A57\n[regs]\nPC(size:64)=0\n\
         [dump1]\nfile=code/text.bin\naddress=0x8000\n\
         [dump.data]\nfile=code/text.bin\naddress=4096\noffset=0x2\nlength=0X1\n",
    ),
    (
        "etm.ini",
        "[device]\nname=etm\nclass=trace_source\ntype=ETM4.1\n\
         [regs]\nTRCCONFIGR(id:0x4)=0xC1\nTRCTRACEIDR(0x010)=0x12\nTRCIDR0=1\nTRCIDR2=0x488\n",
    ),
    (
        "ete.ini",
        "[device]\nname=ete\nclass=trace_source\ntype=ETE\n[regs]\nTRCCONFIGR=0\nTRCIDR0=2\nTRCIDR2=3\n",
    ),
    ("raw.bin", "raw"),
];

/// The snapshot, with each `.ini` file passed through `save`.
fn snapshot(save: impl Fn(&str) -> Vec<u8>) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("code")).unwrap();
    for (name, text) in
        FILES.into_iter().chain([("one.bin", "1"), ("two.bin", "22"), ("code/text.bin", "code")])
    {
        let bytes = if name.ends_with(".ini") { save(text) } else { text.into() };
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    folder
}

fn edited(old: &str, new: &str) -> TempDir {
    snapshot(|text| text.replace(old, new).into())
}

/// Each stream's CPU, id, TRCIDR0 and bytes, and then each dump.
fn contents(data: &PerfData<'_>) -> Vec<String> {
    let trace = data.coresight_trace().unwrap();
    let streams = trace.streams().iter().map(|stream| {
        let bytes = stream
            .stretches
            .iter()
            .map(|it| (str::from_utf8(it.bytes).unwrap(), it.is_formatted, it.is_continuation));
        let (cpu, id, idr0) = (
            stream.cpu.unwrap_or(Cpu::NONE),
            stream.trace_id.unwrap(),
            stream.tracer.register("TRCIDR0").unwrap(),
        );
        format!("{cpu} {id:#x} {idr0} {:?}", Vec::from_iter(bytes))
    });
    let dumps = data.memory_dumps().iter().map(|dump| {
        format!(
            "{} {:#x} {} {:?}",
            fs::read_to_string(&dump.path).unwrap(),
            dump.address,
            dump.offset,
            dump.length
        )
    });
    streams.chain(dumps).collect()
}

const WHOLE: [&str; 4] = [
    r#"12 0x0 2 [("raw", false, false)]"#,
    r#"12 0x12 1 [("1", true, false), ("22", true, true)]"#,
    "code 0x8000 0 None",
    "code 0x1000 2 Some(1)",
];

#[test]
fn a_core_has_its_tracers_in_the_order_of_their_buffers() {
    let folder = snapshot(|text| text.into());
    for path in [folder.path().to_owned(), folder.path().join("snapshot.ini")] {
        let data = PerfData::open(path).unwrap();
        assert_eq!((data.form(), data.warnings()), (Form::Snapshot, &[][..]));
        assert_eq!(contents(&data), WHOLE);
        assert!(FILES.iter().all(|(name, _)| data.is_stored_at(folder.path().join(name))));
    }
}

#[test]
fn files_as_they_are_really_saved_say_the_same() {
    let ways: [fn(&str) -> Vec<u8>; 7] = [
        |text| text.replace('\n', "\r\n").replace("code/", "code\\").into(),
        |text| text.replace('\n', "\r").into(),
        |text| format!("\u{feff}{}", text.trim_end()).into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.replace('=', " =\t").replace(',', " , ").replace("first\n", "first,\n").into(),
        |text| [b"; caf\xe9\n", text.replace('\n', " ; a comment\n\n").as_bytes()].concat(),
        |text| {
            text.replace("[device]", "[ Device ]")
                .replace("TRCIDR0", "trcidr0")
                .replace("name=", "NAME=")
                .into()
        },
    ];
    for save in ways {
        let folder = snapshot(save);
        let data = PerfData::open(&folder).unwrap();
        assert_eq!((contents(&data), data.warnings()), (WHOLE.map(String::from).into(), &[][..]));
    }
}

#[test]
fn what_cannot_be_used_is_named_and_the_rest_is_read() {
    for (old, new, cause, lost) in [
        ("ETM4.1", "PTM1.1", "etm writes PTM1.1 trace", 1),
        ("type=ETE", "type=STM", "ete writes STM trace", 0),
        ("raw.bin", "gone.bin", "gone.bin: ", 0),
        ("raw.bin", "code", "not a regular file", 0),
        ("format=coresight", "format=dstream", "in the format dstream", 1),
        ("TRCIDR2=3", "", "has no `TRCIDR2` in [regs]", 0),
        ("0xC1", "C1h", r#"`TRCCONFIGR` is "C1h""#, 1),
        ("address=0x8000", "", "has no `address` in [dump1]", 2),
        ("ete=TRBE", "ete=TRB", "ties no tracer to TRBE", 0),
        ("[second]", "[third]", "has no [second]", 0),
    ] {
        let folder = edited(old, new);
        let (data, mut rest) = (PerfData::open(&folder).unwrap(), WHOLE.to_vec());
        rest.remove(lost);
        assert_eq!(contents(&data), rest, "{new}");
        assert!(
            matches!(data.warnings(), [only] if only.to_string().contains(cause)),
            "{:?}",
            data.warnings()
        );
    }
}

#[test]
fn a_snapshot_with_no_trace_to_decode_is_refused_with_the_cause() {
    for (old, new, cause) in [
        ("type=ET", "type=ETM3.5\n;", "writes ETM3.5 trace, and only ETMv4 and ETE are decoded"),
        ("metadata=trace.ini", "", "snapshot.ini: has no `metadata` in [trace]"),
        ("=trace.ini", "=other.ini", "other.ini: "),
        ("[source_buffers]", "[sources]", "trace.ini: [source_buffers] ties no tracer to TRBE"),
    ] {
        let error = PerfData::open(edited(old, new)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn what_is_listed_again_counts_once_and_dumps_have_a_limit() {
    let twice = edited("etm=ETB\n", "etm=ETB,ETB\netm=ETB\n");
    assert_eq!(contents(&PerfData::open(&twice).unwrap()), WHOLE);

    let dumps =
        String::from_iter((0..5000).map(|it| format!("[dump]\nfile=raw.bin\naddress={it}\n")));
    let data = PerfData::open(edited("[dump1]", &(dumps + "[dump1]"))).unwrap();
    assert_eq!(data.memory_dumps().len(), 4096);
    assert!(data.warnings()[0].to_string().contains("limit of 4096"));
}
