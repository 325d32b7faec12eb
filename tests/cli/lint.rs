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
    let (head, body) = (
        |old: &str, new: &str| HEAD.replace(old, new) + "Body",
        |text: &str| HEAD.to_owned() + text,
    );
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
                "[a](there.md#top) [b](https://example.com) [c](../x.md) [d](URL)\n```\n[e](no.md)\n```\nNever run `git reset --hard`.",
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
    [
        "lib/.hidden/a/SKILL.md",
        "lib/b/skill.md",
        "lib/b/deep/c/SKILL.md",
        "outside/d/SKILL.md",
    ]
    .iter()
    .for_each(|file| project.write(file, SKILL));
    project.write("lib/e/SKILL.md", b"\xff\xfe");
    [
        ("b", "lib/again"),
        ("..", "lib/b/cycle"),
        ("gone", "lib/dangling"),
        ("../outside/d", "lib/d"),
        ("loop", "lib/loop"),
    ]
    .iter()
    .for_each(|(target, link)| symlink(target, project.dir.join(link)).unwrap());
    let result = project.run("lint lib --json").json();
    assert_eq!(
        result["skills"]
            .as_array()
            .unwrap()
            .iter()
            .map(|skill| skill["name"].as_str().unwrap())
            .collect::<String>(),
        "acbde"
    );
    assert_eq!(result["skills"][4]["findings"][0]["rule"], "unreadable");
}
