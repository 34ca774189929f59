//! A model's three files: from a folder of the user's, or downloaded once and checked whenever they are read.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use skillpkg_format::disk::{self, Durability};
use skillpkg_format::{Digest, Observer, Result, error};

use super::Settings;

const REPOSITORY: &str = "sentence-transformers/all-MiniLM-L6-v2";
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// One step of a download's progress.
const MEGABYTE: u64 = 1_000_000;
pub const FOLDER_HINT: &str =
    "set `SKILLPKG_MODEL` to a folder with a BERT model's `config.json`, `tokenizer.json` and `model.safetensors`";

struct Pin {
    name: &'static str,
    size: u64,
    sha256: &'static str,
}

const PINS: [Pin; 3] = [
    Pin { name: "config.json", size: 612, sha256: "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41" },
    Pin {
        name: "tokenizer.json",
        size: 466_247,
        sha256: "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
    },
    Pin {
        name: "model.safetensors",
        size: 90_868_376,
        sha256: "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
    },
];

pub struct File {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub digest: Digest,
}

impl File {
    fn new(path: PathBuf, bytes: Vec<u8>) -> Self {
        Self { path, digest: Digest::of(&bytes), bytes }
    }

    fn read(path: &Path) -> Result<Option<Self>> {
        Ok(disk::if_found(fs_err::read(path))?.map(|bytes| Self::new(path.into(), bytes)))
    }
}

/// The configuration, the tokenizer and the weights.
pub fn load(settings: &Settings, observer: &dyn Observer) -> Result<[File; 3]> {
    let load = |pin: &Pin| match &settings.folder {
        Some(folder) => File::read(&folder.join(pin.name))?
            .ok_or_else(|| error!(NotFound, "the model has no `{}`", pin.name).at(folder).hint(FOLDER_HINT)),
        None => pinned(pin, settings, observer),
    };
    Ok([load(&PINS[0])?, load(&PINS[1])?, load(&PINS[2])?])
}

fn pinned(pin: &Pin, settings: &Settings, observer: &dyn Observer) -> Result<File> {
    let folder = settings.cache.join(REPOSITORY);
    let path = folder.join(pin.name);
    if let Some(file) = File::read(&path)?.filter(|file| file.digest.hex() == pin.sha256) {
        return Ok(file);
    }
    if settings.offline {
        return Err(error!(Unreachable, "the model `{REPOSITORY}` is not in the cache, or is damaged")
            .hint(format!("run this once without `--offline`, or {FOLDER_HINT}")));
    }
    let megabytes = PINS.iter().map(|pin| pin.size).sum::<u64>() / MEGABYTE;
    observer.note(&format!("downloading the model `{REPOSITORY}` ({megabytes} MB) for this and later searches"));
    fs_err::create_dir_all(&folder)?;
    let url = format!("{}/{REPOSITORY}/resolve/main/{}", settings.endpoint.trim().trim_end_matches('/'), pin.name);
    let hint = || format!("set `HF_ENDPOINT` to a mirror of the Hugging Face Hub, or {FOLDER_HINT}");
    let bytes = download(&url, pin, observer).map_err(|fault| {
        let advice = skillpkg_http::advice(&url, &fault.to_string());
        error!(Unreachable, "cannot download `{url}`: {fault}").hint(advice.unwrap_or_else(hint))
    })?;
    let file = File::new(path, bytes);
    if file.digest.hex() != pin.sha256 {
        return Err(error!(Untrusted, "`{url}` does not have the SHA-256 digest `{}`", pin.sha256).hint(hint()));
    }
    disk::replace(&file.path, &file.bytes, Durability::Buffered)?;
    Ok(file)
}

/// Reads at most one byte more than the file should have.
fn download(url: &str, pin: &Pin, observer: &dyn Observer) -> Result<Vec<u8>, ureq::Error> {
    let config = skillpkg_http::config(url).timeout_connect(Some(STALL_TIMEOUT)).timeout_per_read(Some(STALL_TIMEOUT));
    let mut body = config.build().new_agent().get(url).call()?.into_body().into_reader().take(pin.size + 1);
    let mut bytes = Vec::with_capacity(pin.size as usize);
    observer.begin(&format!("Downloading {}", pin.name), pin.size.div_ceil(MEGABYTE) as usize);
    while body.by_ref().take(MEGABYTE).read_to_end(&mut bytes)? > 0 {
        observer.step();
    }
    Ok(bytes)
}
