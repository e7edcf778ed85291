//! Recordings that were compressed whole.

#[macro_use]
mod common;

use std::io::Write;

use common::*;
use flate2::write::GzEncoder;
use hwtrace_abi::Endian;
use hwtrace_data::{ErrorKind, PerfData, Warning, Wrapper};
use lzma_rust2::{XzOptions, XzWriter};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

const E: Endian = Endian::Little;
const WRAPPERS: [Wrapper; 3] = [Wrapper::Gzip, Wrapper::Xz, Wrapper::Zstd];

fn wrap(wrapper: Wrapper, plain: &[u8]) -> Vec<u8> {
    match wrapper {
        Wrapper::Gzip => {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(plain).unwrap();
            encoder.finish().unwrap()
        }
        Wrapper::Xz => {
            let mut encoder = XzWriter::new(Vec::new(), XzOptions::with_preset(0)).unwrap();
            encoder.write_all(plain).unwrap();
            encoder.finish().unwrap()
        }
        _ => compress_to_vec(plain, CompressionLevel::Fastest),
    }
}

#[test]
fn each_form_reads_as_the_plain_one_from_a_file_a_stream_or_memory() {
    let records = bytes![E; samples(E, 0..90), compressed(E, &samples(E, 90..99))];
    let named = tempfile::NamedTempFile::new().unwrap();
    for plain in [file(E, &records, &[(3, string(E, "host"))]), pipe(E, &records)] {
        let expected = sound(plain.clone());
        for wrapped in WRAPPERS.map(|wrapper| wrap(wrapper, &plain)) {
            std::fs::write(&named, &wrapped).unwrap();
            let (opened, streamed) = (PerfData::open(&named), PerfData::from_reader(&wrapped[..]));
            for data in [opened, streamed, PerfData::from_vec(wrapped)].map(Result::unwrap) {
                assert_eq!((ips(&data), data.warnings()), (range(0..99), &[][..]));
                assert_eq!((data.form(), data.metadata()), (expected.form(), expected.metadata()));
                assert!(data.is_stored_at(&named));
            }
        }
    }
}

#[test]
fn members_streams_and_frames_may_follow_one_another() {
    let plain = file(E, &samples(E, 0..20), &[]);
    for wrapper in WRAPPERS {
        for (head, tail) in [3, 333].map(|at| plain.split_at(at)) {
            let data = sound([wrap(wrapper, head), wrap(wrapper, tail)].concat());
            assert_eq!(ips(&data), range(0..20), "{wrapper}");
        }
    }
}

#[test]
fn padding_and_skippable_frames_are_no_damage() {
    let plain = file(E, &samples(E, 0..20), &[]);
    let [gzip, xz, zstd] = WRAPPERS.map(|wrapper| wrap(wrapper, &plain));
    let skippable = bytes![E; 0x184d_2a50u32, sized(E, b"size")];
    for wrapped in [[gzip, vec![0; 99]], [xz, vec![0; 8]], [skippable, zstd]] {
        assert_eq!(ips(&sound(wrapped.concat())), range(0..20));
    }
}

#[test]
fn a_cut_wrapper_gives_the_records_before_the_cut_and_says_so() {
    // zstd gives whole blocks, which hold 4,096 samples each.
    let plain = pipe(E, &samples(E, 0..20_000));
    for wrapper in WRAPPERS {
        let wrapped = wrap(wrapper, &plain);
        for (length, least) in [(wrapped.len() / 2, 4000), (wrapped.len() - 1, 16_000)] {
            let data = open(wrapped[..length].to_vec());
            let ips = ips(&data);
            assert!(ips.len() >= least, "{wrapper} gave {}", ips.len());
            assert_eq!(ips, range(0..ips.len() as u64));
            assert!(
                matches!(data.warnings(), [Warning::CutWrapper(cut), Warning::Cut(_)] if *cut == wrapper),
                "{:?}",
                data.warnings()
            );
        }
    }
}

#[test]
fn no_changed_byte_changes_the_records_in_silence() {
    let plain = pipe(E, &samples(E, 0..20));
    let records = |data: &PerfData<'_>| -> Vec<u8> {
        data.entries().flat_map(|entry| entry.raw().reader().rest()).copied().collect()
    };
    let expected = records(&sound(plain.clone()));
    for wrapper in WRAPPERS {
        let wrapped = wrap(wrapper, &plain);
        for at in 0..wrapped.len() {
            let mut damaged = wrapped.clone();
            damaged[at] ^= 0x10;
            let Ok(data) = PerfData::from_vec(damaged) else { continue };
            assert!(!data.warnings().is_empty() || records(&data) == expected, "{wrapper} at {at}");
        }
    }
}

#[test]
fn a_wrong_checksum_costs_no_record() {
    let plain = file(E, &samples(E, 0..20), &[]);
    for (wrapper, from_end) in [(Wrapper::Gzip, 8), (Wrapper::Xz, 25), (Wrapper::Zstd, 1)] {
        let mut wrapped = wrap(wrapper, &plain);
        let at = wrapped.len() - from_end;
        wrapped[at] ^= 1;
        let data = open(wrapped);
        assert_eq!(ips(&data), range(0..20), "{wrapper}");
        assert!(matches!(data.warnings(), [Warning::BadWrapper { .. }]), "{:?}", data.warnings());
    }
}

#[test]
fn other_contents_are_named_and_wrappers_do_not_nest() {
    let mut tar = vec![0; 1024];
    tar[..9].copy_from_slice(b"perf.data");
    tar[257..262].copy_from_slice(b"ustar");
    let wrapped = wrap(Wrapper::Gzip, &file(E, &[], &[]));
    for wrapper in WRAPPERS {
        for (contents, cause) in [(&tar, "tar archive"), (&wrapped, "gzip")] {
            let error = PerfData::from_reader(&wrap(wrapper, contents)[..]).unwrap_err();
            let is_named =
                matches!(error.kind(), ErrorKind::WrapsOther { what, .. } if what.contains(cause));
            assert!(is_named, "{error}");
        }
    }
}

#[test]
fn a_window_that_is_too_large_is_refused() {
    let error = PerfData::from_bytes(&[0x28, 0xb5, 0x2f, 0xfd, 0, 20 << 3, 0, 0, 0]).unwrap_err();
    assert!(error.to_string().contains("limit of 128 MiB"), "{error}");
}
