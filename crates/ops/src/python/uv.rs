//! Running uv: with the user's own settings, and none of the project's.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use skillpkg_format::lock::{Pin, Pins, PythonNeeds};
use skillpkg_format::text::count;
use skillpkg_format::{Digest, Error, ErrorKind, Observer, Result, error};
use skillpkg_registry::Home;
use skillpkg_runtime::{Host, TempFolder, worker};

/// What pip fetches when there is no uv on the PATH: a version, and the hash of each of its wheels.
const PINNED_UV: &str = include_str!("pinned-uv.txt");
/// The minor versions of Python 3 that pins start from, when the skills allow older ones.
const PYTHON_MINORS: std::ops::RangeInclusive<u32> = 9..=15;
/// These would lead uv or Python back into a project, turn off a check, or install something else than the pins.
const HIDDEN_VARIABLES: &[&str] = &[
    "PYTHONHOME",
    "PYTHONPATH",
    "UV_COMPILE_BYTECODE",
    "UV_EXCLUDE",
    "UV_NO_VERIFY_HASHES",
    "UV_OVERRIDE",
    "UV_PROJECT",
    "UV_VENV_SEED",
    "UV_WORKING_DIR",
    "UV_WORKING_DIRECTORY",
];
/// These may be relative to the user's folder, and uv and pip run in another.
const PATH_VARIABLES: [&str; 6] =
    ["PIP_CERT", "PIP_CLIENT_CERT", "PIP_CONFIG_FILE", "SSL_CLIENT_CERT", "UV_CACHE_DIR", "UV_CONFIG_FILE"];
const REQUIREMENTS: &str = "requirements.txt";
const INDEX_HINT: &str = "check that the index (`UV_DEFAULT_INDEX`, or your `uv.toml`) has wheels of these packages";

/// Finds nothing and runs nothing until it is used.
pub struct Uv<'a> {
    tools: PathBuf,
    host: &'a Host,
    offline: bool,
    observer: &'a dyn Observer,
    program: OnceCell<Result<PathBuf>>,
}

impl<'a> Uv<'a> {
    pub fn new(home: &Home, host: &'a Host, offline: bool, observer: &'a dyn Observer) -> Self {
        Self { tools: home.cache.join("tools"), host, offline, observer, program: OnceCell::new() }
    }

    /// A cloned project's notes on interpreters could name any program, so the user's cache holds these.
    pub fn find_python(&self, requirement: Option<&str>) -> Result<PathBuf> {
        worker::find_python(requirement, &Host { memo: Some(self.tools.clone()), ..self.host.clone() })
    }

    /// Pins `needs` for every platform. With `newest`, the index is asked even if uv's cache is fresh.
    pub fn resolve(&self, needs: &PythonNeeds, newest: bool) -> Result<Pins> {
        needs.check()?;
        let folder = working_folder(&needs.packages.join("\n"))?;
        let python = self.find_python(None)?;
        self.observer.note(&format!("resolving Python packages: {}", needs.packages.join(", ")));
        let mut first_fault = None;
        for lowest in lowest_pythons(needs.version.as_deref()) {
            let mut command = self.uv(&["pip", "compile", REQUIREMENTS], &python, &folder)?;
            command.args(["--universal", "--generate-hashes", "--no-build", "--no-header", "--no-annotate"]);
            command.args(["--python-version", &lowest]).args((newest && !self.offline).then_some("--refresh"));
            match run(&mut command, "uv cannot resolve them") {
                Ok(text) => {
                    let pins = Pins { skills: Vec::new(), lowest, asked: needs.clone(), packages: parse_pins(&text) };
                    return pins.check().map(|()| pins);
                }
                // The packages may have dropped a Python that the skill still allows.
                Err(fault) if blames_python(&fault) => drop(first_fault.get_or_insert(fault)),
                Err(fault) => return Err(self.with_hint(fault, INDEX_HINT)),
            }
        }
        Err(first_fault.expect("one version of Python was tried").hint("correct the skill's `dependencies.python`"))
    }

    /// Makes a virtual environment at `venv`, which may be moved afterwards.
    pub fn install(&self, pins: &Pins, python: &Path, venv: &Path) -> Result<()> {
        let (folder, venv) = (working_folder(&pins.to_requirements())?, std::path::absolute(venv)?);
        let mut create = self.uv(&["venv", "--no-project", "--relocatable"], python, &folder)?;
        self.observer.note(&format!("installing {}", count(pins.packages.len(), "Python package")));
        run(create.arg(&venv), "uv cannot make a virtual environment").map_err(|it| self.with_hint(it, "fix that"))?;
        let mut install = self.uv(&["pip", "install", "-r", REQUIREMENTS], &venv.join("bin/python"), &folder)?;
        install.args(["--require-hashes", "--no-build", "--no-deps", "--link-mode=copy", "--no-compile-bytecode"]);
        run(&mut install, "uv cannot install them").map_err(|fault| self.with_hint(fault, INDEX_HINT))?;

        // uv would compile with the new environment's Python, which runs the packages' `.pth` files. Bytecode that
        // ignores file times stays good in a copy. A file that does not compile is the package's own affair.
        let mut compile = self.command(python, &folder);
        compile.args(["-I", "-S", "-m", "compileall", "-qq", "-f", "--invalidation-mode=unchecked-hash"]);
        compile.arg(venv.join("lib")).output()?;
        Ok(())
    }

    /// uv and pip have one exit code for all of these, so their words must tell.
    fn with_hint(&self, fault: Error, otherwise: &str) -> Error {
        let text = fault.to_string().to_lowercase();
        let says = |words: &[&str]| words.iter().any(|it| text.contains(it));
        fault.hint(if says(&["unexpected argument"]) {
            "update the uv on your PATH"
        } else if self.offline {
            "go online, since `--offline` has only uv's cache"
        } else if says(&["certificate"]) {
            skillpkg_http::AUTHORITY_HINT
        } else if says(&["(connect)", "connection broken", "timed out"]) {
            "check your connection, and `HTTPS_PROXY` if you need a proxy"
        } else {
            otherwise
        })
    }

    fn command(&self, program: &Path, folder: &TempFolder) -> Command {
        let variables = self.host.variables.iter().filter(|(name, _)| !HIDDEN_VARIABLES.contains(&name.as_str()));
        let mut command = Command::new(program);
        command.env_clear().envs(variables).envs(self.host.network_variables());
        command.envs(PATH_VARIABLES.iter().filter_map(|name| Some((name, self.host.path_in(name)?))));
        command.current_dir(folder.path()).stdin(Stdio::null());
        command
    }

    fn uv(&self, arguments: &[&str], python: &Path, folder: &TempFolder) -> Result<Command> {
        let mut command = self.command(&self.program.get_or_init(|| self.find_or_fetch()).clone()?, folder);
        command.args(arguments).args(["--quiet", "--color=never", "--no-python-downloads", "--python"]).arg(python);
        command.args(self.offline.then_some("--offline")).env("UV_NO_WRAP", "1");
        Ok(command)
    }

    fn find_or_fetch(&self) -> Result<PathBuf> {
        let pinned = parse_pins(PINNED_UV)[0].pin.replace("==", "-");
        let own = std::path::absolute(self.tools.join(&pinned))?;
        let program = own.join("bin/uv");
        if let Some(program) = self.host.programs("uv".into()).chain([program.clone()]).find(|it| it.is_file()) {
            return Ok(program);
        }
        let hint = "put uv on the PATH";
        if self.offline {
            return Err(error!(NotFound, "there is no uv, and `--offline` cannot fetch one").hint(hint));
        }
        let (python, folder) = (self.find_python(None)?, working_folder(PINNED_UV)?);
        self.observer.note(&format!("there is no uv on the PATH, so pip fetches {pinned} into the cache"));
        fs_err::create_dir_all(&self.tools)?;
        let draft = tempfile::tempdir_in(std::path::absolute(&self.tools)?)?;
        let mut pip = self.command(&python, &folder);
        pip.args(["-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-input", "--retries=1"]);
        pip.args(["--require-hashes", "--only-binary=:all:", "--no-deps", "--no-user", "-r", REQUIREMENTS, "--target"]);
        pip.arg(draft.path().join("uv"));
        run(pip.env("PIP_REQUIRE_VIRTUALENV", "0"), "pip cannot fetch uv")
            .map_err(|fault| self.with_hint(fault, hint))?;
        match fs_err::rename(draft.path().join("uv"), &own) {
            // Unless another command came first.
            Err(fault) if !program.is_file() => Err(Error::from(fault).hint("run `skillpkg cache clean`")),
            _ => Ok(program),
        }
    }
}

/// A folder with `requirements` in it, at which uv's search for a project's settings ends.
fn working_folder(requirements: &str) -> Result<TempFolder> {
    let folder = TempFolder::new("uv")?;
    fs_err::write(folder.path().join("pyproject.toml"), "[tool.uv.workspace]\nmembers = []\n")?;
    fs_err::write(folder.path().join(REQUIREMENTS), requirements)?;
    Ok(folder)
}

/// What the program printed; or `failure`, with its complaints as details.
fn run(command: &mut Command, failure: &str) -> Result<String> {
    let output = command.output().map_err(|fault| error!(Io, "{failure}: {fault}").at(command.get_program()))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let complaints = String::from_utf8_lossy(&output.stderr);
    let lines = complaints.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("hint:"));
    let detail = |line: &str| Error::new(ErrorKind::NotFound, line.trim_start_matches("error: "));
    Err(Error::new(ErrorKind::NotFound, failure).with_details(lines.take(12).map(detail)))
}

/// uv words this in several ways, and has no exit code for it.
fn blames_python(fault: &Error) -> bool {
    let text = fault.to_string();
    ["Python>", "Python >", "Python version"].iter().any(|words| text.contains(words))
}

/// The versions to resolve from, in turn: the oldest that `requirement` allows, then each newer minor version.
fn lowest_pythons(requirement: Option<&str>) -> Vec<String> {
    let floor = |clause: &str| -> Option<Vec<u32>> {
        let version = [">=", "==", "~=", ">"].iter().find_map(|sign| clause.strip_prefix(sign))?;
        version.trim_end_matches(".*").split('.').take(3).map(|number| number.parse().ok()).collect()
    };
    let oldest = vec![3, *PYTHON_MINORS.start()];
    let stated = requirement.into_iter().flat_map(|it| it.split(',')).filter_map(floor).fold(oldest, Ord::max);
    let newer = PYTHON_MINORS.map(|minor| vec![3, minor]).filter(|version| *version > stated);
    let text = |version: Vec<u32>| version.iter().map(u32::to_string).collect::<Vec<_>>().join(".");
    [stated.clone()].into_iter().chain(newer).map(text).collect()
}

/// The pins in uv's output, without the comments and options that a user's settings may add.
fn parse_pins(text: &str) -> Vec<Pin> {
    let pin = |line: &str| {
        let mut parts = line.split("--hash=").map(str::trim);
        let pin = parts.next().filter(|pin| !pin.is_empty() && !pin.starts_with(['#', '-']))?.to_owned();
        let mut hashes: Vec<_> = parts.filter_map(|hash| Digest::from_hex(hash.strip_prefix("sha256:")?)).collect();
        hashes.sort();
        Some(Pin { pin, hashes })
    };
    text.replace("\\\n", " ").lines().filter_map(pin).collect()
}

#[cfg(test)]
mod tests {
    use super::lowest_pythons;

    #[test]
    fn pins_start_at_the_oldest_python_that_all_skills_allow() {
        for (requirement, first) in
            [(None, "3.9"), (Some(">=3"), "3.9"), (Some("<4,>=3.9,>=3.11.2"), "3.11.2"), (Some("==3.12.*"), "3.12")]
        {
            assert_eq!(lowest_pythons(requirement)[0], first);
        }
        assert_eq!(lowest_pythons(Some("~=3.12.1")), ["3.12.1", "3.13", "3.14", "3.15"]);
    }
}
