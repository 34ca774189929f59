//! Carries what a skill prints to standard error, with secrets masked and control codes made harmless.
//!
//! Reading never waits long for writing. When nobody drains standard error, output is dropped and the skill goes on.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::thread;
use std::time::{Duration, Instant};

use skillpkg_format::text::inert;

use super::masks::Masks;

const CHUNK_BYTES: usize = 16 * 1024;
const WAITING_CHUNKS: usize = 64;
/// How long standard error may take nothing before it counts as stuck.
const PATIENCE: Duration = Duration::from_millis(250);

/// Dropping it waits for the last output, so drop it after every writing end.
pub(super) struct Relay {
    finished: Receiver<()>,
}

impl Relay {
    pub fn start(masks: Masks) -> io::Result<(Self, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        let (queue, queued) = mpsc::sync_channel::<String>(WAITING_CHUNKS);
        let (running, finished) = mpsc::channel();
        // A descriptor of its own, so that a stuck write does not hold the lock on `io::stderr`.
        let mut stderr = std::fs::File::from(std::os::fd::AsFd::as_fd(&io::stderr()).try_clone_to_owned()?);
        thread::Builder::new().spawn(move || read(reader, &queue, &masks))?;
        thread::Builder::new().spawn(move || {
            let _running = running;
            let mut ends_line = true;
            for text in queued {
                ends_line = text.ends_with('\n');
                let _ = stderr.write_all(text.as_bytes());
            }
            if !ends_line {
                let _ = stderr.write_all(b"\n");
            }
        })?;
        Ok((Self { finished }, writer))
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = self.finished.recv_timeout(PATIENCE);
    }
}

fn read(mut reader: PipeReader, queue: &SyncSender<String>, masks: &Masks) {
    let (mut chunk, mut bytes, mut text, mut is_stuck) = (vec![0; CHUNK_BYTES], Vec::new(), String::new(), false);
    let mut pass_on = |text: String| {
        if !text.is_empty() {
            let harmless = inert(&text.replace("\r\n", "\n")).into_owned();
            is_stuck = !offer(queue, harmless, if is_stuck { Duration::ZERO } else { PATIENCE });
        }
    };
    loop {
        match reader.read(&mut chunk) {
            Err(fault) if fault.kind() == io::ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => return pass_on(text),
            Ok(count) => bytes.extend_from_slice(&chunk[..count]),
        }
        text += &take_characters(&mut bytes);
        pass_on(masks.take_settled(&mut text));
    }
}

fn offer(queue: &SyncSender<String>, mut text: String, patience: Duration) -> bool {
    let began = Instant::now();
    loop {
        match queue.try_send(text) {
            Err(TrySendError::Full(refused)) if began.elapsed() < patience => text = refused,
            outcome => return outcome.is_ok(),
        }
        thread::sleep(Duration::from_millis(1));
    }
}

/// Takes all of `bytes` but a character that the next read may complete.
fn take_characters(bytes: &mut Vec<u8>) -> String {
    let last_fault = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let is_unfinished = str::from_utf8(last_fault).is_err_and(|fault| fault.error_len().is_none());
    let whole = bytes.len() - if is_unfinished { last_fault.len() } else { 0 };
    let text = String::from_utf8_lossy(&bytes[..whole]).into_owned();
    bytes.drain(..whole);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_split_between_reads_stays_whole_and_is_still_escaped() {
        let bytes = ["合同\u{9b}2J\u{1b}[0m\u{202e}\n".as_bytes(), b"\xff."].concat();
        for split in 0..bytes.len() {
            let mut pending = bytes[..split].to_vec();
            let first = take_characters(&mut pending);
            pending.extend(&bytes[split..]);
            assert_eq!(
                inert(&first) + inert(&take_characters(&mut pending)),
                "合同\\u009b2J\\u001b[0m\\u202e\n\u{fffd}."
            );
        }
    }
}
