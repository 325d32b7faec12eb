//! The gate's old version: rebuilt exactly, or refused by name.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const GATE: &str = "eval . --against main --changed-since main";

/// A project whose skill passes every check, for as long as the model is told GOOD.
fn passing(server: &Server) -> Project {
    let project = Project::new(server);
    project.append("demo/SKILL.md", "GOOD\n");
    project.commit();
    project
}

#[track_caller]
fn assert_red(project: &Project, command: &str) {
    assert_has(&project.run(command).exits(1).out, "points below main");
}

/// The cause must be in every output format.
#[track_caller]
fn assert_refused(project: &Project, command: &str, code: i32, cause: &str) {
    let files = "--junit ../junit.xml --markdown ../summary.md";
    let done = project
        .run(&format!("{command} {files} --json"))
        .exits(code);
    let markdown = project.read("../summary.md").replace('\\', "");
    for view in [done.out, done.err, project.read("../junit.xml"), markdown] {
        assert_has(&view, cause);
    }
}

#[test]
fn a_loss_is_seen_through_linked_folders_and_links_to_links() {
    let server = toy(&[]);
    let project = Project::new(&server);
    project.append("demo/SKILL.md", "Follow [the rules](latest/rules.md).\n");
    project.write("demo/v1/rules.md", "GOOD");
    project.link("v1", "demo/current");
    project.link("current", "demo/latest");
    project.commit();
    project.write("demo/v1/rules.md", "Nothing.");
    assert_red(&project, GATE);
}

#[test]
fn a_link_that_now_leads_to_another_skill_is_compared_with_where_it_led() {
    for root in ["skills", "."] {
        let server = toy(&[]);
        let project = Project::new(&server);
        project.add_skill("vendor/v1/a", &format!("{SKILL}GOOD\n"));
        project.add_skill("vendor/v2/a", SKILL);
        project.link("../vendor/v1/a", "skills/a");
        project.commit();
        project.link("../vendor/v2/a", "skills/a");
        assert_red(
            &project,
            &format!("eval {root} --against main --changed-since main"),
        );

        std::fs::remove_file(project.dir.join("skills/a")).unwrap();
        project.add_skill("skills/a", SKILL);
        assert_red(
            &project,
            &format!("eval {root} --against main --changed-since main"),
        );
    }
}

#[test]
fn a_submodule_is_compared_with_the_commit_that_was_recorded() {
    let server = toy(&[]);
    let project = passing(&server);
    project.git(&format!(
        "submodule add -q {} vendor",
        project.dir.display()
    ));
    project.commit();
    project.git("checkout -q -b change");
    project.git("-C vendor checkout -q HEAD~1");
    project.commit();
    assert_red(&project, GATE);
    assert_red(&project, "eval vendor/demo --against main");

    project.git("submodule deinit -q vendor");
    assert_refused(&project, GATE, 2, "not checked out");
}

#[test]
fn a_version_that_cannot_be_rebuilt_is_an_error() {
    let server = toy(&[]);
    let project = passing(&server);
    project.git("checkout -q -b change");
    project.write("demo/SKILL.md", SKILL);
    project.commit();
    project.git("config uploadpack.allowFilter true");
    let origin = project.dir.display();
    project.git(&format!(
        "clone -q --filter=blob:none file://{origin} ../partial"
    ));
    let command = "eval ../partial --against origin/main --trust-project";
    assert_refused(&project, command, 2, "partial clones");

    project.write(".gitattributes", "*.md filter=crypt\n");
    assert_refused(&project, GATE, 2, "git filter");
    assert_eq!(server.count(), 0);
}

#[test]
fn a_filtered_file_that_did_not_change_is_no_obstacle() {
    let server = toy(&[]);
    let project = passing(&server);
    project.git("config filter.coded.clean base64");
    project.git("config filter.coded.smudge 'base64 -d'");
    project.write(".gitattributes", "rules.md filter=coded\n");
    project.write("demo/SKILL.md", format!("{SKILL}See `rules.md`.\n"));
    project.write("demo/rules.md", "GOOD\n");
    // Git trusts a file's date only if it is older than the index.
    let file = std::fs::File::open(project.dir.join("demo/rules.md")).unwrap();
    file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1 << 30))
        .unwrap();
    project.commit();
    project.write("demo/SKILL.md", SKILL);
    assert_red(&project, GATE);
}

#[test]
fn an_ignored_skill_is_not_new() {
    let server = toy(&[]);
    let project = Project::new(&server);
    project.write(".gitignore", "generated/\n");
    project.add_skill("generated/a", SKILL);
    assert_refused(&project, GATE, 2, "git ignores");
}

#[test]
fn a_renamed_and_rewritten_skill_is_known_by_its_suite() {
    let server = toy(&[]);
    let project = passing(&server);
    project.git("mv demo other");
    project.write("other/SKILL.md", "---\nname: other\n---\nAll anew.\n");
    assert_red(&project, GATE);
}

#[test]
fn each_version_runs_its_own_scripts_with_their_own_modes() {
    let server = toy(&[]);
    let project = Project::new(&server);
    let script = project.dir.join("demo/scripts/go.sh");
    let set_mode = |mode| std::fs::set_permissions(&script, PermissionsExt::from_mode(mode));
    project.write("demo/scripts/go.sh", "#!/bin/sh\necho base=ok extra=ok\n");
    set_mode(0o755).unwrap();
    project.commit();

    set_mode(0o644).unwrap();
    let model = "--model \"command:sh -c '.agents/skills/demo/scripts/go.sh || echo no'\"";
    assert_red(&project, &format!("{GATE} {model}"));

    set_mode(0o755).unwrap();
    project.write("demo/scripts/go.sh", "#!/bin/sh\nexit 1\n");
    let check = "[[check]]\ncommand = \"$SKILL_DIR/scripts/go.sh\"\n";
    project.append("demo/evals/suite.toml", check);
    assert_red(&project, GATE);
}

#[test]
fn a_changed_file_that_never_reached_the_model_is_no_pass() {
    for (mention, file) in [
        (
            "Read references/guide.md first.",
            "demo/references/guide.md",
        ),
        ("Apply each rule in `rules/`.", "demo/rules/pour.md"),
        ("Read [the index](index.md).", "demo/deep.md"),
        ("Read [these](../shared/rules.md).", "shared/rules.md"),
        ("Read [these](refs/rules.md).", "shared/rules.md"),
    ] {
        let server = toy(&[]);
        let project = Project::new(&server);
        project.append("demo/SKILL.md", &format!("{mention}\n"));
        project.write("demo/index.md", "See [deep](deep.md).");
        project.write("shared/other.md", "Other.");
        project.link("../shared", "demo/refs");
        project.write(file, "GOOD");
        project.commit();
        let name = file.rsplit('/').next().unwrap();
        assert_has(&project.run("eval demo --against main").exits(0).err, name);

        project.write(file, "Nothing.");
        assert_refused(&project, GATE, 3, "never reached the model");
        std::fs::remove_file(project.dir.join(file)).unwrap();
        assert_refused(&project, GATE, 3, name);
    }
}

#[test]
fn a_change_that_the_skill_does_not_depend_on_passes() {
    let server = toy(&[]);
    let project = Project::new(&server);
    project.write("shared/rules.md", "Rules.");
    project.write("demo/notes.txt", "One.");
    project.commit();
    project.write("demo/notes.txt", "Two.");
    project.append("demo/SKILL.md", "There is more in ../shared/rules.md.\n");
    project.run(GATE).exits(0);
}

#[test]
fn a_vanished_suite_is_an_error_and_one_that_never_was_is_named() {
    let server = toy(&[]);
    let project = passing(&server);
    project.write("plain/SKILL.md", SKILL);
    project.add_skill("other", SKILL);
    project.commit();
    project.append("plain/SKILL.md", "More.\n");
    let done = project.run(GATE).exits(0);
    assert_has(&done.out, "Not tested, for lack of a suite\n  - plain");

    project.git("mv demo/evals demo/old");
    assert_refused(&project, GATE, 2, "its suite is gone");
}

#[test]
fn changed_settings_or_shared_cases_pick_the_skills_that_use_them() {
    let server = toy(&[]);
    let project = Project::new(&server);
    project.add_skill("other", SKILL);
    project.write("cases.csv", cases(24));
    project.replace("other/evals/suite.toml", "cases.csv", "../../cases.csv");
    project.commit();
    let picked = || {
        let result = project
            .run("eval . --changed-since main --json")
            .exits(0)
            .json();
        result["skills"].as_array().unwrap().len()
    };
    project.append("cases.csv", "One more\n");
    assert_eq!(picked(), 1);
    project.replace("skillrace.toml", "mock:runner", "mock:cheaper");
    assert_eq!(picked(), 2);
}

#[test]
fn no_points_on_either_side_is_no_pass() {
    let server = Server::start(|_| say("nothing"));
    let project = Project::new(&server);
    project.append("demo/SKILL.md", "More.\n");
    assert_refused(&project, GATE, 3, "passes no check");
}

#[test]
fn assertions_that_were_left_out_are_no_pass() {
    let server = toy(&[]);
    let project = Project::new(&server);
    project.write("other/SKILL.md", SKILL);
    project.write(
        "other/evals/promptfooconfig.yaml",
        "tests:\n- vars: {input: Hi}\n  assert:\n  - {type: contains, value: base}\n  - {type: javascript}\n",
    );
    assert_refused(
        &project,
        "eval other --min-score 90",
        3,
        "1 of 2 assertions",
    );
    assert_refused(&project, "eval other", 0, "javascript");
}

#[test]
fn one_bad_skill_does_not_hide_the_others_or_leave_an_old_report() {
    let server = toy(&[]);
    let project = Project::new(&server);
    project.add_skill("bad-suite", SKILL);
    project.write("bad-suite/evals/suite.toml", "[[");
    project.add_skill("bad-settings", SKILL);
    project.write("bad-settings/skillrace.toml", "modle = 1");
    project.add_skill("bad-text", "---\nname: unclosed\n");
    for cause in ["suite.toml:1", "modle", "never ends"] {
        assert_refused(&project, "eval . --min-score 50", 2, cause);
    }
    assert_has(&project.read("../summary.md"), "demo: 50.0%");

    assert_refused(&project, "eval demo --against nowhere", 2, "git knows no");
    assert!(!project.read("../summary.md").contains("PASSED"));
}

#[test]
fn a_skill_file_that_is_renamed_away_from_its_suite_is_no_pass() {
    let project = Project::new(&toy(&[]));
    project.add_skill("other", SKILL);
    project.commit();
    project.git("mv demo/SKILL.md demo/SKILLS.md");
    assert_has(
        &project.run("eval . --changed-since HEAD").exits(2).err,
        "SKILL.md is gone",
    );
}
