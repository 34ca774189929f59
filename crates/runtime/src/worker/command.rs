//! A command entry: one process for each call, with the arguments on standard input and the result on standard output.

use std::io;

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};

use super::process::{Process, Scratch};
use super::program::Program;
use super::reply::{self, LARGEST_RESULT, Stated};
use super::{Launch, Success};
use crate::Failure;

pub(super) async fn run(
    launch: &Launch,
    program: &Program,
    confined: bool,
    arguments: &Value,
) -> Result<Success, Failure> {
    let failed = |fault| Failure::cannot_start(&launch.name, fault);
    let (mut process, mut input, output) = start(launch, program, confined).map_err(failed)?;
    let write = async move {
        // A command that takes no arguments need not read them.
        let _ = input.write_all(format!("{arguments}\n").as_bytes()).await;
        Ok(())
    };
    let read = async {
        let mut bytes = Vec::new();
        output.take(LARGEST_RESULT as u64 + 1).read_to_end(&mut bytes).await.map_err(failed)?;
        if bytes.len() > LARGEST_RESULT { Err(reply::too_large()) } else { Ok(bytes) }
    };
    let mut exchange = std::pin::pin!(async { tokio::try_join!(write, read) });
    // What it left running holds its output open, until the end of the command ends that too.
    let ((), bytes) = tokio::select! {
        outcome = &mut exchange => outcome,
        _ = process.ending() => exchange.await,
    }?;
    match process.ending().await {
        Some(status) if status.success() => reply::parse(&bytes),
        status => {
            Err(Stated::within(&bytes).map_or_else(|| reply::crashed(&launch.name, status), |it| it.into_failure(true)))
        }
    }
}

fn start(launch: &Launch, program: &Program, confined: bool) -> io::Result<(Process, Sender, Receiver)> {
    let ((stdin, input), (output, stdout)) = (io::pipe()?, io::pipe()?);
    let process = Process::start(launch, program, Scratch::new()?, confined, stdin.into(), Some(stdout.into()))?;
    Ok((process, Sender::from_owned_fd(input.into())?, Receiver::from_owned_fd(output.into())?))
}
