//! Reading call logs as streams, a block of lines to a thread.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use rayon::iter::{ParallelBridge, ParallelIterator};
use serde::Deserialize;
use skillpkg_format::call::RECORD_FORMAT;
use skillpkg_format::text::count;
use skillpkg_format::{Observer, Result, error};

use super::{Counts, LostCalls};

const BLOCK: u64 = 512 << 10;
/// No record is nearly as long.
pub(super) const LONGEST_LINE: u64 = 64 << 10;
/// It cannot be inside a record, where a quotation mark is escaped.
const RECORD_START: &[u8] = br#"{"format":"#;

/// A [`skillpkg_format::call::CallRecord`] that borrows from its line.
#[derive(Deserialize)]
pub(super) struct Line<'a> {
    format: u32,
    pub time: i64,
    pub env: &'a str,
    pub skill: &'a str,
    pub version: &'a str,
    pub release: Option<&'a str>,
    pub args: &'a str,
    pub latency_us: u64,
    pub code: Option<String>,
    #[serde(default)]
    pub retried: bool,
    #[serde(default)]
    pub refused: bool,
    pub route: Option<&'a str>,
    pub side: Option<skillpkg_format::call::Side>,
    #[serde(borrow)]
    pub trace: Cow<'a, str>,
}

impl<'a> Line<'a> {
    pub fn add_to(&self, counts: &mut Counts, time: jiff::Timestamp) {
        match self.code.as_deref() {
            Some(code) if self.refused => counts.record_refusal(time, code),
            code => counts.record(time, self.latency_us, code, self.retried),
        }
    }

    /// A record may follow a time stamp, or text that did not end its line.
    pub fn find(line: &'a [u8]) -> Option<Self> {
        Self::parse(line).or_else(|| Self::parse(&line[memchr::memmem::rfind(line, RECORD_START)?..]))
    }

    fn parse(bytes: &'a [u8]) -> Option<Self> {
        serde_json::from_str(str::from_utf8(bytes).ok()?).ok().filter(|line: &Self| line.format == RECORD_FORMAT)
    }
}

/// What one thread makes of the lines that it is given.
pub(super) trait Gather: Default + Send {
    fn merge(&mut self, other: Self);
}

/// Passes each record to `take`, in no order. `take` returns `None` for one whose values are impossible.
pub(super) fn scan<G: Gather>(
    files: &[PathBuf],
    observer: &dyn Observer,
    take: impl Fn(&mut G, Line) -> Option<()> + Sync,
) -> Result<G> {
    // All are opened first, so that a rotation during the reading moves none of them.
    let opened = files.iter().map(fs_err::File::open).collect::<io::Result<Vec<_>>>()?;
    let blocks = opened.into_iter().enumerate().flat_map(|(index, file)| {
        let mut reader = BufReader::new(file);
        std::iter::from_fn(move || next_block(&mut reader).transpose()).map(move |block| Ok((index, block?)))
    });
    let empty = || (G::default(), Skipped::default());
    let (gathered, skipped) = blocks
        .par_bridge()
        .try_fold(empty, |(mut gathered, mut skipped), block: io::Result<_>| {
            let (file, block) = block?;
            for line in lines(&block) {
                if Line::find(line).and_then(|line| take(&mut gathered, line)).is_none() {
                    skipped.merge(Skipped::of(line, file));
                }
            }
            io::Result::Ok((gathered, skipped))
        })
        .try_reduce(empty, |mut all, (gathered, skipped)| {
            all.0.merge(gathered);
            all.1.merge(skipped);
            Ok(all)
        })?;
    if let Some(file) = skipped.first_file {
        let lines = count(skipped.lines, "line");
        let warning = error!(Invalid, "skipped {lines} of other text, damaged records or records of a newer skillpkg");
        observer.warn(warning.at(&files[file]));
    }
    if skipped.lost_calls > 0 {
        let calls = count(skipped.lost_calls, "call");
        observer.warn(error!(Io, "the figures lack {calls} that could not be logged, on a full or stalled output"));
    }
    Ok(gathered)
}

#[derive(Default)]
struct Skipped {
    lines: usize,
    first_file: Option<usize>,
    lost_calls: usize,
}

impl Skipped {
    fn of(line: &[u8], file: usize) -> Self {
        match serde_json::from_slice(line) {
            Ok(LostCalls { format: RECORD_FORMAT, lost }) => Self { lost_calls: lost as usize, ..Self::default() },
            _ => Self { lines: 1, first_file: Some(file), lost_calls: 0 },
        }
    }

    fn merge(&mut self, other: Self) {
        self.lines += other.lines;
        self.lost_calls = self.lost_calls.saturating_add(other.lost_calls);
        self.first_file = self.first_file.into_iter().chain(other.first_file).min();
    }
}

/// Whole lines, but for the end of one that is too long to be a record.
fn next_block(reader: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut block = Vec::with_capacity((BLOCK + LONGEST_LINE) as usize);
    reader.by_ref().take(BLOCK).read_to_end(&mut block)?;
    let rest_of_line = reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut block)?;
    if rest_of_line as u64 == LONGEST_LINE && !block.ends_with(b"\n") {
        reader.skip_until(b'\n')?;
    }
    Ok(Some(block).filter(|block| !block.is_empty()))
}

fn lines(block: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', block).chain([block.len()]);
    ends.map(move |end| block[std::mem::replace(&mut start, end + 1)..end].trim_ascii()).filter(|it| !it.is_empty())
}
