//! The web catalog and the discovery index, as plain HTTP. tests/browser has what needs a browser.

use serde_json::{Value, json};
use skillpkg_format::Digest;

use crate::support::{Server, Skill, World};

const INDEX: &str = ".well-known/agent-skills/index.json";

fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0).build().into()
}

fn get_with(server: &Server, path: &str, (header, value): (&str, &str)) -> (u16, String) {
    let response = agent().get(format!("{}/{path}", server.url)).header(header, value).call().unwrap();
    (response.status().as_u16(), response.into_body().read_to_string().unwrap())
}

#[track_caller]
fn page(server: &Server, path: &str) -> String {
    let (status, text) = get_with(server, path, ("Accept", "*/*"));
    assert_eq!(status, 200, "{text}");
    text
}

#[track_caller]
fn shows(page: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(page.contains(part), "expected `{part}` in:\n{page}"));
}

fn public(skills: impl IntoIterator<Item = Skill>) -> (World, Server) {
    let world = World::with_registry();
    world.publish(skills).ok();
    let server = Server::start(&world, &world.registry());
    (world, server)
}

fn described(name: &str, description: &str, body: &str) -> Skill {
    let text = format!("---\nname: {name}\ndescription: {}\n---\n\n{body}\n", json!(description));
    Skill::new(&format!("{name}@1.0.0")).file("SKILL.md", text)
}

#[test]
fn markup_stays_inert() {
    let planted = |place: &str| format!("{place}\"><planted onclick=x>");
    let body = "# Title\n\n<planted>\nblock\n</planted>\n\nInline <planted>. [a](javascript:x) [b](JAVASCRIPT&#58;x) \
        <data:text/html,x> [c](//example.invalid) [![d](https://example.invalid/d.png)](https://example.invalid/e) \
        ![f](https://example.invalid/f.png) <team@example.invalid>\n\n```\"><planted>\n<planted>\n```";
    let property = json!({ "type": "string", "description": planted("parameter"), "enum": [planted("choice")] });
    let properties = json!({ planted("key"): { "$ref": "#/$defs/text" } });
    let schema = json!({ "type": "object", "properties": properties, "$defs": { "text": property } });
    let function = Skill::function("tool@1.0.0", "def run(**arguments):\n    return {}\n")
        .key("parameters", schema)
        .file("SKILL.md", format!("---\nname: tool\ndescription: Runs.\ntags: {}\n---\n", json!([planted("tag")])));
    let (world, server) = public([described("notes", &planted("description"), body), function]);
    world.run(["deprecate", "notes", "--reason", &planted("flag")]).ok();
    let front = page(&server, "");
    world.run(["yank", "tool@1.0.0", "--reason", &planted("yank")]).ok();
    let [notes, tool, search] = ["skills/notes", "skills/tool", "?q=words%22%3E%3Cplanted"].map(|it| page(&server, it));

    let places = [
        (&front, &["description", "tag"][..]),
        (&notes, &["description", "flag"]),
        (&tool, &["parameter", "choice", "key", "yank"]),
        (&search, &["words"]),
    ];
    for (page, places) in places {
        places.iter().for_each(|place| shows(page, &[&format!("{place}&quot;&gt;&lt;planted")]));
        assert!(!page.contains("<planted"), "{page}");
    }
    let article = notes.split_once("<article").unwrap().1.split_once("</article>").unwrap().0;
    let links: Vec<_> = article.split("href=\"").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    assert_eq!(links, ["https://example.invalid/e", "https://example.invalid/f.png", "mailto:team@example.invalid"]);
    shows(article, &["<h2>Title</h2>", "Inline &lt;planted&gt;"]);
    assert!(!article.contains("<img") && !article.contains("description:"), "{article}");
}

#[test]
fn a_long_history_is_shown_a_hundred_versions_at_a_time() {
    let (_world, server) = public((0..230).map(|minor| Skill::new(&format!("many@1.{minor}.0"))));
    for (query, newest, links) in [
        ("", 229, &["=1.129.0\">130 older"][..]),
        ("?version=1.129.0", 178, &["=1.179.0\">51 newer", "=1.78.0\">79 older"]),
        ("?version=1.0.0", 99, &["=1.100.0\">130 newer"]),
    ] {
        let text = page(&server, &format!("skills/many{query}"));
        let listed = (0..230).filter(|minor| text.contains(&format!(">1.{minor}.0</a><small")));
        assert!(listed.eq(newest - 99..=newest), "{text}");
        assert_eq!(text.matches(" older<").count() + text.matches(" newer<").count(), links.len());
        shows(&text, links);
    }
}

#[test]
fn a_page_shows_versions_and_neighbours_and_nothing_of_a_purged_release() {
    let (world, server) = public([Skill::new("base@1.0.0"), Skill::new("top@1.0.0").needs("base@^1")]);
    for version in ["1.1.0", "1.2.0"] {
        world.publish([Skill::new(&format!("base@{version}"))]).ok();
    }
    shows(&page(&server, "skills/base?version=1.0.0"), &["Steps of 1.0.0", "install base@1.0.0"]);
    world.run(["yank", "base@1.0.0", "--purge"]).ok();
    world.run(["yank", "base@1.2.0"]).ok();

    let latest = page(&server, "skills/base");
    shows(&latest, &["Steps of 1.1.0", ">yanked<", ">purged<", "signed by home", "href=\"top\""]);
    shows(&page(&server, "skills/top"), &["href=\"base\""]);
    let purged = page(&server, "skills/base?version=1.0.0");
    assert!(purged.contains("This version is purged") && !purged.contains("Steps of"), "{purged}");
    for missing in ["skills/absent", "skills/base?version=9.0.0", "skills/%3Cb%3E"] {
        assert_eq!(get_with(&server, missing, ("Accept", "*/*")).0, 404);
    }

    let command = latest.split_once("skillpkg install").unwrap().1.split('<').next().unwrap();
    let reader = world.user("reader").variable("SKILL_REPO_URL", "");
    reader.run(["install"].into_iter().chain(command.split_whitespace())).ok().says("1.1.0");
}

#[test]
fn the_list_is_paged_and_searched() {
    let numbered = (0..31).map(|number| Skill::new(&format!("s{number:02}@1.0.0")));
    let (_world, server) = public(numbered.chain([described("tides", "Predicts harbour water levels.", "")]));
    let listed = |path| page(&server, path).matches("href=\"skills/").count();
    assert_eq!(["", "?page=2", "?page=3", "?q=harbour"].map(listed), [30, 2, 0, 1]);
    shows(&page(&server, "?q=harbour"), &["Predicts harbour water levels."]);
}

#[test]
fn only_members_see_reported_calls_and_no_page_names_a_project() {
    let (world, server) = public([Skill::function("half@1.0.0", "def run(n):\n    return {'part': 1 / n}\n")]);
    for (project, n) in [("billing-desk", 0), ("support-desk", 2)] {
        let user = world.project(project).variable("SKILL_REPO_URL", &server.url);
        user.run(["install", "half"]).ok();
        user.call("half", json!({ "n": n }), &[]);
        user.run(["report"]).ok();
    }
    let token = world.run(["token", "--registry", &server.url]).ok().stdout;
    let cookie = format!("skillpkg_token={}", token.trim());
    for path in ["skills/half", "skills/half?sign-in"] {
        let (_, page) = get_with(&server, path, ("Cookie", &cookie));
        shows(&page, &["<svg", "2 calls · 50% success", "Sign out"]);
        assert!(!page.contains("-desk"), "{page}");
    }

    shows(&page(&server, "skills/half"), &["href=\"?sign-in\""]);
    let open = ["", "?q=half", "skills/half", "skills/half?version=1.0.0", "api/v1/search", "metrics", INDEX];
    let closed = ["skills/half?sign-in", "api/v1/usage/half", "api/v1/reports?project=billing-desk&env=dev"];
    for (path, expected) in open.map(|path| (path, 200)).into_iter().chain(closed.map(|path| (path, 401))) {
        for header in [("Accept", "*/*"), ("Cookie", "skillpkg_token=wrong")] {
            let (status, text) = get_with(&server, path, header);
            assert!(status == expected && !text.contains("2 calls") && !text.contains("-desk"), "{path}: {text}");
        }
    }
}

#[test]
fn a_private_catalog_names_no_skill_until_sign_in() {
    let world = World::with_registry();
    world.publish([Skill::new("secret@1.0.0")]).ok();
    let server = Server::private(&world, &world.registry());
    let token = world.run(["token", "--registry", &server.url]).ok().stdout.trim().to_owned();
    for path in ["", "?q=secret", "?page=secret", "skills/secret", "skills/secret?version=1.0.0", INDEX] {
        for header in [("Accept", "*/*"), ("Cookie", "skillpkg_token=wrong")] {
            let (status, text) = get_with(&server, path, header);
            assert!(status == 401 && !text.contains("secret"), "{path}: {status} {text}");
        }
    }

    let post = |site: &str, token: &str| {
        let request = agent().post(format!("{}/skills/secret?version=1.0.0", server.url));
        request.header("Sec-Fetch-Site", site).send_form([("token", token)]).unwrap()
    };
    for (refused, status) in [(post("same-origin", "wrong"), 401), (post("cross-site", &token), 403)] {
        assert_eq!((refused.status().as_u16(), refused.headers().get("set-cookie")), (status, None));
    }
    let admitted = post("same-origin", &format!(" {token}\n"));
    let header = |name| admitted.headers()[name].to_str().unwrap();
    assert_eq!(header("location"), "./secret?version=1.0.0");
    assert_eq!(header("set-cookie"), format!("skillpkg_token={token}; Path=/; HttpOnly; SameSite=Strict"));
    shows(header("content-security-policy"), &["default-src 'none'"]);
    for (name, value) in [("Cookie", format!("skillpkg_token={token}")), ("Authorization", format!("Bearer {token}"))] {
        shows(&get_with(&server, "skills/secret", (name, &value)).1, &["Steps of 1.0.0"]);
    }
}

#[test]
fn the_discovery_index_holds_only_what_other_installers_take() {
    let with_files = |id, count| (0..count).fold(Skill::new(id), |skill, file| skill.file(&format!("f/{file}"), ""));
    let (world, server) = public([
        described("wordy", &"😀".repeat(600), "Steps."),
        Skill::new("snake_case@1.0.0"),
        Skill::new("snake__case@1.0.0"),
        Skill::new("deep@1.0.0").file(&format!("{}/{}", "a".repeat(90), "b".repeat(90)), ""),
        with_files("full@1.0.0", 998),
        with_files("crowded@1.0.0", 999),
        Skill::new("heavy@1.0.0").file("zeros", vec![0; 50 << 20]),
        Skill::new("long-name@1.0.0").file(&"a".repeat(101), ""),
        Skill::new("loose@1.0.0").file("SKILL.md", "---\nname: loose\ndescription: Use when: asked\n---\n"),
        Skill::new("bare@1.0.0").file("SKILL.md", "Has no front matter.\n"),
        Skill::function("code@1.0.0", "def run():\n    return {}\n"),
        Skill::function("lower@1.0.0", "def run():\n    return {}\n")
            .file("skill.md", "---\nname: lower\ndescription: Spelt low.\n---\n"),
        Skill::new("gone@1.0.0"),
    ]);
    shows(&page(&server, INDEX), &["\"gone\""]);
    world.run(["yank", "gone@1.0.0"]).ok();

    let index: Value = serde_json::from_str(&page(&server, INDEX)).unwrap();
    assert_eq!(index["$schema"], "https://schemas.agentskills.io/discovery/0.2.0/schema.json");
    let entries = index["skills"].as_array().unwrap();
    assert_eq!(entries.iter().map(|it| &it["name"]).collect::<Vec<_>>(), ["deep", "full", "snake-case", "wordy"]);
    assert_eq!(entries[2]["description"], "Does what snake_case does.");
    assert_eq!(entries[3]["description"], "😀".repeat(511) + "…");
    for entry in entries {
        let url = entry["url"].as_str().unwrap().replace("../..", &server.url);
        let bytes = agent().get(url).call().unwrap().into_body().read_to_vec().unwrap();
        assert_eq!((&entry["type"], &entry["digest"]), (&json!("archive"), &json!(Digest::of(bytes))));
    }
}

#[test]
fn the_discovery_index_follows_deprecations_and_revocations() {
    let (world, server) = public([described("old", "Finds orders.", ""), described("new", "Looks orders up.", "")]);
    let descriptions = || {
        let index: Value = serde_json::from_str(&page(&server, INDEX)).unwrap();
        Vec::from_iter(index["skills"].as_array().unwrap().iter().map(|it| it["description"].clone()))
    };
    let plain = ["Looks orders up.", "Finds orders."];
    assert_eq!(descriptions(), plain);
    world.run(["deprecate", "old", "--reason", "slow", "--replacement", "new@^1"]).ok();
    assert_eq!(descriptions()[1], "This skill is deprecated: slow; use `new@^1` instead. Finds orders.");
    world.run(["deprecate", "old", "--undo"]).ok();
    assert_eq!(descriptions(), plain);

    world.member("publisher", "publisher").publish([Skill::new("voided@1.0.0")]).ok();
    assert_eq!(descriptions().len(), 3);
    world.run(["member", "revoke", "publisher", "--since", "2020-01-01"]).ok();
    assert_eq!(descriptions(), plain);
}
