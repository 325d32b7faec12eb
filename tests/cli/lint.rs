use std::os::unix::fs::symlink;

use crate::support::*;

const HEAD: &str = "---\nname: demo\ndescription: Use when asked.\n---\n";

fn findings(text: &str, flags: &str) -> (Vec<String>, i32) {
    let project = Project::empty();
    project.write("demo/SKILL.md", text);
    project.write("demo/there.md", "");
    project.write(
        "other-one/SKILL.md",
        HEAD.replace("demo", "other-one") + "Body",
    );
    let done = project.run(&format!("lint . --json {flags}"));
    (
        done.skill()["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|finding| format!("{}:{}", finding["rule"].as_str().unwrap(), finding["line"]))
            .collect(),
        done.code,
    )
}

#[test]
fn each_rule_finds_its_fault_on_its_line() {
    let head = |old: &str, new: &str| HEAD.replace(old, new) + "Body";
    let body = |text: &str| HEAD.to_owned() + text;
    let key = format!("ghp_{}", "a1B2".repeat(9));
    for (text, wanted, code) in [
        (
            head("asked.", &format!("asked {}", "é".repeat(1000))),
            "",
            0,
        ),
        (
            head(
                "asked.\n",
                "asked.\nargument-hint: '[x]'\nversion: 1.0.0\nmetadata:\n  a: {b: c}\n",
            ),
            "",
            0,
        ),
        (
            body(
                "[a](there.md#top) [b](https://example.com) [c](../x.md) [d](URL)\n\
                 ```\n[e](no.md)\n```\nNever run `git reset --hard`.",
            ),
            "",
            0,
        ),
        ("No frontmatter".into(), "frontmatter-missing:1", 1),
        (head("asked.", "asked: now"), "yaml-invalid:3", 1),
        (head("asked.", "asked about #7"), "yaml-cut:3", 1),
        (head("name: demo\n", ""), "name-missing:1", 1),
        (head("demo", "De--mo"), "name-format:2 name-folder:2", 1),
        (head("Use when asked.", ""), "description-missing:3", 1),
        (head("asked.", &"é".repeat(1024)), "field-length:3", 1),
        (head("Use when asked.", "[use when]"), "field-type:3", 1),
        (body("\n[a](gone.md)"), "dead-link:6", 1),
        (body(&key), "secret:5", 1),
        (format!("\u{feff}{HEAD}Body"), "bom:1", 0),
        (head("asked.\n", "asked.\ntitel: x\n"), "unknown-key:4", 0),
        (body(""), "empty-body:5", 0),
        (body(&"Line\n".repeat(500)), "too-long:501", 0),
        (body("Run `rm -rf ~/data`."), "destructive-command:5", 0),
        (
            body("1. Open the file.\n2. Finish as usual."),
            "no-verification:5 vague-step:6",
            0,
        ),
        (
            body("Use the `other-one` skill on $ARGUMENTS."),
            "manual-procedure:1 names-other-skill:5",
            0,
        ),
        (
            head("Use when asked.", "Makes a thing."),
            "description-no-trigger:3",
            0,
        ),
    ] {
        let (found, exit) = findings(&text, "");
        assert_eq!((found.join(" "), exit), (wanted.into(), code), "{text}");
    }
}

#[test]
fn profiles_and_switches_change_what_counts() {
    let text = HEAD.replace("name: demo", "model: x") + "Body";
    assert_eq!(
        findings(&text, "--agent claude-code"),
        (vec!["name-missing:1".into()], 0)
    );
    assert_eq!(
        findings(&text, "--agent spec --off name-missing"),
        (vec!["unknown-key:2".into()], 1)
    );
    let (found, exit) = findings(
        &format!("{HEAD}## Steps\n## Pitfalls\n"),
        "--strict --fail-on warning",
    );
    assert_eq!(
        (found.join(" "), exit),
        (
            "version-missing:1 section-missing:5 section-missing:5 section-missing:5".into(),
            1
        )
    );
    assert_has(
        &Project::new(&toy(&[]))
            .run("lint . --off nothing")
            .exits(2)
            .err,
        "there is no rule",
    );
}

#[test]
fn the_walker_finds_hidden_nested_and_linked_skills_once() {
    let project = Project::empty();
    for file in [
        "lib/.hidden/a/SKILL.md",
        "lib/b/skill.md",
        "lib/b/deep/c/SKILL.md",
        "outside/d/SKILL.md",
    ] {
        project.write(file, SKILL);
    }
    project.write("lib/e/SKILL.md", b"\xff\xfe");
    for (target, link) in [
        ("b", "lib/again"),
        ("..", "lib/b/cycle"),
        ("gone", "lib/dangling"),
        ("../outside/d", "lib/d"),
        ("loop", "lib/loop"),
    ] {
        symlink(target, project.dir.join(link)).unwrap();
    }
    let result = project.run("lint lib --json").json();
    let skills = result["skills"].as_array().unwrap();
    let names: Vec<&Value> = skills.iter().map(|skill| &skill["name"]).collect();
    assert_eq!(names, ["a", "c", "b", "d", "dangling", "e", "loop"]);
    for unreadable in &skills[4..] {
        assert_eq!(unreadable["findings"][0]["rule"], "unreadable");
    }
    assert_has(
        &skills[4].to_string(),
        "lib/dangling is a dead link to gone",
    );
}

/// The errors and warnings of `lint ARGUMENTS`, each as `skill severity rule`.
fn faults(project: &Project, arguments: &str) -> Vec<String> {
    let result = project.run(&format!("lint {arguments} --json")).json();
    let mut faults = Vec::new();
    for skill in result["skills"].as_array().unwrap() {
        for finding in skill["findings"].as_array().unwrap() {
            let parts = [&skill["name"], &finding["severity"], &finding["rule"]];
            if finding["severity"] != "note" {
                faults.push(parts.map(|part| part.as_str().unwrap()).join(" "));
            }
        }
    }
    faults
}

/// As [`faults`], joined, for a skill with this body and two files of its own.
fn faults_of_body(body: &str) -> String {
    let project = Project::empty();
    project.write("demo/SKILL.md", format!("{HEAD}{body}"));
    project.write("demo/references/queues.md", "");
    project.write("demo/assets/sly.md", "Hi\u{e0041}");
    faults(&project, "demo").join(", ").replace("demo ", "")
}

#[test]
fn a_missing_path_in_backticks_is_an_error_only_if_the_agent_needs_it() {
    for needed in [
        "Read `references/gone.md` first.",
        "The rules are in\n`references/gone.md`.",
        "- `references/gone.md`: how to create a file",
        "| Rules | `references/gone.md` |",
        "For example, see [this](references/gone.md).",
    ] {
        assert_eq!(faults_of_body(needed), "error dead-link", "{needed}");
    }
    for doubtful in [
        "Name files by topic, e.g. `references/kettles.md`.",
        "See `references/sizes.md` in the cups skill.",
        "The script appends to `assets/run.log`.",
        "Save the result in `assets/result.png`.",
        "Read `references/local.md` if it exists.",
    ] {
        assert_eq!(faults_of_body(doubtful), "warning dead-link", "{doubtful}");
    }
}

#[test]
fn a_file_named_in_the_wrong_case_is_found_in_any_form() {
    for (body, wanted) in [
        ("Read QUEUES.md.", "warning file-case"),
        ("```\ncat ./References/queues.md\n```", "warning file-case"),
        ("Read `references/QUEUES.md`.", "error dead-link"),
        ("Read [it](references/Queues.md).", "error dead-link"),
        ("Read queues.md, or https://example.com/QUEUES.md.", ""),
    ] {
        assert_eq!(faults_of_body(body), wanted, "{body}");
    }
}

#[test]
fn hidden_text_is_found_in_the_skill_and_in_what_it_links_to() {
    assert_eq!(faults_of_body("Hi\u{e0041}"), "error hidden-text");
    assert_eq!(faults_of_body("[a](assets/sly.md)"), "error hidden-text");
    assert_eq!(faults_of_body("H\u{200b}i"), "warning hidden-text");
}

#[test]
fn a_tag_in_the_description_is_a_warning_and_a_comment_in_a_map_is_no_cut() {
    let project = Project::empty();
    let fields = "for <ticket-id>.\ncompatibility:\n  tools:\n    - kettle #any";
    project.write("demo/SKILL.md", HEAD.replace("asked.", fields) + "Body");
    assert_eq!(
        faults(&project, "demo"),
        ["demo warning description-brackets", "demo error field-type"]
    );
}

#[test]
fn a_linked_skill_file_finds_its_files_beside_the_real_one() {
    let project = Project::empty();
    project.write("real/demo/SKILL.md", format!("{HEAD}[a](guide.md)"));
    project.write("real/demo/guide.md", "");
    for (folder, target) in [("demo", "../../real/demo/SKILL.md"), ("gone", "moved.md")] {
        let folder = project.dir.join("copy").join(folder);
        std::fs::create_dir_all(&folder).unwrap();
        symlink(target, folder.join("SKILL.md")).unwrap();
    }
    assert_eq!(faults(&project, "."), ["gone error unreadable"]);
    assert_eq!(faults(&project, "copy/gone"), ["gone error unreadable"]);
}

#[test]
fn a_repository_that_is_one_skill_may_be_checked_out_under_any_name() {
    let project = Project::empty();
    project.write("SKILL.md", format!("{HEAD}Body"));
    project.run("lint .").exits(1);
    project.git("init -q");
    project.run("lint . --fail-on warning").exits(0);
}

#[test]
fn skills_can_be_excluded_and_rules_waived_for_some() {
    let project = Project::empty();
    for folder in ["a", "template", "tests/data/b"] {
        project.write(&format!("lib/{folder}/SKILL.md"), HEAD);
    }
    let only_a = ["a error name-folder", "a warning empty-body"];
    for flags in [
        "--exclude template --exclude tests/",
        "--exclude 'lib/t*'",
        "--exclude 'tests/**' --exclude '**/template/SKILL.md'",
    ] {
        assert_eq!(faults(&project, &format!("lib {flags}")), only_a, "{flags}");
    }
    let settings = "[lint]\nexclude = ['lib/tests']\n[lint.waive]\ntemplate = ['name-folder']";
    project.write("skillrace.toml", settings);
    let found = faults(&project, &project.dir.join("lib").to_string_lossy());
    assert_eq!(found[..2], only_a);
    assert_eq!(found[2..], ["template warning empty-body"]);
    assert_has(&project.run("lint lib").out, "1 excluded");
    project.replace("skillrace.toml", "name-folder", "nothing");
    assert_has(&project.run("lint lib").exits(2).err, "there is no rule");
}

#[test]
fn sarif_has_paths_from_the_top_of_the_repository() {
    let project = Project::empty();
    project.write("my lib/demo/SKILL.md", format!("{HEAD}\n[a](gone.md)"));
    project.git("init -q");
    let mut command = project.program(env!("CARGO_BIN_EXE_skillrace"), "lint . --sarif ../a.sarif");
    command.current_dir(project.dir.join("my lib"));
    Done::from(command.output().unwrap()).exits(1);
    let sarif: Value = serde_json::from_str(&project.read("a.sarif")).unwrap();
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!(sarif["version"], "2.1.0");
    assert_eq!(result["ruleId"], "dead-link");
    assert_eq!(result["level"], "error");
    assert_eq!(
        result["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "my%20lib/demo/SKILL.md"}, "region": {"startLine": 6}})
    );
    project.run("lint gone --sarif a.sarif").exits(2);
    assert_eq!(project.read("a.sarif"), "");
}
