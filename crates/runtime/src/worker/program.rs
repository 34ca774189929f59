//! From a manifest's `entry` to what must be started.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use skillpkg_format::skill::Entry;
use skillpkg_format::{Result, error};

use super::{Launch, interpreter};

pub(super) enum Runner {
    Warm(Function),
    Command(Program),
    Url(String),
}

pub(super) struct Function {
    pub language: Language,
    pub interpreter: PathBuf,
    /// A path inside the skill.
    pub file: String,
    pub name: Option<String>,
}

#[derive(Clone, Copy)]
pub(super) enum Language {
    Python,
    JavaScript,
}

pub(super) struct Program {
    pub path: PathBuf,
    pub arguments: Vec<OsString>,
}

impl Runner {
    pub fn of(launch: &Launch) -> Result<Self> {
        match &launch.manifest.entry {
            Some(Entry::Url(url)) => Ok(Self::Url(url.clone())),
            Some(Entry::Command(words)) => command(launch, words).map(Self::Command),
            Some(Entry::Code { file, function: name }) => function(launch, file, name.clone()).map(Self::Warm),
            None => {
                let file = Entry::DEFAULT_FILES.into_iter().find(|file| launch.folder.join(file).is_file());
                function(launch, file.unwrap_or(Entry::DEFAULT_FILES[0]), None).map(Self::Warm)
            }
        }
    }
}

fn function(launch: &Launch, file: &str, name: Option<String>) -> Result<Function> {
    let skill = &launch.name;
    if !launch.folder.join(file).is_file() {
        return Err(error!(NotFound, "`{skill}` has no code to run: there is no `{file}`")
            .hint("its author must add that file, or name another in `entry`"));
    }
    let extension = Path::new(file).extension().unwrap_or_default().to_ascii_lowercase();
    let (language, interpreter) = match extension.to_str() {
        Some("py") => (Language::Python, python(launch)?),
        Some("mjs" | "js" | "cjs") => (Language::JavaScript, interpreter::node(&launch.host)?),
        _ => {
            return Err(error!(Invalid, "the entry of `{skill}`, `{file}`, is neither Python nor JavaScript")
                .hint(r#"its author can run any program with `"entry": {"command": [...]}`"#));
        }
    };
    Ok(Function { language, interpreter, file: file.into(), name })
}

fn python(launch: &Launch) -> Result<PathBuf> {
    match launch.venv.as_ref().map(|venv| venv.join("bin/python")) {
        None => interpreter::python(launch.manifest.python.as_deref(), &launch.host),
        Some(python) if python.is_file() => Ok(python),
        Some(_) => {
            Err(error!(NotFound, "the Python that the packages of `{}` were installed for is gone", launch.name)
                .hint("run `skillpkg install`"))
        }
    }
}

/// The command runs in the caller's folder, so each word that names a file of the skill becomes its whole path.
fn command(launch: &Launch, words: &[String]) -> Result<Program> {
    let own_file = |word: &str| Some(launch.folder.join(word)).filter(|path| path.is_file());
    let Some((first, rest)) = words.split_first() else {
        return Err(error!(Invalid, "the command of `{}` is empty", launch.name));
    };
    let path = match (own_file(first), first.as_str()) {
        (Some(path), _) => path,
        (None, "python" | "python3") => python(launch)?,
        (None, "node") => interpreter::node(&launch.host)?,
        (None, _) => {
            let packaged = launch.venv.iter().map(|venv| venv.join("bin").join(first)).filter(|path| path.is_file());
            packaged.chain(launch.host.programs(first.clone())).next().ok_or_else(|| {
                error!(NotFound, "`{}` runs `{first}`, which is neither in the skill nor on the PATH", launch.name)
                    .hint(format!("install `{first}`"))
            })?
        }
    };
    Ok(Program { path, arguments: rest.iter().map(|word| own_file(word).map_or(word.into(), Into::into)).collect() })
}
