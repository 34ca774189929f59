//! The life of warm workers, which one `skillpkg call` cannot show.

use serde_json::json;
use skillpkg_format::{Silent, error};
use tempfile::TempDir;

use super::*;

const PATIENT: Duration = Duration::from_secs(30);
const SKILL: &str = r#"
import os, signal, time
calls = 0
def run(code="pass"):
    global calls
    calls += 1
    exec(code)
    return {"calls": calls, "id": os.getpid(), "home": os.environ["HOME"]}
"#;

fn host() -> Host {
    Host { variables: std::env::vars().collect(), memo: None }
}

/// The skill may write its own folder.
fn pool(sandbox: Sandbox) -> (Pool, TempDir) {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().to_owned();
    fs_err::write(folder.join("skill.json"), r#"{"skill_id": "probe", "parameters": {"type": "object"}}"#).unwrap();
    fs_err::write(folder.join("skill.py"), SKILL).unwrap();
    let launch = Launch {
        name: "probe".parse().unwrap(),
        manifest: Manifest::read(&folder, &Silent).unwrap().unwrap().into(),
        libraries: Vec::new(),
        venv: None,
        policy: Policy { sandbox, network: false, read: Vec::new(), write: vec![folder.clone()], secrets: Vec::new() },
        working_folder: folder.clone(),
        folder,
        host: host().into(),
    };
    (Pool::new(launch), scratch)
}

async fn run(pool: &Pool, code: &str) -> Result<Value, Failure> {
    pool.run(&json!({ "code": code }), PATIENT).await.map(|success| success.data)
}

#[test]
fn a_system_that_cannot_confine_refuses_only_where_it_is_required() {
    let choose = |sandbox| Confinement::choose(sandbox, Err(error!(Denied, "no Landlock")));
    assert_eq!(choose(Sandbox::Required), Confinement::Refused("no Landlock".into()));
    assert_eq!(choose(Sandbox::WherePossible), Confinement::Waived("no Landlock".into()));
    assert_eq!(choose(Sandbox::Off), Confinement::Off);
}

#[tokio::test]
async fn a_worker_stays_warm_through_errors_and_is_replaced_after_a_crash_or_a_timeout() {
    let (pool, _folder) = pool(Sandbox::WherePossible);
    assert_eq!(run(&pool, "pass").await.unwrap()["calls"], 1);
    assert!(!run(&pool, "open('missing')").await.unwrap_err().raised);
    assert!(run(&pool, "import skillpkg; raise skillpkg.SkillError('BUSY', 'later')").await.unwrap_err().raised);
    assert_eq!(run(&pool, "os.fork()").await.unwrap()["calls"], 4);
    assert_eq!(run(&pool, "pass").await.unwrap()["calls"], 5);
    for crash in ["os._exit(3)", "exit(0)", "os.kill(os.getpid(), 9)", "os.closerange(0, 99); time.sleep(60)"] {
        let failure = run(&pool, crash).await.unwrap_err();
        assert_eq!((failure.code.as_str(), failure.raised), (code::INTERNAL, false), "{crash}");
        assert_eq!(run(&pool, "pass").await.unwrap()["calls"], 1, "{crash}");
    }
    let hung = pool.run(&json!({ "code": "time.sleep(60)" }), Duration::from_millis(50)).await;
    assert_eq!(hung.err().unwrap().code, code::TIMEOUT);
    assert_eq!(run(&pool, "pass").await.unwrap()["calls"], 1);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_worker_that_died_while_idle_fails_no_call() {
    use rustix::process::{Pid, Signal, kill_process};
    let (pool, _folder) = pool(Sandbox::WherePossible);
    for pause in [0, 0, 0, 50, 0] {
        let result = run(&pool, "pass").await.unwrap();
        assert_eq!(result["calls"], 1);
        kill_process(Pid::from_raw(result["id"].as_i64().unwrap() as i32).unwrap(), Signal::KILL).unwrap();
        tokio::time::sleep(Duration::from_millis(pause)).await;
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn closing_and_dropping_leave_no_process_and_no_scratch_folder() {
    use std::path::Path;
    let is_running = |id: &dyn std::fmt::Display| Path::new(&format!("/proc/{id}")).exists();
    for sandbox in [Sandbox::WherePossible, Sandbox::Off] {
        let (pool, folder) = pool(sandbox);
        let note = folder.path().join("id");
        let detach = "if not os.fork():\n os.setsid()\n open('new', 'w').write(str(os.getpid()))\n os.rename('new', 'id')\ntime.sleep(60)";
        let close = async {
            while !note.exists() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            let detached = fs_err::read_to_string(&note).unwrap();
            assert!(is_running(&detached));
            pool.close().await;
            assert!(!is_running(&detached));
        };
        let both = tokio::time::timeout(PATIENT, async { tokio::join!(run(&pool, detach), close) });
        assert_eq!(both.await.unwrap().0.unwrap_err().code, code::INTERNAL);

        let idle = run(&pool, "pass").await.unwrap();
        let home = Path::new(idle["home"].as_str().unwrap());
        assert!(is_running(&idle["id"]) && home.exists());
        drop(pool);
        assert!(!is_running(&idle["id"]) && !home.exists());
    }
}

#[test]
fn a_python_requirement_is_honoured() {
    assert!(find_python(Some(">=3.9,<4"), &host()).unwrap().is_file());
    assert_eq!(find_python(Some(">=4"), &Host::default()).unwrap_err().message, "no Python on the PATH is `>=4`");
}
