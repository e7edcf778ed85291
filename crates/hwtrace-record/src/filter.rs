//! Address filters, from perf's syntax to the kernel's.
//!
//! ```text
//! filter|tracestop|start|stop  SYMBOL|ADDRESS|*  [/ SYMBOL|SIZE]  [@ FILE]
//! ```

use std::fs;
use std::path::Path;

use hwtrace_abi::{Attr, AttrFlags};
use hwtrace_event::{Pmu, page_size};
use hwtrace_symbols::Binary;

use crate::Error;
use crate::function::{FunctionName, OpenBinary};
use crate::scope::Scope;
use crate::trace::TraceKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Action {
    /// Trace only within this range, or another such.
    Filter,
    /// Stop for good within this range.
    TraceStop,
    Start,
    Stop,
}

impl Action {
    fn has_range(self) -> bool {
        matches!(self, Self::Filter | Self::TraceStop)
    }
}

#[derive(Debug, PartialEq, Eq)]
enum Bound {
    /// A start's offset in its file or address in the kernel, or an end's distance from the start.
    Number(u64),
    Function(FunctionName),
    WholeFile,
}

#[derive(Debug, PartialEq, Eq)]
struct Filter<'a> {
    action: Action,
    start: Bound,
    end: Option<Bound>,
    /// `None` for the kernel.
    file: Option<&'a str>,
}

/// What the filters must suit.
#[derive(Debug)]
pub(crate) struct Tracing<'a> {
    pub(crate) kind: TraceKind,
    pub(crate) pmu: &'a Pmu,
    pub(crate) attr: &'a Attr,
    pub(crate) scope: &'a Scope,
    /// The fewest pairs of address comparators that a CoreSight tracer has.
    pub(crate) comparator_pairs: Option<u64>,
}

#[derive(Debug, Default)]
pub(crate) struct AddressFilters {
    /// It names the files by their descriptors, since the kernel takes no path with a space.
    pub(crate) for_kernel: String,
    /// It names the files as their mappings do.
    pub(crate) for_decoders: String,
    files: Vec<OpenBinary>,
}

impl AddressFilters {
    pub(crate) fn new(lists: &[String], tracing: &Tracing<'_>) -> Result<Self, Error> {
        let mut filters = Vec::new();
        for list in lists {
            filters.extend(parse(list).map_err(|expected| {
                Error::Options(format!(
                    "the address filter `{list}` is malformed: expected {expected}"
                ))
            })?);
        }
        check(&filters, tracing).map_err(Error::Options)?;
        let mut resolved = Self::default();
        for filter in &filters {
            resolved.add(filter, tracing.scope)?;
        }
        Ok(resolved)
    }

    /// Whether giving them to the kernel again would change nothing. Of a file's mappings, it would
    /// then take the first, even if that is of data.
    pub(crate) fn can_repeat(&self) -> bool {
        self.files.is_empty()
    }

    fn add(&mut self, filter: &Filter<'_>, scope: &Scope) -> Result<(), Error> {
        let opened = filter.file.map(|path| OpenBinary::open(Path::new(path))).transpose()?;
        let (file, mut symbols) = opened.unzip();
        let code = symbols.as_ref().map(Binary::code_segments).unwrap_or_default();
        let code = code.first().zip(code.last()).map(|(first, last)| first.start.0..last.end.0);
        // In a running process the kernel takes the first mapping that touches the range, so that
        // must lie clear of the pages of the data before the code.
        let lowest = match (&code, scope) {
            (Some(code), Scope::Running { .. }) if code.start > 0 => {
                code.start.checked_next_multiple_of(page_size() as u64).map_or(0, |it| it + 4)
            }
            _ => 0,
        };
        let mut span = |name: &FunctionName| {
            let symbols = match &mut symbols {
                Some(symbols) => symbols,
                none => none.insert(kernel_symbols()?),
            };
            let owner = filter.file.unwrap_or("the kernel");
            let symbol = name.find(symbols, owner)?.ok_or_else(|| name.missing_from(owner))?;
            let start = match filter.file {
                Some(_) => symbols.file_offset(symbol.address()).map(|offset| offset.0),
                None => Some(symbol.address().0),
            };
            Ok::<_, Error>((start.ok_or_else(|| name.missing_from(owner))?, symbol.size()))
        };
        let (start, own_size) = match &filter.start {
            Bound::Number(start) => (*start, None),
            Bound::Function(name) => span(name)?,
            Bound::WholeFile => {
                let code = code.unwrap_or_default();
                (code.start.max(lowest), code.end.checked_sub(code.start.max(lowest)))
            }
        };
        if start < lowest {
            return Err(Error::Options(format!(
                "the address filter at {start:#x} is in the first page of its file's code, which \
                 the kernel cannot filter in a running process; start at {lowest:#x}, or run it as \
                 a command"
            )));
        }
        let size = match &filter.end {
            Some(Bound::Number(size)) => Some(*size),
            Some(Bound::Function(name)) => {
                let (last, size) = span(name)?;
                size.and_then(|size| last.checked_sub(start)?.checked_add(size))
            }
            Some(Bound::WholeFile) | None => own_size,
        };
        let size = size.filter(|&size| size > 0 && start.checked_add(size).is_some());
        let text = match (filter.action, size) {
            (Action::Filter, Some(size)) => format!("filter {start:#x}/{size:#x}"),
            (Action::TraceStop, Some(size)) => format!("stop {start:#x}/{size:#x}"),
            (Action::Start, _) => format!("start {start:#x}"),
            (Action::Stop, _) => format!("stop {start:#x}"),
            (_, None) => {
                return Err(Error::Options(format!(
                    "the address filter at {start:#x} needs an end after its start: add / SIZE or \
                     / SYMBOL"
                )));
            }
        };
        let text = if self.for_kernel.is_empty() { text } else { format!(",{text}") };
        self.for_kernel += &text;
        self.for_decoders += &text;
        if let Some(file) = file {
            self.for_kernel += &format!("@{}", file.link());
            self.for_decoders += &format!("@{}", file.path.display());
            self.files.push(file);
        }
        Ok(())
    }
}

fn kernel_symbols() -> Result<Binary, Error> {
    let unreadable = |cause: String| {
        Error::Options(format!("a filter with no file is of the kernel, but {cause}"))
    };
    let text = fs::read("/proc/kallsyms");
    let text = text.map_err(|cause| unreadable(format!("/proc/kallsyms: {cause}")))?;
    Binary::from_kallsyms(text).map_err(|cause| unreadable(cause.to_string()))
}

/// The kernel would refuse most of these with no reason, and a CoreSight tracer by staying silent.
fn check(filters: &[Filter<'_>], tracing: &Tracing<'_>) -> Result<(), String> {
    let (name, flags) = (tracing.pmu.name(), tracing.attr.flags);
    let ranges = tracing.pmu.number("nr_addr_filters").unwrap_or(0);
    let any = |action| filters.iter().any(|filter| filter.action == action);
    let has_points = any(Action::Start) || any(Action::Stop);
    // A range takes a pair of comparators, and a point takes one.
    let comparators: u64 = filters.iter().map(|it| 1 + u64::from(it.action.has_range())).sum();
    let of_files = filters.iter().filter(|filter| filter.file.is_some()).count();

    let why = if ranges == 0 {
        format!("{name} cannot filter by address")
    } else if filters.len() as u64 > ranges {
        format!("{} address filters were given, and {name} takes {ranges}", filters.len())
    } else if let Some(pairs) = tracing.comparator_pairs.filter(|pairs| comparators > 2 * pairs) {
        format!(
            "the address filters need {comparators} comparators, and a tracer has {}",
            2 * pairs
        )
    } else if tracing.kind == TraceKind::Pt && has_points {
        format!("{name} cannot start or stop at an address; use `filter` or `tracestop`")
    } else if tracing.kind == TraceKind::CoreSight && any(Action::TraceStop) {
        format!("{name} has no `tracestop`; use `filter`, or `start` and `stop`")
    } else if tracing.kind == TraceKind::CoreSight && has_points && any(Action::Filter) {
        format!("{name} takes either `filter`, or `start` and `stop`, but not both")
    } else if of_files > 0 && matches!(tracing.scope, Scope::System) {
        "the kernel filters by file only for a command or a process, and not for a whole CPU".into()
    } else if of_files > 0 && flags.contains(AttrFlags::EXCLUDE_USER) {
        "an address filter is of a file, but user space is not traced".into()
    } else if of_files < filters.len() && flags.contains(AttrFlags::EXCLUDE_KERNEL) {
        "an address filter with no `@ FILE` is of the kernel, which is not traced".into()
    } else {
        return Ok(());
    };
    Err(why)
}

/// Fails with what was expected.
fn parse(mut text: &str) -> Result<Vec<Filter<'_>>, &'static str> {
    let (text, mut filters) = (&mut text, Vec::new());
    while filters.is_empty() || !text.is_empty() {
        let action = match word(text, "") {
            "filter" => Action::Filter,
            "tracestop" => Action::TraceStop,
            "start" => Action::Start,
            "stop" => Action::Stop,
            _ => return Err("`filter`, `tracestop`, `start` or `stop` before a name"),
        };
        let start = bound(text).ok_or("a symbol or an address")?;
        let end = if skip(text, '/') {
            Some(bound(text).ok_or("a symbol or a size after `/`")?)
        } else {
            None
        };
        let file = skip(text, '@').then(|| word(text, ""));
        if file == Some("") || (file.is_none() && start == Bound::WholeFile) {
            return Err("a file after `@`");
        } else if end == Some(Bound::WholeFile) || (end.is_some() && !action.has_range()) {
            return Err("an end only for `filter` and `tracestop`, and not `*`");
        }
        filters.push(Filter { action, start, end, file });
        *text = text.trim_start_matches(is_separator);
    }
    Ok(filters)
}

fn bound(text: &mut &str) -> Option<Bound> {
    let name = word(text, "/@");
    Some(match name.as_bytes() {
        [] => return None,
        [b'*'] => Bound::WholeFile,
        [b'0', b'x' | b'X', ..] => Bound::Number(u64::from_str_radix(&name[2..], 16).ok()?),
        [b'0', ..] => Bound::Number(u64::from_str_radix(name, 8).ok()?),
        [b'1'..=b'9', ..] => Bound::Number(name.parse().ok()?),
        _ if skip(text, '#') => {
            Bound::Function(FunctionName::parse(&format!("{name}#{}", word(text, "/@"))))
        }
        _ => Bound::Function(FunctionName::parse(name)),
    })
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || c == ','
}

/// Takes all up to a separator or one of `ends`.
fn word<'a>(text: &mut &'a str, ends: &str) -> &'a str {
    let all = text.trim_start();
    let length = all.find(|c| is_separator(c) || ends.contains(c)).unwrap_or(all.len());
    *text = &all[length..];
    &all[..length]
}

fn skip(text: &mut &str, mark: char) -> bool {
    text.trim_start().strip_prefix(mark).map(|rest| *text = rest).is_some()
}

#[cfg(test)]
mod tests {
    use hwtrace_data::PtInfo;
    use hwtrace_event::Sysfs;
    use hwtrace_testkit::elf::{ElfBuilder, Machine};

    use super::*;
    use crate::trace::tests::tree;

    const COMMAND: &Scope = &Scope::Command(hwtrace_abi::Tid(1));

    /// The filters for decoders, or the error. `app` stands for a program's path in both.
    fn resolve(kind: TraceKind, ranges: u64, scope: &Scope, text: &str) -> String {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        let files = [("type", "8"), ("nr_addr_filters", &ranges.to_string())];
        tree(&root, "bus/event_source/devices/pmu", &files);
        let app = root.join("app").display().to_string();
        let program = ElfBuilder::new(Machine::Aarch64).function("parse", 0x40);
        let program = program.function("_Z4emiti", 0x20).function("_Z4emitd", 0x10);
        program.variable("table", 8).build().write_to(&app);

        let mut attr = Attr::default();
        attr.flags |= AttrFlags::EXCLUDE_KERNEL;
        let pmu = &Sysfs::at(&root).pmus()[0];
        let comparator_pairs = (kind == TraceKind::CoreSight).then_some(2);
        let tracing = Tracing { kind, pmu, attr: &attr, scope, comparator_pairs };
        match AddressFilters::new(&[text.replace("app", &app)], &tracing) {
            Ok(filters) => {
                let link = filters.for_kernel.rsplit('@').next().unwrap();
                assert_eq!(fs::read_link(link).unwrap(), Path::new(&app));
                filters.for_decoders.replace(&app, "app")
            }
            Err(error) => error.to_string().replace(&app, "app"),
        }
    }

    #[test]
    fn names_become_offsets_in_the_file() {
        let pt = |text| resolve(TraceKind::Pt, 2, COMMAND, text);
        assert_eq!(pt("filter parse @ app"), "filter 0x1000/0x40@app");
        assert_eq!(pt("filter parse/emit#2@app"), "filter 0x1000/0x70@app");
        assert_eq!(pt("filter emit #1 / 8 @ app"), "filter 0x1040/0x8@app");
        assert_eq!(pt("filter * @ app"), "filter 0x1000/0x70@app");
        let two = pt("filter 0x10/020@app, tracestop emit(double) @app");
        assert_eq!(two, "filter 0x10/0x10@app,stop 0x1060/0x10@app");
        assert_eq!(
            resolve(TraceKind::CoreSight, 8, COMMAND, "start parse @ app stop _Z4emiti @ app"),
            "start 0x1000@app,stop 0x1040@app"
        );

        let mut info = PtInfo::new(hwtrace_abi::PmuType(8));
        info.filter = two.into();
        assert_eq!(Vec::from_iter(info.traced_ranges()), [(0x10..0x20, Some(&b"app"[..]))]);
    }

    #[test]
    fn what_cannot_be_served_is_refused_with_the_cause() {
        use TraceKind::{CoreSight, Pt, Spe};
        let three = "filter parse @ app ".repeat(3);
        for (kind, ranges, text, cause) in [
            (Spe, 0, "filter parse @ app", "pmu cannot filter by address"),
            (Pt, 2, &three, "3 address filters were given, and pmu takes 2"),
            (CoreSight, 8, &three, "need 6 comparators, and a tracer has 4"),
            (Pt, 2, "start parse @ app", "cannot start or stop"),
            (CoreSight, 8, "tracestop parse @ app", "has no `tracestop`"),
            (CoreSight, 8, "filter parse @ app, stop parse @ app", "not both"),
            (Pt, 2, "filter schedule", "of the kernel, which is not traced"),
            (Pt, 2, "filter lex @ app", "no function `lex` in app"),
            (Pt, 2, "filter table @ app", "no function `table` in app"),
            (Pt, 2, "filter emit @ app", "#1 is emit(int) at"),
            (Pt, 2, "filter emit #3 @ app", "among the 2 of that name"),
            (Pt, 2, "filter emit #1 / parse @ app", "needs an end after its start"),
            (Pt, 2, "filter 0x10 @ app", "needs an end"),
            (Pt, 2, "filter parse @ app.so", "app.so"),
            (Pt, 2, "", "expected `filter`"),
            (Pt, 2, "prev_pid == 1", "expected `filter`"),
            (Pt, 2, "filter 0xg @ app", "expected a symbol or an address"),
            (Pt, 2, "filter *", "expected a file"),
            (CoreSight, 8, "start parse / 4 @ app", "an end only for"),
        ] {
            let said = resolve(kind, ranges, COMMAND, text);
            assert!(said.contains(cause), "{text}: {said}");
        }
        assert!(
            resolve(Pt, 2, &Scope::System, "filter parse @ app").contains("not for a whole CPU")
        );
        let running = &Scope::Running { processes: Vec::new(), threads: Vec::new() };
        assert!(resolve(Pt, 2, running, "filter parse @ app").contains("in a running process"));
    }
}
