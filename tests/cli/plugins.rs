//! The cases of `claude plugin eval`, which lie in the plugin's folder and not in a skill's.

use crate::support::*;

const MANIFEST: &str = "plug/.claude-plugin/plugin.json";

fn plugin(server: &Server, skills: &[&str]) -> Project {
    let project = Project::without_git(server);
    project.write(MANIFEST, r#"{"name": "kit"}"#);
    for name in skills {
        let text = format!("---\nname: {name}\ndescription: Does it.\n---\nBe {name}.\n");
        project.write(&format!("plug/skills/{name}/SKILL.md"), text);
    }
    project
}

fn add_case(project: &Project, folder: &str, prompt: &str) {
    project.write(&format!("plug/{folder}/prompt.md"), prompt);
    let grader = "---\ntype: regex\npattern: ok\n---\n";
    project.write(&format!("plug/{folder}/graders/ok.md"), grader);
}

fn asked_of(server: &Server, skill: &str) -> Vec<String> {
    let mut calls = server.calls();
    calls.retain(|call| call.system.contains(&format!("Be {skill}.")));
    let mut prompts: Vec<String> = calls.into_iter().map(|call| call.prompt).collect();
    prompts.sort();
    prompts
}

#[test]
fn a_plugins_only_skill_gets_all_its_cases() {
    let server = Server::start(|_| say("ok"));
    let project = plugin(&server, &["sort"]);
    add_case(&project, "evals/one", "First");
    add_case(&project, "evals/group/two", "Second");
    add_case(&project, "evals/results/copy", "No case");
    project.write("plug/evals/one/graders/README.md", "Notes.");
    for path in ["plug", "plug/skills/sort"] {
        let skill = project.skill(&format!("eval {path} --min-score 100"));
        assert_eq!(skill["total"], 2);
    }
    project.write(MANIFEST, r#"{"experimental": {"evals": "qa/cases"}}"#);
    add_case(&project, "qa/cases/three", "Third");
    assert_eq!(project.skill("eval plug")["total"], 1);
    project.write(MANIFEST, "{");
    assert_has(
        &project.run("eval plug").exits(2).err,
        "plugin.json is not valid JSON",
    );
    // A skill's own suite comes first, whatever the plugin holds.
    project.add_skill(
        "plug/skills/sort",
        &project.read("plug/skills/sort/SKILL.md"),
    );
    assert!(project.skill("eval plug")["total"].as_u64().unwrap() >= 24);
}

#[test]
fn each_of_several_skills_gets_the_cases_that_name_it() {
    let server = Server::start(|_| say("ok"));
    let project = plugin(&server, &["sort", "sort-mail", "spare"]);
    add_case(&project, "evals/a", "By grader");
    project.write(
        "plug/evals/a/graders/fired.md",
        "---\ntype: tool_used\ntool: Skill\ninput_match: '\"skill\"\\s*:\\s*\"(?:[\\w-]+:)?sort\"'\n---\n",
    );
    add_case(
        &project,
        "evals/b",
        "---\ntags: [smoke, sort-mail]\n---\nBy tag",
    );
    add_case(&project, "evals/c", "/kit:sort-mail now");
    add_case(&project, "evals/sort/d", "By folder");
    add_case(&project, "evals/whole", "For no skill");
    let done = project.run("eval plug --json").exits(0);
    assert_eq!(asked_of(&server, "sort"), ["By folder", "By grader"]);
    assert_eq!(
        asked_of(&server, "sort-mail"),
        ["/kit:sort-mail now", "By tag"]
    );
    assert_eq!(done.json()["without_suite"], json!(["spare"]));
    assert_has(
        &done.err,
        "whole: the case names none of the plugin's skills",
    );

    assert_has(
        &project.run("eval plug/skills/spare").exits(2).err,
        "`tags: [spare]`",
    );
    assert_eq!(
        project.skill("eval plug/skills/spare --suite plug/evals")["total"],
        5
    );
}

#[test]
fn a_gate_sees_the_plugins_cases_change_and_vanish() {
    let server = Server::start(|_| say("ok"));
    let project = plugin(&server, &["sort"]);
    add_case(&project, "evals/one", "First");
    project.git("init -q -b main");
    project.commit();
    add_case(&project, "evals/two", "Second");
    assert_eq!(project.skill("eval plug --changed-since HEAD")["total"], 2);
    std::fs::remove_dir_all(project.dir.join("plug/evals")).unwrap();
    assert_has(
        &project.run("eval plug --against HEAD").exits(2).err,
        "its suite is gone",
    );
}

#[test]
fn a_suite_that_includes_the_plugins_cases_gets_only_the_skills_own() {
    let server = Server::start(|_| say("ok"));
    let project = plugin(&server, &["sort", "spare"]);
    add_case(&project, "evals/sort", "Mine");
    add_case(&project, "evals/spare", "Not mine");
    project.write(
        "plug/skills/sort/evals/suite.toml",
        "cases = '../../../evals'",
    );
    project.run("eval plug/skills/sort").exits(0);
    assert_eq!(asked_of(&server, "sort"), ["Mine"]);
}
