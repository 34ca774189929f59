//! The object store's client against answers that Amazon S3 documents, and that SeaweedFS cannot be made to give.

use std::io::Write;
use std::sync::Arc;

use skillpkg_format::ErrorKind;
use skillpkg_registry::remote::Remote;
use skillpkg_registry::store::outside::{Bucket, Credentials};

use super::registry::Registry;
use super::script::{always, response, scripted};

fn registry_in(endpoint: &str) -> Registry {
    let variables = [("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "secret"), ("AWS_ENDPOINT_URL", endpoint)];
    let credentials = Credentials::from_variables(|name| Some(variables.iter().find(|it| it.0 == name)?.1.into()));
    let registry = Registry::with_packages(Some("s3://skills"));
    Registry { store: registry.store.with_credentials(credentials), ..registry }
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

#[test]
fn a_large_download_that_is_cut_names_the_store() {
    let whole = response("200 OK", &vec![0; 2 << 20]);
    let (url, _) = scripted(move |_, stream| stream.write_all(&whole[..1000]).is_err());
    let error = bucket_at(&url).get("key").unwrap_err();
    assert!(error.kind == ErrorKind::Unreachable && error.message.contains("`s3://skills`"), "{error}");
}
