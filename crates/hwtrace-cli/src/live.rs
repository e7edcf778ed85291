//! The subcommands that talk to the running kernel.

mod signals;

pub(crate) use signals::was_ignored;

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use hwtrace_record::event::{self, ErrorKind, Sysfs};
use hwtrace_record::regs::{Arch, Mask};
use hwtrace_record::{Error, OutputFile, Ready, Rotation, Session, Summary, SwitchAt, kernel_arch};
use hwtrace_report::{Format, Table};

use self::signals::{Request, Signals};
use crate::live_args::{Live, Record};
use crate::message::{Failure, say, written};
use crate::stdout;

const WRITE_BUFFER: usize = 256 << 10;

pub(crate) fn run(command: Live) -> Result<ExitCode, Failure> {
    match command {
        Live::Probe { sysfs, format } => probe(&sysfs, format),
        Live::Record(args) => record(&args).or_else(exit_status),
    }
}

/// A shell's status for a command that cannot run, and clap's for wrong usage.
fn exit_status(failure: Failure) -> Result<ExitCode, Failure> {
    let code = match failure.downcast_ref() {
        Some(Error::Command { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => 127,
        Some(Error::Command { .. }) => 126,
        Some(Error::Options(_)) => 2,
        Some(Error::Event(error)) if is_wrong_usage(error) => 2,
        _ => return Err(failure),
    };
    say(failure);
    Ok(code.into())
}

/// A value that does not fit is refused before the kernel is asked.
fn is_wrong_usage(error: &event::Error) -> bool {
    matches!((error.kind(), error.errno()), (ErrorKind::Syntax | ErrorKind::Invalid, None))
}

fn probe(sysfs: &Path, format: Format) -> Result<ExitCode, Failure> {
    sysfs.read_dir().map_err(|error| format!("{}: {error}", sysfs.display()))?;
    let findings = hwtrace_record::probe(&Sysfs::at(sysfs)).into_iter();
    let rows =
        findings.map(|it| vec![it.subject.into(), it.status.to_string().into(), it.detail.into()]);
    written(
        Table::new(&["subject", "status", "detail"], rows.collect()).write(format, io::stdout()),
    )?;
    Ok(ExitCode::SUCCESS)
}

fn record(args: &Record) -> Result<ExitCode, Failure> {
    args.check_optional_values().map_err(Error::Options)?;
    let is_piped = stdout::is_named_by(&args.output);
    if is_piped && io::stdout().is_terminal() {
        return Err(Error::Options(
            "standard output is a terminal; pipe it, or give a file".to_owned(),
        )
        .into());
    }
    if is_piped && args.switch_output.is_some() {
        return Err(Error::Options("standard output cannot rotate; give a file".to_owned()).into());
    }
    let mut recorder = args.recorder();
    if let Some(list) = &args.user_regs {
        let arch = kernel_arch()?;
        recorder = recorder.user_registers(match list.as_str() {
            "?" => return list_registers(arch),
            "" => arch.unwind_mask(),
            list => Mask::parse(arch, list).map_err(|error| Error::Options(error.to_string()))?,
        });
    }
    if let [program, arguments @ ..] = &args.command[..] {
        let mut command = Command::new(program);
        signals::pass_on_ignored(command.args(arguments));
        if is_piped {
            command.stdout(io::stderr());
        }
        recorder = recorder.command(command);
    }
    let ready = recorder.open()?;
    for note in ready.notes().iter() {
        say(format_args!("note: {note}"));
    }

    let summary = match args.switch_output {
        Some(at) => rotate(ready, args, at)?,
        None => write(ready, args, is_piped)?,
    };
    for firing in &summary.firings {
        say(format_args!("snapshot: {firing}"));
    }
    for note in &summary.notes {
        say(format_args!("note: {note}"));
    }
    let name = if is_piped { Path::new("standard output") } else { &args.output };
    let series = if args.switch_output.is_some() { ".*" } else { "" };
    say(format_args!("{}{series}: {summary}", name.display()));
    let code = summary
        .status
        .and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)));
    Ok(ExitCode::from(code.unwrap_or(0) as u8))
}

fn write(ready: Ready, args: &Record, is_piped: bool) -> Result<Summary, Failure> {
    let cannot_create = |error| format!("cannot create {}: {error}", args.output.display());
    let (name, file) = if is_piped {
        (None, File::from(io::stdout().as_fd().try_clone_to_owned()?))
    } else {
        let (name, file) = OutputFile::create(&args.output).map_err(cannot_create)?;
        (Some(name), file)
    };
    let (out, signals) = (BufWriter::with_capacity(WRITE_BUFFER, file), Signals::catch()?);
    let is_seekable = name.as_ref().is_some_and(OutputFile::is_seekable);
    let session = if is_seekable { ready.start_file(out) } else { ready.start_pipe(out) }?;
    if let Some(name) = name {
        name.commit().map_err(cannot_create)?;
    }
    Ok(drive(session, signals)?)
}

fn rotate(ready: Ready, args: &Record, at: SwitchAt) -> Result<Summary, Failure> {
    let completed = |path: Option<PathBuf>| {
        if let Some(path) = path {
            say(format_args!("wrote {}", path.display()));
        }
    };
    let mut files = Rotation::new(&args.output, at).max_files(args.switch_max_files);
    let (mut signals, mut session) = (Signals::catch()?, files.start(ready)?);
    while session.step()? {
        match signals.request() {
            Some(Request::Stop) => break,
            Some(Request::Snapshot) if at == SwitchAt::Request => {
                completed(files.switch(&mut session)?);
            }
            Some(Request::Snapshot) => session.snapshot()?,
            None if files.is_due(&session) => completed(files.switch(&mut session)?),
            None => {}
        }
    }
    let (last, summary) = files.finish(session)?;
    completed(last);
    Ok(summary)
}

fn list_registers(arch: Arch) -> Result<ExitCode, Failure> {
    let names: Vec<_> =
        arch.accepted_mask().registers(arch).map(|register| register.name()).collect();
    written(writeln!(io::stdout(), "available registers: {}", names.join(" ")))?;
    Ok(ExitCode::SUCCESS)
}

fn drive(mut session: Session<impl Write>, mut signals: Signals) -> Result<Summary, Error> {
    while session.step()? {
        match signals.request() {
            Some(Request::Stop) => break,
            Some(Request::Snapshot) => session.snapshot()?,
            None => {}
        }
    }
    Ok(session.finish()?.1)
}
