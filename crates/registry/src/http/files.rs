//! Reading a registry file by file, from a static server over a checkout.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;

use skillpkg_format::log::{REGISTRY_LOG, package_path, skill_log_path};
use skillpkg_format::{Digest, Name, Result, bail};
use ureq::BodyReader;
use ureq::http::header;

use super::retry::Failure;
use super::{HttpRemote, spool};
use crate::remote::{LogQuery, LogUpdate, Receiver};
use crate::store::LogFile;
use crate::wire::{MAX_LOG_BYTES, MAX_PACKAGE_BYTES, MAX_REPLY_LOG_BYTES};

/// As many as a browser opens. More overflow the listen queue of small servers, which costs a second each time.
pub(crate) const CONNECTIONS: usize = 6;

impl HttpRemote {
    /// Walks the closure level by level.
    pub(super) fn get_logs(&self, query: &LogQuery) -> Result<LogUpdate> {
        let registry = self.get_log(REGISTRY_LOG)?;
        // Many sites answer every path with a page.
        if !registry.text().starts_with(b"{") {
            return Err(self.no_registry());
        }
        let (mut skills, mut bytes) = (Vec::new(), 0);
        let mut reached: BTreeSet<Name> = query.skills.keys().cloned().collect();
        let mut level: Vec<Name> = reached.iter().cloned().collect();
        while !level.is_empty() {
            let mut next = Vec::new();
            let get = |name: &Name| self.get_log(&skill_log_path(name));
            in_parallel(&level, get, |name, log| {
                bytes += log.text().len() as u64;
                if bytes > MAX_REPLY_LOG_BYTES {
                    bail!(Untrusted, "the registry sent more than {} MiB of logs", MAX_REPLY_LOG_BYTES >> 20);
                }
                if query.closure {
                    next.extend(log.dependencies().iter().filter(|&name| reached.insert(name.clone())).cloned());
                }
                skills.push((name.clone(), log.tail(query.skills.get(name).copied().flatten())));
                Ok(())
            })?;
            level = next;
        }
        Ok(LogUpdate { registry: registry.tail(query.registry), skills })
    }

    pub(super) fn get_packages(&self, digests: &[Digest], receiver: &mut dyn Receiver) -> Result<()> {
        let get = |digest: &Digest| self.get(&package_path(digest), "max-stale", MAX_PACKAGE_BYTES, spool);
        in_parallel(digests, get, |&digest, found| {
            found.map_or(Ok(()), |(size, mut body)| receiver.package(digest, size, &mut body))
        })
    }

    fn get_log(&self, path: &str) -> Result<LogFile> {
        let text = self.get(path, "no-cache", MAX_LOG_BYTES, |mut body| {
            let mut text = Vec::new();
            std::io::copy(&mut body, &mut text).map(|_| text)
        })?;
        Ok(LogFile::new(text.unwrap_or_default().into()))
    }

    /// `None` if there is no such file.
    fn get<T>(
        &self,
        path: &str,
        caching: &str,
        limit: u64,
        read: impl Fn(BodyReader<'static>) -> std::io::Result<T>,
    ) -> Result<Option<T>> {
        self.retrying(|| {
            let response = self.agent.get(self.url_of(path)).header(header::CACHE_CONTROL, caching).call()?;
            if response.status().is_success() {
                return Ok(Some(read(response.into_body().into_with_config().limit(limit).reader())?));
            }
            match Failure::from_response(response) {
                Failure::Status { status, .. } if matches!(status.as_u16(), 404 | 410) => Ok(None),
                failure => Err(failure),
            }
        })
    }
}

/// Runs `get` for several items at once, and `take` on this thread as each is done. Stops at the first error.
pub(crate) fn in_parallel<I: Sync, T: Send>(
    items: &[I],
    get: impl Fn(&I) -> Result<T> + Sync,
    mut take: impl FnMut(&I, T) -> Result<()>,
) -> Result<()> {
    let (next, get) = (&AtomicUsize::new(0), &get);
    thread::scope(|scope| {
        let (sender, done) = mpsc::sync_channel(0);
        for _ in 0..CONNECTIONS.min(items.len()) {
            let sender = sender.clone();
            thread::Builder::new().spawn_scoped(scope, move || {
                while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed))
                    && sender.send((item, get(item))).is_ok()
                {}
            })?;
        }
        drop(sender);
        done.into_iter().try_for_each(|(item, outcome)| take(item, outcome?))
    })
}
