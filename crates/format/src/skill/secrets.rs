//! The two kinds of secret that can be told from an example: a `.env` file and a whole private key.

use std::collections::HashSet;
use std::io::Read;
use std::path::Path;

use memchr::memmem;

use super::SourceFile;
use crate::{Result, error};

const WINDOW: usize = 1 << 20;
/// More than the longest key takes.
const OVERLAP: usize = 32 << 10;

pub(super) fn check(file: &SourceFile, shown: &Path) -> Result<()> {
    let refuse = |what| error!(Invalid, "{what}").at(shown).hint("delete it, or list it in `.skillignore`");
    if is_dotenv(Path::new(&file.path)) || is_dotenv(&file.source) {
        return Err(refuse("a `.env` file holds secrets, and is never published"));
    }
    let mut source = fs_err::File::open(&file.source)?.take(file.size);
    let mut window = Vec::with_capacity(WINDOW.min(file.size as usize));
    let mut line = 1;
    loop {
        let read = source.by_ref().take(WINDOW as u64).read_to_end(&mut window)?;
        let lines_before = |offset: usize| memchr::memchr_iter(b'\n', &window[..offset]).count();
        if let Some(offset) = find_private_key(&window) {
            return Err(
                refuse("this file holds a private key, and is never published").on_line(line + lines_before(offset))
            );
        }
        if read < WINDOW {
            return Ok(());
        }
        let passed = window.len() - OVERLAP;
        line += lines_before(passed);
        window.drain(..passed);
    }
}

/// `.env` and `.env.production`, but not `.env.example`.
fn is_dotenv(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let is_pattern = |suffix: &str| {
        ["example", "sample", "template", "tmpl", "tpl", "dist", "default", "schema"]
            .iter()
            .any(|word| suffix.contains(word))
    };
    name == ".env" || name.strip_prefix(".env.").is_some_and(|suffix| !is_pattern(suffix))
}

fn find_private_key(bytes: &[u8]) -> Option<usize> {
    memmem::find_iter(bytes, b"-----BEGIN ").find(|&start| {
        let mut parts =
            memmem::find_iter(&bytes[start..bytes.len().min(start + OVERLAP)], b"-----").map(|at| start + at);
        let (Some(_), Some(label_end), Some(end)) = (parts.next(), parts.next(), parts.next()) else { return false };
        memmem::find(&bytes[start..label_end], b"PRIVATE KEY").is_some()
            && bytes[end..].starts_with(b"-----END ")
            && is_key_body(&String::from_utf8_lossy(&bytes[label_end + "-----".len()..end]))
    })
}

/// Whether `body` is real Base64, perhaps inside a string or a comment, rather than a placeholder or an excerpt.
fn is_key_body(body: &str) -> bool {
    let body = body.replace("\\r", "").replace("\\n", "\n");
    let data: Vec<_> = body.lines().filter(|line| !line.contains(": ")).collect();
    let is_base64 = |character: char| character.is_ascii_alphanumeric() || "+/=".contains(character);
    let runs = || data.iter().flat_map(|line| line.split(|character| !is_base64(character)));
    !data.iter().any(|line| line.contains("...") || line.contains('…'))
        && runs().map(str::len).sum::<usize>() >= 64
        && runs().any(|run| run.len() >= 40 && run.bytes().collect::<HashSet<_>>().len() >= 16)
}
