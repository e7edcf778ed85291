use crate::coresight::Stream;

/// A file of trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Buffer {
    /// All that one sink wrote.
    Frames(Option<u32>),
    Stream(Stream),
}

impl Buffer {
    pub(super) fn name(self) -> String {
        let of = |sink: Option<u32>| sink.map(|id| format!("-sink-{id:#x}")).unwrap_or_default();
        match self {
            Self::Frames(sink) => format!("frames{}", of(sink)),
            Self::Stream(Stream::Framed(sink, id)) => format!("id-{id}{}", of(sink)),
            Self::Stream(Stream::Raw(cpu)) => format!("raw-cpu{cpu}"),
            Self::Stream(Stream::Unowned) => "unowned".to_owned(),
        }
    }

    pub(super) fn file_name(self) -> String {
        self.name() + ".bin"
    }
}
