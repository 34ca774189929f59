//! End-to-end tests: the real programs, real git and real sockets. Run them with `cargo test --workspace`, which
//! builds the programs first.

mod agents;
mod audit;
mod calls;
mod catalog;
mod check;
mod cloned;
mod company;
mod conduct;
mod confinement;
mod deprecate;
mod environments;
mod examples;
mod fail_points;
mod folders;
mod gate;
mod generated;
mod git_hosts;
mod hardship;
mod hostile;
mod install;
mod man;
mod members;
mod network;
mod object_store;
mod operation;
mod publish;
mod python;
mod remotes;
mod reports;
mod routes;
mod search;
mod semantic;
mod sequences;
mod serve;
mod server;
mod settings;
mod skill_folders;
mod sources;
mod stats;
mod stored;
mod support;
mod trust;
mod versions;
mod walkthrough;
mod workers;

#[test]
fn every_file_here_is_a_module() {
    for entry in fs_err::read_dir(support::repository().join("tests/e2e")).unwrap() {
        let module = entry.unwrap().path().file_stem().unwrap().to_string_lossy().into_owned();
        // Hidden files are what editors and insta leave.
        let is_exempt = module == "main" || module.starts_with('.');
        assert!(is_exempt || include_str!("main.rs").contains(&format!("mod {module};")), "{module} is not run");
    }
}
