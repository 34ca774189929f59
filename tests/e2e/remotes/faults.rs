//! The HTTP client against a server that misbehaves by script.

use std::io::{Read, Write};
use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use skillpkg_format::{Digest, ErrorKind, error};
use skillpkg_registry::http::HttpRemote;
use skillpkg_registry::remote::{LogTail, LogUpdate, Remote, Submission};
use skillpkg_registry::wire;

use super::registry::{fetch, foreseen, name, query, remote};
use super::script::{Request, always, response, scripted};
use crate::support::World;

fn frames(stream: &[u8]) -> Vec<u8> {
    response(&format!("200 OK\r\nContent-Type: {}", wire::MEDIA_TYPE), stream)
}

const TARBALLS: [&str; 3] = ["first tarball", "second tarball", "third tarball"];

fn digests() -> Vec<Digest> {
    let mut digests = TARBALLS.map(Digest::of).to_vec();
    digests.sort();
    digests
}

fn stream_of(packages: Vec<skillpkg_format::Result<&'static str>>) -> Vec<u8> {
    let log = LogTail::Whole("line\n".into());
    let update = LogUpdate { registry: log.clone(), skills: vec![(name("tool"), log)] };
    let packages = packages.into_iter().map(|text| text.map(|text| (Digest::of(text), Bytes::from(text).into())));
    let mut stream = Vec::new();
    wire::encode_reply(update, packages).read_to_end(&mut stream).unwrap();
    stream
}

/// The honest reply.
fn reply_to(request: &Request) -> Vec<u8> {
    let asked = wire::decode_query(&request.body[..]).unwrap().1;
    stream_of(TARBALLS.into_iter().filter(|text| asked.contains(&Digest::of(text))).map(Ok).collect())
}

#[test]
fn each_fetch_is_one_request_on_one_connection() {
    let (url, requests) = scripted(|request, stream| stream.write_all(&frames(&reply_to(request))).is_ok());
    let remote = remote(&url);
    fetch(&remote, &query(&["tool"]), &[]).unwrap();
    fetch(&remote, &query(&[]), &digests()).unwrap();
    assert_eq!(requests.try_iter().map(|request| request.connection).collect::<Vec<_>>(), [0, 0]);
}

#[test]
fn a_reply_cut_at_any_byte_is_finished_with_no_part_twice() {
    let length = stream_of(TARBALLS.map(Ok).into()).len();
    let check = |cut: usize| {
        let (url, requests) = scripted(move |request, stream| {
            let reply = reply_to(request);
            let response = match (request.number, cut % 2) {
                // Either HTTP notices the cut, or only the missing last frame shows it.
                (0, 0) => frames(&reply).into_iter().rev().skip(length - cut).rev().collect(),
                (0, _) => frames(&reply[..cut]),
                _ => frames(&reply),
            };
            stream.write_all(&response).is_ok() && (request.number > 0 || cut % 2 == 1)
        });
        let got = fetch(&remote(&url), &query(&["tool"]), &digests()).unwrap();
        assert_eq!((got.news().len(), got.digests(), requests.try_iter().count()), (1, digests(), 2), "cut at {cut}");
    };
    thread::scope(|scope| {
        (0..8).for_each(|first| drop(scope.spawn(move || (first..length).step_by(8).for_each(check))))
    });
}

#[test]
fn guesses_that_are_wrong_cut_or_past_their_limit_are_passed_over() {
    let [first, second, third] = TARBALLS;
    let taken =
        |stream: &[u8]| foreseen(&remote(&always(frames(stream)).0), query(&["tool"]), "tool", &digests()).len();
    assert_eq!(taken(&stream_of(vec![Ok("wrong"), Ok(first), Ok(first), Ok(second)])), 2);
    assert_eq!(taken(&stream_of(vec![Ok(first), Err(error!(Io, "the disk is gone"))])), 1);
    assert_eq!(
        taken(&stream_of(vec![Ok(first), Ok("x".repeat(wire::MAX_FORESEEN_BYTES as usize).leak()), Ok(third)])),
        1
    );

    let (whole, end_frame) = (stream_of(TARBALLS.map(Ok).into()), 6);
    let ends =
        [0, 1, 2, 3].map(|count| stream_of(TARBALLS[..count].iter().copied().map(Ok).collect()).len() - end_frame);
    for cut in ends[0]..whole.len() {
        assert_eq!(taken(&whole[..cut]), ends[1..].iter().filter(|&&end| end <= cut).count(), "cut at {cut}");
    }
}

#[test]
fn a_busy_server_is_waited_for_but_not_for_ever() {
    let (url, _) = scripted(|request, stream| {
        let busy = response("429 Too Many Requests\r\nRetry-After: 1", b"");
        stream.write_all(&if request.number == 0 { busy } else { frames(&reply_to(request)) }).is_ok()
    });
    let start = Instant::now();
    fetch(&remote(&url), &query(&[]), &[]).unwrap();
    assert!(start.elapsed() >= Duration::from_secs(1));

    for (pause, attempts) in [("0", 4), ("Sun, 06 Nov 1994 08:49:37 GMT", 4), ("3600", 1)] {
        let (url, requests) = always(response(&format!("503 Service Unavailable\r\nRetry-After: {pause}"), b""));
        let error = fetch(&remote(&url), &query(&[]), &[]).unwrap_err();
        assert_eq!((error.kind, requests.try_iter().count()), (ErrorKind::Unreachable, attempts));
    }
}

#[test]
fn a_slow_reply_arrives_and_a_stalled_one_fails() {
    let patient = |url: &str| HttpRemote::with_stall_timeout(url.parse().unwrap(), Duration::from_secs(1));
    let (slow, _) = scripted(|request, stream| {
        let response = frames(&reply_to(request));
        response.chunks(response.len() / 30).all(|chunk| {
            thread::sleep(Duration::from_millis(50));
            stream.write_all(chunk).is_ok()
        })
    });
    assert_eq!(fetch(&patient(&slow), &query(&[]), &digests()).unwrap().digests(), digests());

    let (stalled, requests) = scripted(|request, stream| stream.write_all(&frames(&reply_to(request))[..150]).is_ok());
    let error = fetch(&patient(&stalled), &query(&[]), &digests()).unwrap_err();
    assert!(error.kind == ErrorKind::Unreachable && error.message.contains("in time"), "{error}");
    assert_eq!(requests.try_iter().count(), 1);
}

#[test]
fn a_bad_reply_is_refused_at_once() {
    let failure = || Err(error!(Io, "the disk is gone"));
    for (stream, words) in [
        (stream_of(vec![Ok("unasked")]), "unasked or twice"),
        (stream_of(vec![Ok(TARBALLS[0]), Ok(TARBALLS[0])]), "unasked or twice"),
        (stream_of(vec![Ok(TARBALLS[0]), failure()]), "the disk is gone"),
        ([stream_of(vec![]), b"more".to_vec()].concat(), "bytes follow its end"),
        ([&b"skillpkg\x01"[..], &b"W\x01\0\0\0\0a".repeat(wire::MAX_FRAMES + 1)].concat(), "500000 frames"),
        (b"skillpkg\x02".to_vec(), "different versions"),
        (b"skillpkg\x01W\0\x10\0\0\0".to_vec(), "a log is larger than 64 MiB"),
        (b"skillpkg\x01W\0\0\0\0\0-\0\0\0\0\0T\0\xff\xff\xff\xff".to_vec(), "a tarball is larger than 100 MiB"),
        (b"skillpkg\x01W\x02\0\0\0\0..".to_vec(), "not a name"),
        (b"skillpkg\x01-\0\0\0\0\0".to_vec(), "lacks `registry.log`"),
    ] {
        let (url, requests) = always(frames(&stream));
        let error = fetch(&remote(&url), &query(&[]), &digests()).unwrap_err();
        assert!(error.message.contains(words), "expected {words}: {error}");
        assert_eq!(requests.try_iter().count(), 1);
    }
}

#[test]
fn a_site_that_answers_everything_with_a_page_is_no_registry() {
    let (url, _) = always(response("200 OK\r\nContent-Type: text/html", b"<html>welcome</html>"));
    let remote = remote(&url);
    for error in
        [fetch(&remote, &query(&[]), &[]).err(), remote.names().err(), remote.submit(&Submission::default()).err()]
    {
        assert!(error.unwrap().message.contains("there is no registry at"));
    }
}

#[test]
fn a_submission_whose_reply_is_lost_is_sent_again() {
    let (url, requests) = scripted(|request, stream| {
        let status = if request.body.is_empty() { "400 Bad Request" } else { "204 No Content" };
        request.number > 0 && stream.write_all(&response(status, b"")).is_ok()
    });
    remote(&url).submit(&Submission { registry: "line\n".into(), ..Submission::default() }).unwrap();
    let bodies: Vec<_> = requests.try_iter().map(|request| request.body).filter(|body| !body.is_empty()).collect();
    assert!(bodies.len() == 2 && bodies[0] == bodies[1]);
}

#[test]
fn a_git_host_is_asked_again_only_if_it_is_busy() {
    for (status, attempts) in [("503 Service Unavailable", 4), ("404 Not Found", 1)] {
        let (url, requests) = always(response(status, b""));
        World::new().refused(["install", "tool", "--registry", &format!("git+{url}/skills.git")]).says("cannot reach");
        assert_eq!(requests.try_iter().count(), attempts, "{status}");
    }
}
