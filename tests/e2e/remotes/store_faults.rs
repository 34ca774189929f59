//! The object store's client against answers that Amazon S3 documents, and that SeaweedFS cannot be made to give.

use std::io::Write;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use skillpkg_format::{Digest, ErrorKind};
use skillpkg_registry::remote::Remote;
use skillpkg_registry::store::outside::{Bucket, Credentials};
use skillpkg_registry::wire::{self, Decoder};

use super::registry::{Registry, fetch, foreseen, pack, query};
use super::script::{always, response, scripted};

fn registry_in(endpoint: &str) -> Registry {
    let variables = [("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "secret"), ("AWS_ENDPOINT_URL", endpoint)];
    let credentials = Credentials::from_variables(|name| Some(variables.iter().find(|it| it.0 == name)?.1.into()));
    let registry = Registry::with_packages(Some("s3://skills"));
    let world = variables.iter().fold(registry.world, |world, (name, value)| world.variable(name, value));
    Registry { store: registry.store.with_credentials(credentials), world, ..registry }
}

fn bucket_at(endpoint: &str) -> Arc<Bucket> {
    registry_in(endpoint).store.snapshot().unwrap().bucket().unwrap().unwrap()
}

fn error(status: &str, code: &str, more: &str) -> Vec<u8> {
    let xml = format!("<?xml version=\"1.0\"?>\n<Error><Code>{code}</Code><Message>signed</Message>{more}</Error>");
    response(status, xml.as_bytes())
}

#[test]
fn what_passes_is_tried_again() {
    for first in [
        error("503 Slow Down", "SlowDown", ""),
        error("500 Internal Server Error", "InternalError", ""),
        error("400 Bad Request", "RequestTimeout", ""),
        error("409 Conflict", "OperationAborted", ""),
        error("200 OK\r\nETag: \"1\"", "InternalError", ""),
        response("429 Too Many Requests", b""),
        b"HTTP/1.1 200 OK\r\nETag: \"1\"\r\nContent-Length: 9\r\n\r\n<Err".to_vec(),
    ] {
        let (url, requests) = scripted(move |request, stream| {
            let stored = response("200 OK\r\nETag: \"1\"", b"");
            let answer = if request.number == 0 { &first } else { &stored };
            // The one that stops short is followed by a hang-up.
            stream.write_all(answer).is_ok() && !answer.ends_with(b"<Err")
        });
        bucket_at(&url).put("key", b"bytes").unwrap();
        assert_eq!(requests.try_iter().map(|it| it.body).collect::<Vec<_>>(), [b"bytes"; 2]);
    }
}

#[test]
fn a_refusal_names_its_remedy_and_releases_nothing() {
    let region = "<Region>eu-west-1</Region>";
    for (answer, remedy) in [
        (error("301 Moved\r\nx-amz-bucket-region: eu-west-1", "PermanentRedirect", ""), "`AWS_REGION=eu-west-1`"),
        (error("400 Bad Request", "AuthorizationQueryParametersError", region), "`AWS_REGION=eu-west-1`"),
        (error("307 Temporary Redirect\r\nLocation: /elsewhere", "TemporaryRedirect", ""), "a new bucket"),
        (error("403 Forbidden\r\nDate: Sun, 06 Nov 1994 08:49:37 GMT", "AccessDenied", ""), "clock"),
        (error("403 Forbidden", "AccessDenied", ""), "what that key may do"),
        (error("400 Bad Request", "ExpiredToken", ""), "`AWS_SESSION_TOKEN`"),
        (error("404 Not Found", "NoSuchBucket", ""), "create the bucket"),
        (response("200 OK\r\nETag: \"page\"", b"<html>sign in first</html>"), "any proxy"),
        (response("200 OK", b""), "any proxy"),
    ] {
        let (url, requests) = always(answer);
        let registry = registry_in(&url);
        let fault = registry.store.submit(&registry.sign(&registry.admin, &["tool@1.0.0"], b"")).unwrap_err();
        assert!(fault.hint.as_ref().unwrap().contains(remedy) && !fault.message.contains("signed"), "{fault:?}");
        assert_eq!((requests.try_iter().count(), registry.commits()), (1, 1), "{fault}");
    }
}

#[test]
fn a_listing_goes_on_past_an_empty_page_and_never_ends_early() {
    let page = |inside: &str| response("200 OK", format!("<ListBucketResult>{inside}</ListBucketResult>").as_bytes());
    let more =
        |token: &str| format!("<IsTruncated>true</IsTruncated><NextContinuationToken>{token}</NextContinuationToken>");
    let pages = [
        page(&(more("1") + "<Contents><Key>a</Key></Contents>")),
        page(&more("2")),
        page("<IsTruncated>false</IsTruncated><Contents><Key>b&amp;c</Key></Contents>"),
    ];
    let (url, _) = scripted(move |request, stream| stream.write_all(&pages[request.number]).is_ok());
    assert_eq!(bucket_at(&url).list("").unwrap(), ["a", "b&c"]);

    let broken = [page(&more("same")), page("<IsTruncated>true</IsTruncated>"), error("200 OK", "InternalError", "")];
    for answer in broken.into_iter().chain([response("200 OK", b"")]) {
        assert_eq!(bucket_at(&always(answer).0).list("").unwrap_err().kind, ErrorKind::Io);
    }
}

#[test]
fn only_the_stores_own_word_means_that_an_object_is_gone() {
    let absent = bucket_at(&always(error("404 Not Found", "NoSuchKey", "")).0);
    assert_eq!((absent.get("key"), absent.delete("key")), (Ok(None), Ok(())));
    assert!(bucket_at(&always(response("404 Not Found", b"<html/>")).0).get("key").is_err());
    assert!(bucket_at(&always(response("200 OK", b"<html/>")).0).delete("key").is_err());
}

/// A registry that has released `tool`, and its digest. The store sends the tarball when `may_send` returns.
fn tool_in_a_store(may_send: impl Fn() + Send + 'static) -> (Registry, Digest) {
    let (_, release, tarball) = pack("tool@1.0.0", b"");
    let (url, _) = scripted(move |request, stream| {
        let answer = match request.number {
            0 => response("200 OK\r\nETag: \"1\"\r\nConnection: close", b""),
            _ => {
                may_send();
                response("200 OK\r\nConnection: close", &tarball)
            }
        };
        stream.write_all(&answer).is_err()
    });
    let registry = registry_in(&url);
    registry.publish(&["tool@1.0.0"]);
    (registry, release.digest)
}

#[test]
fn a_server_guesses_only_at_tarballs_that_it_has_in_memory() {
    let (registry, digest) = tool_in_a_store(|| ());
    let server = registry.serve();
    let guesses = || foreseen(&server.remote(), query(&["tool"]), "tool", &[digest]);
    assert_eq!(guesses(), []);
    assert_eq!(fetch(&server.remote(), &query(&[]), &[digest]).unwrap().digests(), [digest]);
    assert_eq!(guesses(), [digest]);
}

#[test]
fn a_silent_store_holds_up_no_log() {
    let (silence, ended) = mpsc::channel::<()>();
    let (registry, digest) = tool_in_a_store(move || ended.recv().unwrap_or_default());
    let server = registry.serve();
    let request = ureq::post(format!("{}/{}", server.url, wire::FETCH_PATH));
    let request = request.config().timeout_global(Some(Duration::from_secs(20))).build();
    let body = request.send(wire::encode_query(&query(&["tool"]), &[digest]).unwrap()).unwrap().into_body();
    let mut reply = Decoder::new(body.into_reader()).unwrap();
    assert_eq!(reply.logs().unwrap().skills.len(), 1);
    drop(silence);
    assert_eq!(reply.package().unwrap().unwrap().0, digest);
    assert_eq!(reply.package().unwrap(), None);
}

#[test]
fn a_large_download_that_is_cut_names_the_store() {
    let whole = response("200 OK", &vec![0; 2 << 20]);
    let (url, _) = scripted(move |_, stream| stream.write_all(&whole[..1000]).is_err());
    let error = bucket_at(&url).get("key").unwrap_err();
    assert!(error.kind == ErrorKind::Unreachable && error.message.contains("`s3://skills`"), "{error}");
}
