//! `search --semantic`. The tests that need the model run with `cargo test --workspace --features semantic`.

use serde_json::json;

use crate::support::{Skill, World};

/// Shares no word with any skill of [`world`].
const REQUEST: &str = "do I need an umbrella tomorrow";

fn world() -> World {
    let world = World::with_registry();
    let skills = [
        ("weather@1.0.0", "Forecasts rain, wind and temperature for a city."),
        ("invoices@1.0.0", "Extracts totals and due dates from supplier bills."),
        ("sql-tuner@1.0.0", "Speeds up slow database queries."),
        ("fanyi@1.0.0", "把中文文章翻译成英文。"),
        ("caipu@1.0.0", "根据现有食材推荐家常菜谱。"),
    ];
    world.publish(skills.map(|(id, description)| Skill::function(id, "").key("description", json!(description)))).ok();
    world
}

#[cfg(not(feature = "semantic"))]
#[test]
fn a_build_without_the_feature_says_how_to_get_it() {
    world().refused(["search", "--semantic", REQUEST]).says("--features semantic");
}

#[cfg(feature = "semantic")]
mod with_the_feature {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    /// Answers one request with something that is no model, then goes away.
    fn false_hub() -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}").unwrap();
        });
        url
    }

    #[test]
    fn meaning_finds_what_words_miss() {
        let reach = ["HF_ENDPOINT", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_DIR", "SSL_CERT_FILE"];
        let world = reach.iter().fold(world(), |world, name| match std::env::var(name) {
            Ok(value) => world.variable(name, &value),
            Err(_) => world,
        });
        assert_eq!(world.run(["search", REQUEST, "--json"]).json()["results"], json!([]));

        let search = |world: &World, request| world.run(["search", "--semantic", request, "--json"]).ok();
        assert_eq!(search(&world, REQUEST).says("downloading").json()["results"][0]["name"], "weather");

        // From here on, a download would fail.
        let world = world.variable("HF_ENDPOINT", &false_hub());
        assert_eq!(search(&world, "my postgres is sluggish").json()["results"][0]["name"], "sql-tuner");
        assert_eq!(search(&world, "中文的菜谱推荐").json()["results"][0]["name"], "caipu");
    }

    #[test]
    fn a_download_with_another_digest_is_refused() {
        world().variable("HF_ENDPOINT", &false_hub()).refused(["search", "--semantic", REQUEST]).says("SHA-256");
    }

    #[test]
    fn a_model_folder_that_lacks_a_file_is_refused() {
        world().variable("SKILLPKG_MODEL", ".").refused(["search", "--semantic", REQUEST]).says("no `config.json`");
    }
}
