use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;

use crate::support::*;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn flags_in(text: &str) -> BTreeSet<String> {
    Regex::new(r"--[a-z][a-z-]+")
        .unwrap()
        .find_iter(text)
        .map(|flag| flag.as_str().to_owned())
        .filter(|flag| !["--help", "--json", "--verbose"].contains(&flag.as_str()))
        .collect()
}

#[test]
fn the_reference_lists_exactly_the_real_commands_and_flags() {
    let (project, reference) = (
        Project::empty(),
        std::fs::read_to_string(root().join("docs/commands.md")).unwrap(),
    );
    let section = |title: &str| {
        reference
            .split("\n## ")
            .find(|section| section.starts_with(&format!("{title}\n")))
            .unwrap_or_else(|| panic!("no section `{title}`"))
    };
    let (help, flag_line) = (
        project.run("--help").out,
        Regex::new(r"(?m)^ +(-\w, )?--[a-z-]+").unwrap(),
    );
    let commands = help
        .split("\n\n")
        .find(|part| part.starts_with("Commands:"))
        .unwrap()
        .lines()
        .skip(1)
        .filter_map(|line| line.split_whitespace().next());
    for command in commands.filter(|command| *command != "help") {
        let help = project.run(&format!("{command} -h")).out;
        let declared = |part: &str| {
            flags_in(
                &flag_line
                    .find_iter(part)
                    .map(|flag| flag.as_str())
                    .collect::<String>(),
            )
        };
        let listed = |section: &str| {
            flags_in(
                &section
                    .lines()
                    .filter_map(|line| line.strip_prefix("| ")?.split(" | ").next())
                    .collect::<String>(),
            )
        };
        let (own, shared) = help.split_once("Models and limits:").unwrap_or((&help, ""));
        assert_eq!(listed(section(command)), declared(own), "{command}");
        assert!(
            shared.is_empty() || listed(section("Models and limits")) == declared(shared),
            "{command}"
        );
    }
}

#[test]
fn the_examples_pass_lint_and_their_suites_run() {
    let server = Server::start(|call| {
        say(if call.model == "judge" {
            verdicts(&[true; 4])
        } else {
            "Sorry.".into()
        })
    });
    let project = Project::without_git(&server);
    for (path, bytes) in files_in(&root().join("examples"))
        .into_iter()
        .filter(|file| !file.0.ends_with("skillrace.toml"))
    {
        project.write(&format!("examples/{}", path.display()), bytes);
    }
    project.run("lint examples --fail-on warning").exits(0);
    project
        .run("lint examples/improve-a-skill --fail-on note")
        .exits(0);
    let skills = project.run("eval examples --json").json()["skills"]
        .as_array()
        .unwrap()
        .clone();
    assert!(
        skills.len() == 5
            && skills.iter().all(|skill| skill["total"].as_u64().unwrap()
                + skill["errors"].as_u64().unwrap()
                >= 72),
        "{skills:?}"
    );
    assert_has(
        &project.run("completions zsh").exits(0).out,
        "--max-iterations",
    );
}
