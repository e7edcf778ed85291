//! Packets laid out by hand, and every kind through the encoder and back.

use fastrand::Rng;
use hwtrace_etm::{
    Address, Atoms, Config, Context, Encoder, Exception, Packet, PacketError, Packets, Parser,
    TraceInfo, find_async,
};

const ASYNC: [u8; 12] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80];

fn ete() -> Config {
    Config::new().register("TRCDEVARCH", 0x4770_5a13).register("TRCIDR2", 0x1088)
}

/// Its cycle counts commit, and it has data trace and conditional results.
fn old_etm() -> Config {
    Config::new().register("TRCIDR0", 0).register("TRCIDR8", 20).register("TRCCONFIGR", 0x702)
}

#[track_caller]
fn assert_reads(config: Config, cases: &[(&[u8], &str)]) {
    let trace = Vec::from_iter(ASYNC.iter().chain(cases.iter().flat_map(|case| case.0)).copied());
    let spans = Packets::new(config, &trace).skip(1).map(|it| (it.bytes(), it.to_string()));
    let expected = cases.iter().map(|&(bytes, text)| (bytes, format!("I_{text}")));
    assert_eq!(Vec::from_iter(spans), Vec::from_iter(expected));
}

#[test]
fn addresses_take_their_high_bits_from_the_newest() {
    assert_reads(
        Config::new(),
        &[
            (
                &[0x9d, 0x7f, 0x7f, 0x34, 0x12, 0, 0x80, 0xff, 0xff],
                "ADDR_L_64IS0 0xffff80001234fffc",
            ),
            (&[0x95, 0x01], "ADDR_S_IS0 0xffff80001234fe04"),
            (&[0x95, 0x82, 0x81], "ADDR_S_IS0 0xffff800012350208"),
            (&[0x92], "ADDR_MATCH 0xffff80001234fffc"),
            (&[0x92], "ADDR_MATCH 0xffff80001234fe04"),
            (&[0x9a, 0x01, 0x01, 0x40, 0], "ADDR_L_32IS0 0xffff800000400204"),
            (&[0x9b, 0x01, 0x81, 0x40, 0], "ADDR_L_32IS1 0xffff800000408102"),
            (&[0x96, 0x83, 0x02], "ADDR_S_IS1 0xffff800000400206"),
            (&[0x01, 0x00], "TRACE_INFO"),
            (&[0x95, 0x01], "ADDR_S_IS0 0x4"),
            (&[0x91], "ADDR_MATCH 0x0"),
            (
                &[0x82, 0, 0x08, 0, 0, 0xf1, 7, 0x10, 0x27, 0, 0],
                "ADDR_CTXT_L_32IS0 0x1000 EL1 AArch64 non-secure vmid=7 context-id=10000",
            ),
        ],
    );
}

#[test]
fn atoms_come_oldest_first() {
    assert_reads(
        Config::new(),
        &[
            (&[0xf6], "ATOM_F1 N"),
            (&[0xd9], "ATOM_F2 EN"),
            (&[0xfc], "ATOM_F3 NNE"),
            (&[0xdc], "ATOM_F4 NEEE"),
            (&[0xdd], "ATOM_F4 NNNN"),
            (&[0xde], "ATOM_F4 NENE"),
            (&[0xdf], "ATOM_F4 ENEN"),
            (&[0xd5], "ATOM_F5 NNNNN"),
            (&[0xd6], "ATOM_F5 NENEN"),
            (&[0xd7], "ATOM_F5 ENENE"),
            (&[0xf5], "ATOM_F5 NEEEE"),
            (&[0xc0], "ATOM_F6 EEEE"),
            (&[0xe2], "ATOM_F6 EEEEEN"),
            (&[0xd4], "ATOM_F6 EEEEEEEEEEEEEEEEEEEEEEEE"),
        ],
    );
}

#[test]
fn timestamps_replace_low_bits_and_cycle_counts_add_the_threshold() {
    assert_reads(
        old_etm(),
        &[
            (&[0x01, 0x09, 0x01, 0x10], "TRACE_INFO flags=1 threshold=16"),
            (
                &[0x02, 0x81, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0xff],
                "TIMESTAMP 0xff00000000000001",
            ),
            (&[0x03, 0x05, 0x09], "TIMESTAMP 0xff00000000000005 cycles=9"),
            (&[0x0c, 0x23], "CCNT_F2 0x13 commit=3"),
            (&[0x0d, 0x23], "CCNT_F2 0x13 commit=7"),
            (&[0x0e, 0x02, 0x80, 0x01], "CCNT_F1 0x90 commit=2"),
            (&[0x0f, 0x02], "CCNT_F1 commit=2"),
            (&[0x1e], "CCNT_F3 0x12 commit=4"),
            (&[0x32], "MISPREDICT EE"),
            (&[0x37], "CANCEL_F2 N cancel=1"),
            (&[0x3f], "CANCEL_F3 E cancel=5"),
        ],
    );
    assert_reads(Config::new(), &[(&[0x0e, 0x02], "CCNT_F1 0x2"), (&[0x1e], "CCNT_F3 0x2")]);
}

#[test]
fn only_an_ete_has_its_packets() {
    let cases: [(&[u8], _); 4] = [
        (&[0xb4, 0x04], "SRC_ADDR_S_IS0 0x10"),
        (&[0x0a], "TRANS_ST"),
        (&[0x0b], "TRANS_COMMIT"),
        (&[0x09, 1, 0x2a, 0, 0, 0, 0, 0, 0, 0], "ITE EL1 0x2a"),
    ];
    assert_reads(ete(), &cases);
    assert_reads(
        ete(),
        &[cases[0], (&[0x06, 0x31, 0x70], "TRANS_FAIL type=24"), (&[0x90], "ADDR_MATCH 0x0")],
    );
    for (bytes, _) in cases {
        assert_reads(Config::new(), &[(&bytes[..1], "BAD_SEQUENCE")]);
    }
}

#[test]
fn no_packet_is_read_across_an_async() {
    let trace = [&ASYNC[..], &[0x9d, 1, 2], &ASYNC, &[0x04, 0x95]].concat();
    assert_eq!(
        Vec::from_iter(Packets::new(Config::new(), &trace).map(|span| span.packet())),
        [
            Ok(Packet::Async),
            Err(PacketError::Cut),
            Ok(Packet::Async),
            Ok(Packet::TraceOn),
            Err(PacketError::Cut)
        ]
    );
    assert_eq!(find_async(&trace[1..]), Some(14));
}

/// Small numbers are as likely as large ones.
fn number(rng: &mut Rng) -> u64 {
    rng.u64(..) >> rng.u8(..64)
}

fn context(rng: &mut Rng, config: Config) -> Context {
    let mut context = Context::new(rng.u8(..4), rng.bool());
    (context.is_non_secure, context.is_realm_or_root) = (rng.bool(), rng.bool());
    context.context_id = rng.bool().then(|| rng.u32(..));
    context.vmid = rng.bool().then(|| rng.u32(..) >> if config.is_ete() { 0 } else { 24 });
    context
}

/// Any packets that such a tracer can write, after an A-sync.
fn packets(rng: &mut Rng, config: Config) -> Vec<Packet> {
    let (mut packets, mut addresses, mut threshold) = (vec![Packet::Async], vec![0u64], 0);
    for _ in 0..200 {
        let near = addresses[addresses.len().saturating_sub(rng.usize(1..4))];
        addresses.push(if rng.bool() { near } else { near ^ number(rng) });
        let address = Address::new(*addresses.last().unwrap(), rng.u8(..4) == 0);
        let (count, flag) = (rng.u32(..) >> rng.u8(..32), rng.bool());
        let atoms = |rng: &mut Rng, count| {
            let bias = rng.u8(..);
            Atoms::from_iter((0..count).map(|_| rng.u8(..) <= bias))
        };
        packets.push(match (rng.u8(..22), config.is_ete()) {
            (0, _) => {
                let mut info = TraceInfo::default();
                [info.flags, info.key, info.speculation_depth, info.cycle_threshold] =
                    [(); 4].map(|()| number(rng) as u32 & 0xfff);
                threshold = info.cycle_threshold;
                Packet::TraceInfo(info)
            }
            (1, _) => Packet::Address(address, Some(context(rng, config))),
            (2, _) => Packet::Context(flag.then(|| context(rng, config))),
            (3, _) => Packet::Q {
                instructions: flag.then_some(count),
                address: rng.bool().then_some(address),
            },
            (4, _) => {
                let mut exception =
                    Exception::new(rng.u16(..1024) >> (5 * u8::from(flag || config.is_ete())));
                exception.is_at_target = rng.bool();
                exception.is_fault_pending = !config.is_ete() && rng.bool();
                Packet::Exception(exception)
            }
            (5, _) => Packet::Commit(count),
            (6, _) => {
                let (length, count) = (rng.u8(..3), rng.u32(..8));
                Packet::Cancel { atoms: atoms(rng, length), count, mispredicts: flag }
            }
            (7, _) => Packet::Timestamp { value: number(rng), cycles: flag.then_some(count) },
            (8, is_ete) => Packet::CycleCount {
                cycles: flag.then_some(threshold + count / 2),
                commits: if is_ete { 0 } else { rng.u32(..20) },
            },
            (9, _) => Packet::Event(rng.u8(1..16)),
            (10, true) => Packet::SourceAddress(address),
            (11, true) => Packet::Instrumentation { level: rng.u8(..4), value: number(rng) },
            (12, true) => [Packet::TransactionStart, Packet::TransactionCommit][usize::from(flag)],
            (10, false) => Packet::FunctionReturn,
            (11, false) => Packet::DataSync(rng.u8(0x20..=0x2c)),
            (12, false) => {
                let cases =
                    [(0x41, [0, 0]), (0x55, [7, 0]), (0x69, [count, 3]), (0x6c, [count, 0])];
                let (header, fields) = rng.choice(cases).unwrap();
                Packet::Conditional(header, fields)
            }
            (13, _) => rng
                .choice([Packet::Async, Packet::TraceOn, Packet::Discard, Packet::Overflow])
                .unwrap(),
            (14, _) => rng
                .choice([Packet::ExceptionReturn, Packet::TimestampMarker, Packet::Ignore])
                .unwrap(),
            (15..18, _) => {
                let length = rng.u8(1..64);
                Packet::Atoms(atoms(rng, length))
            }
            _ => Packet::Address(address, None),
        });
    }
    packets
}

fn encoded(config: Config, packets: &[Packet]) -> Vec<u8> {
    let (mut encoder, mut trace) = (Encoder::new(config), Vec::new());
    packets.iter().for_each(|&packet| encoder.encode(packet, &mut trace));
    trace
}

/// Takes apart all that the encoder may write as several packets.
fn parts(packet: Packet) -> Vec<Packet> {
    let singles = |atoms: Atoms| atoms.iter().map(|it| Packet::Atoms(Atoms::from_iter([it])));
    match packet {
        Packet::Atoms(atoms) => singles(atoms).collect(),
        Packet::Cancel { atoms, count, mispredicts } => singles(atoms)
            .chain([Packet::Cancel { atoms: Atoms::NONE, count, mispredicts }])
            .collect(),
        Packet::Q { instructions, address: Some(address) } => {
            vec![Packet::Q { instructions, address: None }, Packet::Address(address, None)]
        }
        _ => vec![packet],
    }
}

#[test]
fn every_packet_survives_encoding() {
    for (seed, config) in (0..300).zip([ete(), old_etm()].into_iter().cycle()) {
        let packets = packets(&mut Rng::with_seed(seed), config);
        let trace = encoded(config, &packets);
        let mut read = Packets::new(config, &trace).flat_map(|span| parts(span.packet().unwrap()));
        for packet in packets.into_iter().flat_map(parts) {
            assert_eq!(read.next(), Some(packet), "seed {seed}");
        }
        assert_eq!(read.next(), None);
    }
}

#[test]
fn spans_cover_damaged_trace_and_do_not_depend_on_its_pieces() {
    for (seed, config) in (0..300).zip([ete(), old_etm(), Config::new()].into_iter().cycle()) {
        let rng = &mut Rng::with_seed(seed);
        let mut trace = encoded(config, &packets(rng, config));
        for _ in 0..8 {
            let at = rng.usize(..trace.len());
            let junk = [&ASYNC[rng.usize(..2)..], &[0; 20][rng.usize(..20)..], &[rng.u8(..)]];
            trace.splice(at..=at, rng.choice(junk).unwrap().iter().copied());
        }
        let whole = Vec::from_iter(Packets::new(config, &trace));
        assert_eq!(Vec::from_iter(whole.iter().flat_map(|span| span.bytes()).copied()), trace);

        let (mut parser, mut found, mut end) = (Parser::new(config), Vec::new(), 0);
        while end < trace.len() {
            end = trace.len().min(end + rng.usize(1..30));
            let mut input = &trace[parser.position() as usize..end];
            found.extend(std::iter::from_fn(|| parser.parse(&mut input, end == trace.len())));
        }
        let [found, whole] = [found, whole].map(|spans| {
            Vec::from_iter(
                spans.into_iter().filter(|span| span.packet() != Err(PacketError::Unsynced)),
            )
        });
        assert!(found == whole, "seed {seed}");
    }
}
