//! What a skill cannot reach, and what each grant opens. Every target is a file, server or process of the test's own.
#![cfg(target_os = "linux")]

use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixDatagram, UnixListener};

use serde_json::json;

use crate::support::{Skill, World, read, write};
use crate::workers::{expect, node_probe, python_probe};

const DENIED: &str = "PERMISSION_DENIED";

fn world() -> World {
    let world = World::new();
    world.install([python_probe().file("own.txt", "own")]);
    world.write("data/a.txt", "a");
    world.write("out/keep.txt", "keep");
    write(&world.home.join("private.txt"), "private");
    world
}

fn settle(world: &World, settings: &str) {
    world.write("skillpkg.toml", format!("{}\n[grants.probe]\n{settings}\n", world.read("skillpkg.toml")));
}

#[test]
fn an_ungranted_skill_reads_its_own_files_and_writes_its_scratch_folder() {
    let world = world();
    let changed = || world.project.join("data/a.txt").metadata().map(|it| (it.ctime(), it.ctime_nsec())).unwrap();
    let before = changed();
    expect(&world, "result = open(os.path.dirname(__file__) + '/own.txt').read()", "own");
    let ordinary = "import mimetypes, shutil, sqlite3, subprocess, tempfile\nmimetypes.init()\nto = tempfile.mkdtemp()\n\
        shutil.copy2(__file__, to + '/a')\nsqlite3.connect(to + '/db').execute('create table t (a)')\n\
        subprocess.run(['cp', to + '/a', to + '/b'], check=True)\nsubprocess.run([sys.executable, '-c', ''], check=True)\n\
        result = sorted(os.listdir(to))";
    expect(&world, ordinary, json!(["a", "b", "db"]));
    for code in [
        "open('data/a.txt')",
        "os.listdir('.')",
        "open('../home/private.txt')",
        "os.listdir('/etc')",
        "open('new.txt', 'w')",
        "open(__file__, 'a')",
        "os.remove('data/a.txt')",
        "os.truncate('data/a.txt', 0)",
        "os.chmod('data/a.txt', 0o777)",
        "os.chown('data/a.txt', os.getuid(), os.getgid())",
        "os.utime('data/a.txt', (0, 0))",
        "os.setxattr('data/a.txt', 'user.a', b'')",
        "link = os.environ['HOME'] + '/link'; os.symlink(os.path.abspath('data/a.txt'), link); open(link)",
    ] {
        expect(&world, code, DENIED);
    }
    assert_eq!(changed(), before);
}

#[test]
fn a_program_in_a_prefix_of_its_own_reads_its_openssl_settings_and_nothing_beside_them() {
    let world = World::new();
    let tool = world.path("prefix/bin/tool");
    write(&tool, "#!/bin/sh\ncat \"${0%/bin/tool}\"/ssl/private/key; cat \"${0%/bin/tool}\"/ssl/openssl.cnf\n");
    fs_err::set_permissions(&tool, PermissionsExt::from_mode(0o755)).unwrap();
    write(&world.path("prefix/ssl/private/key"), "1");
    write(&world.path("prefix/ssl/openssl.cnf"), "2");
    world.install([Skill::function("tool@1.0.0", "").key("entry", json!({ "command": ["tool"] }))]);
    let world = world.variable("PATH", world.path("prefix/bin").to_str().unwrap());
    assert_eq!(world.call("tool", json!({}), &[])["data"], 2);
}

#[test]
fn file_grants_open_just_what_they_name() {
    let world = world();
    settle(&world, "read = ['data', 'absent']\nwrite = ['out']");
    expect(&world, "open('out/b.txt', 'w').write(open('data/a.txt').read())", json!(null));
    assert_eq!(world.read("out/b.txt"), "a");
    for code in ["open('data/a.txt', 'a')", "open('skillpkg.toml')", "open('out/../new.txt', 'w')"] {
        expect(&world, code, DENIED);
    }
    let stat = || world.project.join("data/a.txt").metadata().map(|it| (it.mode(), it.mtime())).unwrap();
    let before = stat();
    expect(&world, "f = os.open('data/a.txt', os.O_RDONLY); os.fchmod(f, 0o777); os.utime(f, (0, 0))", json!(null));
    assert_eq!(stat(), before);
}

#[test]
fn a_file_named_in_the_arguments_is_readable_and_no_more() {
    let world = world();
    let call = |code: &str| world.call("probe", json!({ "code": code, "path": "data/a.txt" }), &[]);
    assert_eq!(call("result = open(path).read()")["data"], "a");
    assert_eq!(call("open(path, 'a')")["error"]["code"], DENIED);
    assert_eq!(call("os.listdir('data')")["error"]["code"], DENIED);
}

#[test]
fn the_network_takes_a_grant_and_unix_sockets_stay_closed() {
    let world = world();
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let _stream = UnixListener::bind(world.project.join("stream")).unwrap();
    let _datagram = UnixDatagram::bind(world.project.join("datagram")).unwrap();
    let socket = |code: &str| format!("from socket import *\n{code}\nresult = 'sent'");
    let internet = [
        socket(&format!("create_connection(('localhost', {}))", tcp.local_addr().unwrap().port())),
        socket(&format!(
            "socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {}))",
            udp.local_addr().unwrap().port()
        )),
    ];
    let unix = [
        socket("socket(AF_UNIX).connect('stream')"),
        socket("socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', 'datagram')"),
    ];
    internet.iter().chain(&unix).for_each(|code| expect(&world, code, DENIED));
    expect(&world, &socket("socketpair()"), "sent");

    world.run(["grant", "probe", "--network"]).ok();
    internet.iter().for_each(|code| expect(&world, code, "sent"));
    unix.iter().for_each(|code| expect(&world, code, DENIED));
    expect(&world, "open('data/a.txt')", DENIED);
}

#[test]
fn other_processes_are_out_of_reach() {
    let world = world();
    let mut bystander = world.command("sleep").arg("60").spawn().unwrap();
    let id = bystander.id();
    for code in [
        format!("os.kill({id}, 15)"),
        format!("open('/proc/{id}/environ')"),
        format!("open('/proc/{id}/cmdline')"),
        format!("import resource; resource.prlimit({id}, resource.RLIMIT_CORE, (0, 0))"),
    ] {
        expect(&world, &code, DENIED);
    }
    // The call is `io_uring_setup`, and the answer `EPERM`.
    expect(
        &world,
        "import ctypes; ctypes.CDLL(None, use_errno=True).syscall(425, 1, 0); result = ctypes.get_errno()",
        1,
    );
    let new_user_namespace = "import ctypes; libc = ctypes.CDLL(None, use_errno=True)\n\
        clone = libc.syscall(56 if os.uname().machine == 'x86_64' else 220, 0x10000011, 0, 0, 0, 0), ctypes.get_errno()\n\
        result = [*clone, libc.syscall(435, 0, 0), ctypes.get_errno()]";
    expect(&world, new_user_namespace, json!([-1, 1, -1, 38]));
    assert!(bystander.try_wait().unwrap().is_none());
    bystander.kill().unwrap();
    bystander.wait().unwrap();
}

#[test]
fn a_skill_gets_its_secrets_and_no_other_variable_or_descriptor() {
    let world = world().variable("HOST_KEY", "value").variable("OTHER", "hidden");
    expect(&world, "result = sorted(os.environ)", json!(["HOME", "LANG", "PATH", "PYTHONDONTWRITEBYTECODE", "TMPDIR"]));
    world.run(["grant", "probe", "--secret", "KEY=HOST_KEY"]).ok();
    expect(
        &world,
        "result = [os.environ.get(it) for it in ('KEY', 'HOST_KEY', 'OTHER')]",
        json!(["value", null, null]),
    );

    let call = world.skillpkg(["call", "probe", "--args", r#"{"code": "os.write(7, b'leak')"}"#]);
    let mut shell = world.command("sh");
    shell.args(["-c", r#"exec "$@" 7>inherited"#, "sh"]).arg(call.get_program()).args(call.get_args());
    assert!(String::from_utf8_lossy(&shell.output().unwrap().stdout).contains("Bad file descriptor"));
    assert_eq!(read(&world.project.join("inherited")), "");
}

#[test]
fn sandbox_false_lifts_the_confinement_and_still_hides_variables() {
    let world = world().variable("OTHER", "hidden");
    settle(&world, "sandbox = false");
    expect(&world, "result = [open('data/a.txt').read(), os.environ.get('OTHER')]", json!(["a", null]));
}

#[test]
fn javascript_is_confined_too() {
    let world = World::new();
    let Some(probe) = node_probe() else { return };
    world.install([probe]);
    world.write("package.json", "{}");
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    expect(&world, "fs.readFileSync('package.json')", DENIED);
    expect(&world, &format!("await fetch('http://{}/')", server.local_addr().unwrap()), DENIED);
    let ordinary = "const a = process.env.HOME + '/a'; fs.writeFileSync(a, 'x'); fs.copyFileSync(a, a + 'b');\
        process.memoryUsage(); return String((await import('node:child_process')).execFileSync('cat', [a + 'b']))";
    expect(&world, ordinary, "x");
}
