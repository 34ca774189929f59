//! Everything that reaches the terminal. Results go to standard output, the rest to standard error.
//!
//! Text from packages passes through [`inert`], so it never acts as control codes.

use std::collections::HashSet;
use std::fmt::{Display, Write as _};
use std::io::{IsTerminal, Write as _};
use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use serde_json::{Value, json};
pub use skillpkg_format::text::inert;
use skillpkg_format::{Error, Observer, Warning, error};

use crate::advice::Advice;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const RED: Style = AnsiColor::Red.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// Work that ends sooner shows no bar.
const PATIENCE: Duration = Duration::from_millis(100);

/// Text that is safe to print: its only control codes are the styles added here.
#[derive(Clone, Default)]
pub struct Text(String);

impl Text {
    pub fn new() -> Self {
        Self::default()
    }

    #[must_use]
    pub fn plain(self, text: impl Display) -> Self {
        self.styled(Style::new(), text)
    }

    #[must_use]
    pub fn styled(mut self, style: Style, text: impl Display) -> Self {
        let _ = write!(self.0, "{style}{}{style:#}", inert(&text.to_string()));
        self
    }

    #[must_use]
    pub fn then(mut self, other: Text) -> Self {
        self.0.push_str(&other.0);
        self
    }
}

impl<T: Display> From<T> for Text {
    fn from(text: T) -> Self {
        Self::new().plain(text)
    }
}

struct Work {
    title: String,
    steps: usize,
    done: usize,
    began: Instant,
    bar: Option<ProgressBar>,
}

pub struct Ui {
    json: bool,
    advice: Advice,
    printed_result: AtomicBool,
    output_failed: AtomicBool,
    said: Mutex<HashSet<String>>,
    work: Mutex<Option<Work>>,
}

fn guard<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

impl Ui {
    pub fn new(json: bool, advice: Advice) -> Self {
        Self {
            json,
            advice,
            printed_result: AtomicBool::new(false),
            output_failed: AtomicBool::new(false),
            said: Mutex::default(),
            work: Mutex::default(),
        }
    }

    /// For work that outlives a borrow, and prints no result.
    pub fn detached(&self) -> Self {
        Self::new(false, self.advice.clone())
    }

    /// `text`, with the commands in it aimed at this command's project.
    pub fn advice(&self, text: &str) -> String {
        self.advice.aimed(text)
    }

    /// The result of a server, on one line: its reader cannot wait for the end of the output.
    pub fn listening(&self, url: &str) {
        self.out(if self.json { json!({ "url": url }).to_string() } else { format!("listening on {url}") });
    }

    /// Prints a command's result: `value` under `--json`, else what `for_people` prints.
    pub fn result(&self, value: &impl Serialize, for_people: impl FnOnce()) {
        if self.json { self.json(value) } else { for_people() }
    }

    pub fn json(&self, value: &impl Serialize) {
        match serde_json::to_string_pretty(value) {
            Ok(json) => self.out(json),
            Err(fault) => {
                self.error(&error!(Invalid, "cannot write the result as JSON: {fault}"));
                self.output_failed.store(true, Relaxed);
            }
        }
    }

    /// A line, or several, of the result.
    pub fn out(&self, text: impl Into<Text>) {
        self.end_work();
        self.printed_result.store(true, Relaxed);
        let written = write_line(anstream::AutoStream::choice(&std::io::stdout()), std::io::stdout(), text.into());
        // A reader that has seen enough, such as `head`, is no failure.
        if let Err(fault) = written
            && fault.kind() != std::io::ErrorKind::BrokenPipe
            && !self.output_failed.swap(true, Relaxed)
        {
            self.error(&error!(Io, "cannot write to standard output: {fault}"));
        }
    }

    /// A line, or several, beside the result.
    pub fn err(&self, text: impl Into<Text>) {
        let write = || write_line(anstream::AutoStream::choice(&std::io::stderr()), std::io::stderr(), text.into());
        let bar = guard(&self.work).as_ref().and_then(|work| work.bar.clone());
        let _ = match bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        };
    }

    /// What was done, as in `Installed 3 skills`.
    pub fn status(&self, verb: &str, what: impl Display) {
        self.end_work();
        self.err(Text::new().styled(GREEN.bold(), verb).plain(" ").plain(what));
    }

    pub fn error(&self, error: &Error) {
        self.end_work();
        self.err(self.labelled(RED, "error", error));
        if self.json && !self.printed_result.load(Relaxed) {
            self.json(&json!({ "error": self.error_json(error) }));
        }
    }

    /// `message` is all that a person would read; the other fields repeat its parts.
    fn error_json(&self, error: &Error) -> Value {
        json!({
            "kind": error.kind,
            "message": error.to_string(),
            "hint": error.hint.as_deref().map(|hint| self.advice(hint)),
            "path": error.path.as_deref().map(Path::to_string_lossy),
            "line": error.line,
            "details": error.details.iter().map(|detail| self.error_json(detail)).collect::<Value>(),
        })
    }

    fn labelled(&self, style: Style, label: &str, error: &Error) -> Text {
        let mut hints = Vec::new();
        gather_hints(error, &mut hints);
        let text = Text::new().styled(style.bold(), label).plain(": ").plain(error);
        let add = |text: Text, hint| text.plain("\n").styled(CYAN.bold(), "hint").plain(": ").plain(self.advice(hint));
        hints.into_iter().fold(text, add)
    }

    pub fn finish(&self) -> ExitCode {
        self.end_work();
        if self.output_failed.load(Relaxed) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }

    fn end_work(&self) {
        if let Some(bar) = guard(&self.work).take().and_then(|work| work.bar) {
            bar.finish_and_clear();
        }
    }

    /// Whether this is the first time that this command says `text`.
    fn is_news(&self, text: String) -> bool {
        guard(&self.said).insert(text)
    }
}

/// One write for the whole text, however many styles it holds.
fn write_line(choice: anstream::ColorChoice, mut stream: impl std::io::Write, text: Text) -> std::io::Result<()> {
    let mut buffer = anstream::AutoStream::new(Vec::new(), choice);
    writeln!(buffer, "{}", text.0)?;
    stream.write_all(&buffer.into_inner())
}

fn gather_hints<'a>(error: &'a Error, hints: &mut Vec<&'a str>) {
    error.details.iter().for_each(|detail| gather_hints(detail, hints));
    hints.extend(error.hint.as_deref().filter(|hint| !hints.contains(hint)));
}

impl Observer for Ui {
    fn warn(&self, warning: Warning) {
        if self.is_news(warning.to_string()) {
            self.err(self.labelled(YELLOW, "warning", &warning));
        }
    }

    fn note(&self, text: &str) {
        if self.is_news(text.to_owned()) {
            self.err(Text::new().styled(BOLD, "note").plain(": ").plain(self.advice(text)));
        }
    }

    fn aimed(&self, text: &str) -> String {
        self.advice(text)
    }

    fn begin(&self, work: &str, steps: usize) {
        self.end_work();
        if std::io::stderr().is_terminal() {
            *guard(&self.work) = Some(Work { title: work.into(), steps, done: 0, began: Instant::now(), bar: None });
        }
    }

    fn step(&self) {
        let mut work = guard(&self.work);
        let Some(work) = work.as_mut() else { return };
        work.done += 1;
        if work.bar.is_none() && work.began.elapsed() > PATIENCE {
            let style = ProgressStyle::with_template("{msg:.green.bold} {bar:30.cyan/dim} {pos}/{len}");
            let style = style.expect("the template is valid").progress_chars("━╸─");
            work.bar = Some(ProgressBar::new(work.steps as u64).with_style(style).with_message(work.title.clone()));
        }
        if let Some(bar) = &work.bar {
            bar.set_position(work.done as u64);
        }
    }
}
