use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use skillpkg_registry::store::Store;
use skillpkg_registry::store::outside::{self, Bucket, Credentials};

use super::{World, free_port, read, skip, write};

pub const SECRET: &str = "secret-of-the-test";
const URL: &str = "s3://skills/team/one";

/// SeaweedFS on loopback with the bucket `skills`, and the admin of a registry in it. Killed when dropped.
pub struct Weed {
    process: Child,
    pub endpoint: String,
    pub world: World,
    pub credentials: Credentials,
}

impl Weed {
    pub fn start() -> Option<Self> {
        let Some(weed) = std::env::var_os("SKILLPKG_TEST_WEED") else {
            skip("SKILLPKG_TEST_WEED is not set; `.ci/services` installs SeaweedFS");
            return None;
        };
        let world = World::new();
        let data = world.path("weed");
        let key = json!({ "accessKey": "admin", "secretKey": SECRET });
        let identity = json!({ "name": "admin", "credentials": [key], "actions": ["Admin"] });
        write(&data.join("s3.json"), json!({ "identities": [identity] }).to_string());
        let mut command = world.command(&weed);
        command.current_dir(&data).args(["server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]);
        command.args([
            "-master.telemetry=false",
            "-master.peers=none",
            "-master.volumeSizeLimitMB=64",
            "-volume.max=32",
        ]);
        command.args(["-s3", "-s3.config=s3.json", "-s3.iam=false", "-s3.port.iceberg=0"]);
        command.args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]);
        let ports = [(); 8].map(|()| free_port());
        for (part, ports) in ["s3", "filer", "master", "volume"].iter().zip(ports.chunks(2)) {
            command.args([format!("-{part}.port={}", ports[0]), format!("-{part}.port.grpc={}", ports[1])]);
        }
        let log = fs_err::File::create(data.join("log")).unwrap().into_file();
        let process = command.stdout(Stdio::null()).stderr(log).spawn().unwrap();

        let endpoint = format!("http://127.0.0.1:{}", ports[0]);
        let variables =
            [("AWS_ACCESS_KEY_ID", "admin"), ("AWS_SECRET_ACCESS_KEY", SECRET), ("AWS_ENDPOINT_URL", &endpoint)];
        let credentials = Credentials::from_variables(|name| Some(variables.iter().find(|it| it.0 == name)?.1.into()));
        let registry = world.registry().display().to_string();
        let world = variables.iter().fold(world, |world, (name, value)| world.variable(name, value));
        let mut weed = Self { process, endpoint, world: world.variable("SKILL_REPO_URL", &registry), credentials };

        // To the filer, a folder under `/buckets` is a bucket.
        let make_bucket = || ureq::post(format!("http://127.0.0.1:{}/buckets/skills/", ports[2])).send_empty();
        let deadline = Instant::now() + Duration::from_secs(90);
        while let Err(error) = outside::check(URL, &weed.credentials) {
            let is_running = weed.process.try_wait().unwrap().is_none();
            assert!(is_running && Instant::now() < deadline, "{error}\n{}", read(&data.join("log")));
            let _ = make_bucket();
            std::thread::sleep(Duration::from_millis(200));
        }
        world.run(["registry", "init", &registry, "--packages", URL]).ok();
        Some(weed)
    }

    pub fn store(&self) -> Store {
        Store::open(&self.world.registry()).unwrap().with_credentials(self.credentials.clone())
    }

    pub fn bucket(&self) -> Arc<Bucket> {
        self.store().snapshot().unwrap().bucket().unwrap().unwrap()
    }
}

impl Drop for Weed {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
