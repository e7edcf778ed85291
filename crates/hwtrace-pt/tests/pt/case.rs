//! Decodes a few packets over a few bytes of code, and puts the flow in words.

use std::sync::OnceLock;

use hwtrace_pt::flow::{Cache, Code, Decoder, Edge, Event, Image};
use hwtrace_pt::{Config, Errata, ExecMode, Ip, Packet};
use hwtrace_testkit::live::{self, Need};
use hwtrace_testkit::pt::Libipt;

use crate::encode;

/// Where the code lies. In a case, addresses are given and shown as offsets from it.
pub(crate) const BASE: u64 = 0x1000;

pub(crate) const NOP: u8 = 0x90;
pub(crate) const RET: u8 = 0xc3;
pub(crate) const JMP_RAX: [u8; 2] = [0xff, 0xe0];
pub(crate) const SYSCALL: [u8; 2] = [0x0f, 0x05];
pub(crate) const STOP: Packet = Packet::TipPgd(Ip::Suppressed);
pub(crate) const LONG_MODE: Packet = Packet::ModeExec { mode: ExecMode::Bits64, interrupts: false };

pub(crate) fn at(offset: u16) -> Ip {
    Ip::SignExtended(BASE + u64::from(offset))
}

pub(crate) fn jnz(distance: i8) -> [u8; 2] {
    [0x75, distance as u8]
}

pub(crate) fn jmp(distance: i8) -> [u8; 2] {
    [0xeb, distance as u8]
}

pub(crate) fn call(distance: u8) -> [u8; 5] {
    [0xe8, distance, 0, 0, 0]
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Found {
    Edge(Edge),
    Other(Event),
}

/// Everything that a decoder finds in a trace that it is given in pieces of this size.
pub(crate) fn decode(config: Config, trace: &[u8], size: usize, code: &impl Code) -> Vec<Found> {
    let (mut decoder, mut cache, mut found) = (Decoder::new(config), Cache::new(), Vec::new());
    for mut piece in trace.chunks(size) {
        while let Some(event) = decoder.decode(&mut piece, &mut cache, code) {
            match event {
                Event::Walk => found
                    .extend(decoder.walk().iter().map(|&it| Found::Edge(cache.graph().edge(it)))),
                Event::Edge(edge) => found.push(Found::Edge(edge)),
                other => found.push(Found::Other(other)),
            }
        }
    }
    found
}

/// Such as `start>0 2:conditional>8 9:syscall. Overflow@4`, where a full stop ends tracing.
pub(crate) fn words(found: &[Found]) -> String {
    let offset = |it: Option<u64>| it.map_or(String::new(), |it| it.wrapping_sub(BASE).to_string());
    let word = |found: &Found| match *found {
        Found::Edge(edge) => {
            let from = edge.ip().map_or("start".into(), |_| format!("{}:", offset(edge.ip())));
            let kind = edge.kind()?.name().replace("trace-start", "");
            let to = edge.target().map_or(String::new(), |_| format!(">{}", offset(edge.target())));
            Some(format!("{from}{kind}{to}{}", if edge.stops() { "." } else { "" }))
        }
        Found::Other(Event::Error(error)) => {
            Some(format!("{:?}@{}", error.kind(), offset(error.ip())))
        }
        Found::Other(Event::PtWrite { ip, payload, .. }) => {
            Some(format!("{}:ptwrite={}", offset(ip), payload.value()))
        }
        Found::Other(Event::Transaction { ip, state, .. }) => {
            Some(format!("{}:{state:?}", offset(Some(ip))))
        }
        Found::Other(_) => None,
    };
    found.iter().filter_map(word).collect::<Vec<_>>().join(" ")
}

#[derive(Clone)]
pub(crate) struct Case {
    pub(crate) code: Vec<u8>,
    pub(crate) trace: Vec<u8>,
    config: Config,
    model: u32,
}

/// Tracing starts at the first byte of the code, and then come the packets.
pub(crate) fn case(code: &[&[u8]], packets: &[Packet]) -> Case {
    let opening = [Packet::Psb, Packet::PsbEnd, LONG_MODE, Packet::TipPge(at(0))];
    bare_case(code, &[&opening, packets].concat())
}

pub(crate) fn bare_case(code: &[&[u8]], packets: &[Packet]) -> Case {
    Case { code: code.concat(), trace: encode(packets), config: Config::new(), model: 0 }
}

impl Case {
    pub(crate) fn with(self, config: Config) -> Self {
        Self { config, ..self }
    }

    pub(crate) fn on_model(self, model: u32) -> Self {
        Self { config: self.config.errata(Errata::of(6, model)), model, ..self }
    }

    pub(crate) fn then_bytes(mut self, bytes: &[u8]) -> Self {
        self.trace.extend(bytes);
        self
    }

    pub(crate) fn then(self, packets: &[Packet]) -> Self {
        self.then_bytes(&encode(packets))
    }

    /// What is found when the trace comes in pieces of this size.
    pub(crate) fn found(&self, size: usize) -> Vec<Found> {
        let mut image = Image::new();
        image.add(BASE, &self.code);
        decode(self.config, &self.trace, size, &image)
    }

    /// Requires this flow, in however many pieces the trace comes.
    #[track_caller]
    pub(crate) fn gives(&self, expected: &str) -> Vec<Found> {
        let whole = self.found(usize::MAX);
        assert_eq!(words(&whole), expected);
        for size in [1, 2, 3, 7] {
            assert_eq!(words(&self.found(size)), expected, "by {size}");
        }
        whole
    }

    /// Also requires that libipt finds the same instructions.
    #[track_caller]
    pub(crate) fn gives_as_libipt(&self, expected: &str) {
        agree_with_libipt(self.model, &self.trace, (BASE, &self.code), &self.gives(expected));
    }
}

#[track_caller]
pub(crate) fn agree_with_libipt(model: u32, trace: &[u8], code: (u64, &[u8]), found: &[Found]) {
    static LIBIPT: OnceLock<Result<Libipt, String>> = OnceLock::new();
    let Some(libipt) = live::or_skip(Need::Libipt, LIBIPT.get_or_init(Libipt::build).as_ref())
    else {
        return;
    };
    let theirs = libipt.instructions(model, trace, code).unwrap();
    let mut rest = &theirs[..];
    for found in found {
        let Found::Edge(edge) = found else { continue };
        let run = rest.split_off(..edge.instructions() as usize).expect("libipt stops sooner");
        assert!(run.first().is_none_or(|&first| first == edge.block().start), "{edge:?}: {run:x?}");
        assert!(run.iter().all(|ip| edge.block().contains(ip)), "{edge:?}: {run:x?}");
    }
    assert_eq!(rest, [], "libipt goes further");
}
