use crate::support::*;

#[test]
fn a_series_races_the_users_edits_and_never_changes_their_file() {
    let server = toy(&[]);
    let project = Project::new(&server);
    let tried = |flags: &str| {
        project
            .run(&format!("try demo {flags} --json"))
            .exits(0)
            .json()
    };
    project.append("demo/SKILL.md", "BAD\n");
    let standing = tried("-m 'Bad helps'");
    assert_eq!(
        json!([
            standing["tried"]["status"],
            standing["text"],
            standing["file_matches"]
        ]),
        json!(["discard", SKILL, false])
    );
    assert_eq!(standing["failures"][0]["output"], "base=ok extra=no");
    assert_has(
        &project.run("try demo -m Again").exits(2).err,
        "not paid for again",
    );
    assert_eq!(project.read("demo/SKILL.md"), format!("{SKILL}BAD\n"));

    project.write("draft.md", format!("{SKILL}GOOD\n"));
    assert_eq!(
        tried("-m 'Good helps' --from draft.md --check extra")["tried"]["status"],
        "keep"
    );
    assert_has(&project.run("run demo").exits(2).err, "--finish");
    let asked: std::collections::HashSet<String> =
        server.calls().into_iter().map(|call| call.prompt).collect();
    assert_eq!(asked.len(), 17, "the sealed cases were touched");
    assert_eq!(project.skill("try demo --finish")["verdict"], "improved");
    assert_eq!(project.statuses(), ["baseline", "discard", "keep"]);
    assert!(server.calls_to("writer").is_empty());
}

#[test]
fn try_has_the_loops_guards_and_works_outside_git() {
    let server = toy(&[]);
    let project = Project::without_git(&server);
    project.write(
        "demo/SKILL.md",
        SKILL.replace("# Demo\n", "# Demo\n\n1\n2\n3\n4\n5\n"),
    );
    let first = project.read("demo/SKILL.md");
    assert_has(
        &project.run("try demo -m Edit").exits(2).err,
        "before you edit",
    );
    project.run("try demo").exits(0);
    let calls = server.count();
    for (text, reason) in [
        (first.replace("name: demo", "name: x"), "frontmatter"),
        (first.clone() + &"Long ".repeat(999), "growth limit"),
        (first.clone() + &input(5), "copies a case"),
    ] {
        project.write("demo/SKILL.md", text);
        assert_has(&project.run("try demo -m Edit").exits(2).err, reason);
    }
    assert_eq!(server.count(), calls);
}
