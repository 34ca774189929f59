//! The framed stream between client and server, read as a query, as a reply and as a submission.

#![no_main]

use std::fmt::Debug;
use std::io::{self, Read};

use skillpkg_format::Digest;
use skillpkg_registry::remote::{LogUpdate, Submission, Tarball};
use skillpkg_registry::wire::{self, Content, Decoder};

type Packages = Vec<(Digest, Vec<u8>)>;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    check(
        input,
        |stream| wire::decode_query(stream),
        |(query, packages)| wire::encode_query(&query, &packages).unwrap(),
    );
    check(input, reply, |(update, packages)| {
        let packages = packages.into_iter().map(|(digest, bytes)| Ok((digest, content(bytes))));
        bytes_of(wire::encode_reply(update, packages))
    });
    check(input, submission, |submission| {
        let (length, stream) = wire::encode_submission(&submission).unwrap();
        let bytes = bytes_of(stream);
        assert_eq!(bytes.len() as u64, length, "the announced length is wrong");
        bytes
    });
});

fn check<T: Debug>(input: &[u8], decode: impl Fn(&mut dyn Read) -> io::Result<T>, encode: impl Fn(T) -> Vec<u8>) {
    let shown = |stream: &mut dyn Read| decode(stream).map(|it| format!("{it:?}")).map_err(|it| it.to_string());
    let whole = shown(&mut &*input);
    assert_eq!(whole, shown(&mut Trickle(input)), "how the bytes arrive changes what they say");
    let Ok(value) = decode(&mut &*input) else { return };
    assert_eq!(whole, shown(&mut &encode(value)[..]), "encoding and decoding disagree");
    assert!(decode(&mut input.chain(&b"."[..])).is_err(), "a byte after the end was taken");
    for length in (0..input.len()).rev().step_by(input.len() / 16 + 1) {
        assert_eq!(decode(&mut &input[..length]).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
    }
}

fn reply(stream: &mut dyn Read) -> io::Result<(LogUpdate, Packages)> {
    let mut decoder = Decoder::new(stream)?;
    Ok((decoder.logs()?, packages(&mut decoder)?))
}

fn submission(stream: &mut dyn Read) -> io::Result<Submission> {
    let mut decoder = Decoder::new(stream)?;
    let lines = decoder.lines()?;
    let packages = packages(&mut decoder)?.into_iter().map(|(digest, bytes)| (digest, Tarball::Memory(bytes.into())));
    Ok(Submission { packages: packages.collect(), ..lines })
}

fn packages(decoder: &mut Decoder<impl Read>) -> io::Result<Packages> {
    let mut packages = Vec::new();
    while let Some((digest, size)) = decoder.package()? {
        assert!(size <= wire::MAX_PACKAGE_BYTES);
        let mut bytes = Vec::new();
        assert_eq!(decoder.read_to_end(&mut bytes)? as u64, size);
        packages.push((digest, bytes));
    }
    Ok(packages)
}

fn content(bytes: Vec<u8>) -> Content {
    Content::stream(bytes.len() as u64, io::Cursor::new(bytes))
}

fn bytes_of(mut stream: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    bytes
}

/// Yields one byte at a time, as a slow network may.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&mut self.0).take(1).read(buffer)
    }
}
