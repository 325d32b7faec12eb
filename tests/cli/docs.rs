use std::collections::BTreeSet;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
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

/// The flags that start a line of `--help`.
fn declared_flags(help: &str) -> BTreeSet<String> {
    let flag_line = Regex::new(r"(?m)^ +(-\w, )?--[a-z-]+").unwrap();
    let starts: String = flag_line.find_iter(help).map(|it| it.as_str()).collect();
    flags_in(&starts)
}

/// The flags in the first column of the tables under this heading of the reference.
fn documented_flags(heading: &str) -> BTreeSet<String> {
    let reference = std::fs::read_to_string(root().join("docs/commands.md")).unwrap();
    let section = reference
        .split("\n## ")
        .find(|section| section.starts_with(&format!("{heading}\n")))
        .unwrap_or_else(|| panic!("no section `{heading}`"));
    let first_cells: String = section
        .lines()
        .filter_map(|line| line.strip_prefix("| ")?.split(" | ").next())
        .collect();
    flags_in(&first_cells)
}

#[test]
fn the_reference_lists_exactly_the_real_commands_and_flags() {
    let project = Project::empty();
    let help = project.run("--help").exits(0).out;
    let (_, from_commands) = help.split_once("Commands:\n").unwrap();
    let lines = from_commands.lines().take_while(|line| !line.is_empty());
    let commands = lines.filter_map(|line| line.split_whitespace().next());
    for command in commands.filter(|command| *command != "help") {
        let help = project.run(&format!("{command} -h")).exits(0).out;
        let (own, shared) = help.split_once("Models and limits:").unwrap_or((&help, ""));
        assert_eq!(documented_flags(command), declared_flags(own), "{command}");
        if !shared.is_empty() {
            let documented = documented_flags("Models and limits");
            assert_eq!(documented, declared_flags(shared), "{command}");
        }
    }
}

/// The visual example needs `rsvg-convert`, which the machine may lack.
fn add_stand_in_renderer(project: &mut Project) {
    let script = "#!/bin/sh\nprintf '\\211PNG\\r\\n\\032\\n' > picture.png\n";
    project.write("tools/bin/rsvg-convert", script);
    let folder = project.dir.join("tools/bin");
    let executable = Permissions::from_mode(0o755);
    std::fs::set_permissions(folder.join("rsvg-convert"), executable).unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    project.variables.push(("PATH", path));
}

#[test]
fn the_examples_pass_lint_and_their_suites_run() {
    let server = Server::start(|call| {
        say(if call.model == "judge" {
            let (_, questions) = call.prompt.split_once("## Questions\n").unwrap();
            verdicts(&vec![true; questions.lines().count()])
        } else {
            "Sorry.".into()
        })
    });
    let mut project = Project::without_git(&server);
    add_stand_in_renderer(&mut project);
    for (path, bytes) in files_in(&root().join("examples")) {
        // Their own settings name real models.
        if !path.ends_with("skillrace.toml") {
            project.write(&format!("examples/{}", path.display()), bytes);
        }
    }
    project.run("lint examples --fail-on warning").exits(0);
    project
        .run("lint examples/improve-a-skill --fail-on note")
        .exits(0);
    let result = project.run("eval examples --json").exits(0).json();
    let skills = result["skills"].as_array().unwrap();
    assert_eq!(skills.len(), 5);
    for skill in skills {
        assert_eq!(skill["errors"], 0, "{skill}");
        assert!(skill["total"].as_u64().unwrap() >= 72, "{skill}");
    }
    assert_has(
        &project.run("completions zsh").exits(0).out,
        "--max-iterations",
    );
}
