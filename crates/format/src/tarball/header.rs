//! Tar headers: the one form that is written, and the few that are read.

use std::io::{Read, Write};

use tar::{EntryType, Header};

use super::MAX_PATH_BYTES;
use crate::{Result, bail, error};

const BLOCK: usize = 512;
const NAME_BYTES: usize = 100;
const PREFIX_BYTES: usize = 155;
/// `tar` pads an archive to a record of twenty blocks.
const RECORD: u64 = 20 * BLOCK as u64;
static ZEROS: [u8; 2 * BLOCK] = [0; 2 * BLOCK];

/// What is known of a file before its bytes.
#[derive(Clone, Copy)]
pub(super) struct Stat {
    pub size: u64,
    pub executable: bool,
}

impl Stat {
    pub fn mode(self) -> u32 {
        if self.executable { 0o755 } else { 0o644 }
    }
}

fn padding(size: u64) -> usize {
    (size.wrapping_neg() % BLOCK as u64) as usize
}

/// The most that a file can take in an archive, headers and padding included.
pub(super) fn stored_size(path: &str, size: u64) -> u64 {
    let entry = |size: u64| size.saturating_add((BLOCK + padding(size)) as u64);
    entry(size).saturating_add(if path.len() > NAME_BYTES { entry(path.len() as u64 + 1) } else { 0 })
}

pub(super) fn write(out: &mut impl Write, path: &str, stat: Stat) -> Result<()> {
    let path = path.as_bytes();
    if path.len() <= NAME_BYTES {
        return write_block(out, Header::new_ustar(), path, EntryType::Regular, stat);
    }
    let split = (path.len() - NAME_BYTES - 1..path.len().min(PREFIX_BYTES + 1)).find(|&at| path[at] == b'/');
    if let Some(at) = split {
        let mut header = Header::new_ustar();
        header.as_ustar_mut().expect("the header is ustar").prefix[..at].copy_from_slice(&path[..at]);
        return write_block(out, header, &path[at + 1..], EntryType::Regular, stat);
    }
    let name = Stat { size: path.len() as u64 + 1, executable: false };
    write_block(out, Header::new_gnu(), b"././@LongLink", EntryType::GNULongName, name)?;
    out.write_all(path)?;
    out.write_all(&ZEROS[..1 + padding(name.size)])?;
    write_block(out, Header::new_gnu(), &path[..NAME_BYTES], EntryType::Regular, stat)
}

fn write_block(out: &mut impl Write, mut header: Header, name: &[u8], kind: EntryType, stat: Stat) -> Result<()> {
    header.as_old_mut().name[..name.len()].copy_from_slice(name);
    header.set_entry_type(kind);
    header.set_size(stat.size);
    header.set_mode(stat.mode());
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header.set_cksum();
    Ok(out.write_all(header.as_bytes())?)
}

pub(super) fn write_padding(out: &mut impl Write, size: u64) -> Result<()> {
    Ok(out.write_all(&ZEROS[..padding(size)])?)
}

pub(super) fn write_end(out: &mut impl Write) -> Result<()> {
    Ok(out.write_all(&ZEROS)?)
}

/// The next file's header, or `None` once the archive has ended and nothing follows it.
pub(super) fn read(input: &mut impl Read) -> Result<Option<(String, Stat)>> {
    let Some(mut header) = read_block(input)? else {
        return read_end(input).map(|()| None);
    };
    let mut path = header.path_bytes().into_owned();
    if header.entry_type() == EntryType::GNULongName {
        path = read_long_name(input, size_of(&header)?)?;
        header = read_block(input)?.ok_or_else(|| error!(Invalid, "the tarball ends with a name and no file"))?;
        if *header.path_bytes() != path[..NAME_BYTES] {
            bail!(Invalid, "the tarball gives one file two names");
        }
    }
    let path = String::from_utf8(path)
        .map_err(|fault| error!(Invalid, "the path `{}` is not UTF-8", fault.as_bytes().escape_ascii()))?;
    let what = match header.entry_type() {
        EntryType::Regular => None,
        EntryType::Symlink | EntryType::Link => Some("a link"),
        EntryType::Directory => Some("a folder entry"),
        EntryType::XHeader | EntryType::XGlobalHeader => Some("a pax header"),
        _ => Some("a special entry"),
    };
    if let Some(what) = what {
        bail!(Invalid, "`{}` is {what}, and a tarball may hold only regular files", path.escape_debug());
    }
    let mode = octal(&header.as_old().mode)?;
    if mode > 0o777 {
        bail!(Invalid, "`{}` has the special mode {mode:o}", path.escape_debug());
    }
    Ok(Some((path, Stat { size: size_of(&header)?, executable: mode & 0o100 != 0 })))
}

fn read_block(input: &mut impl Read) -> Result<Option<Header>> {
    let mut header = Header::new_old();
    input.read_exact(header.as_mut_bytes())?;
    let bytes = header.as_bytes();
    if bytes[..] == ZEROS[..BLOCK] {
        return Ok(None);
    }
    let sum = |bytes: &[u8]| u64::from(bytes.iter().map(|&byte| u32::from(byte)).sum::<u32>());
    let field = &header.as_old().cksum;
    if octal(field)? != sum(bytes) - sum(field) + sum(b"        ") {
        bail!(Invalid, "the tarball has a header with a wrong checksum");
    }
    // GNU keeps times where ustar keeps the start of the path, and readers disagree on which they see.
    if header.as_ustar().is_none() && header.as_gnu().is_none_or(|gnu| gnu.atime[0] != 0) {
        bail!(Invalid, "the tarball has a header that is not plain ustar");
    }
    Ok(Some(header))
}

fn size_of(header: &Header) -> Result<u64> {
    octal(&header.as_old().size)
}

/// Digits, then only NULs and spaces: the one form of number on which all readers agree.
fn octal(field: &[u8]) -> Result<u64> {
    let (digits, rest) = field.split_at(field.iter().take_while(|byte| matches!(byte, b'0'..=b'7')).count());
    if digits.is_empty() || rest.iter().any(|byte| !matches!(byte, 0 | b' ')) {
        bail!(Invalid, "the tarball has a header with a number that is not plain octal");
    }
    Ok(digits.iter().fold(0, |number, digit| number * 8 + u64::from(digit - b'0')))
}

fn read_long_name(input: &mut impl Read, size: u64) -> Result<Vec<u8>> {
    if size > MAX_PATH_BYTES as u64 + 1 {
        bail!(Invalid, "the tarball has a path longer than {MAX_PATH_BYTES} bytes");
    }
    let mut name = vec![0; size as usize];
    input.read_exact(&mut name)?;
    read_padding(input, size)?;
    if name.pop() != Some(0) || name.len() <= NAME_BYTES {
        bail!(Invalid, "the tarball has a malformed long name");
    }
    Ok(name)
}

pub(super) fn read_padding(input: &mut impl Read, size: u64) -> Result<()> {
    let block = &mut [0; BLOCK][..padding(size)];
    input.read_exact(block)?;
    if *block != ZEROS[..block.len()] {
        bail!(Invalid, "the tarball has data between its files");
    }
    Ok(())
}

fn read_end(input: &mut impl Read) -> Result<()> {
    let mut rest = Vec::with_capacity(2 * BLOCK);
    input.take(RECORD + 1).read_to_end(&mut rest)?;
    if rest.len() as u64 > RECORD || rest.iter().any(|&byte| byte != 0) {
        bail!(Invalid, "the tarball has data after its end");
    }
    if rest.len() < BLOCK {
        bail!(Invalid, "the tarball is cut short");
    }
    Ok(())
}
