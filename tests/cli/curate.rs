use rand::{RngExt, SeedableRng, rngs::SmallRng};

use crate::support::*;

fn add(project: &Project, folder: &str, fields: &str, body: &str) {
    let name = folder.rsplit('/').next().unwrap();
    project.write(
        &format!("lib/{folder}/SKILL.md"),
        format!("---\nname: {name}\ndescription: {name}{name}\n{fields}---\n{name}1 {name}2 {name}3\n{body}\n"),
    );
}

fn commit_days_ago(project: &mut Project, days: i64) {
    project.variables = vec![(
        "GIT_COMMITTER_DATE",
        format!(
            "@{} +0000",
            jiff::Timestamp::now().as_second() - days * 86_400
        ),
    )];
    project.git("init -q");
    project.commit();
}

fn library() -> Project {
    let mut project = Project::empty();
    [
        "old",
        "counted",
        "typed",
        "read",
        "listed",
        "needed",
        "edited",
        "plugin/skills/owned",
        "../outside",
    ]
    .iter()
    .for_each(|name| add(&project, name, "", ""));
    add(&project, "pinned", "pinned: true\n", "");
    project.write("lib/plugin/.claude-plugin/plugin.json", "{}");
    std::os::unix::fs::symlink("../outside", project.dir.join("lib/linked")).unwrap();
    commit_days_ago(&mut project, 200);
    add(&project, "stale", "", "First use the `needed` skill.");
    commit_days_ago(&mut project, 70);
    add(&project, "untracked", "", "");
    project.append("lib/edited/SKILL.md", "More");
    let now = jiff::Timestamp::now();
    project.write(
        "../home/.claude.json",
        json!({"skillUsage": {"counted": {"usageCount": 1, "lastUsedAt": now.as_millisecond()}}})
            .to_string(),
    );
    project.write(
        "../home/.claude/projects/p/s.jsonl",
        json!({"timestamp": now, "message": {"content": "<command-name>/typed</command-name>"}})
            .to_string(),
    );
    let events = [
        json!({"type": "message", "text": "<skills_instructions> /skills/listed/SKILL.md"}),
        json!({"type": "function_call", "arguments": "cat /skills/read/SKILL.md"}),
    ];
    project.write(
        "../home/.codex/sessions/2030/r.jsonl",
        events
            .map(|payload| format!("{}\n", json!({"timestamp": now, "payload": payload})))
            .concat(),
    );
    project
}

fn paths(list: &Value) -> Vec<String> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| {
            item["skills"][0]
                .as_str()
                .or(item["skills"][0][0].as_str())
                .unwrap()
                .to_owned()
        })
        .collect()
}

#[test]
fn a_plan_changes_nothing_and_archives_only_on_evidence() {
    let project = library();
    let before = files_in(project.root.path());
    let plan = project.run("curate lib --json").exits(0).json();
    assert!(before == files_in(project.root.path()));
    assert_eq!(
        (paths(&plan["actions"]), paths(&plan["needs_a_person"])),
        (
            vec!["listed".into(), "old".into()],
            vec!["needed".into(), "untracked".into()]
        )
    );
    assert_eq!(
        json!([plan["reviewed"], plan["archived"], plan["pinned"]]),
        json!([12, 2, 1])
    );
    assert_has(
        &project.run("curate lib").out,
        "stale: no commit or recorded use for 70 days",
    );
    assert_eq!(
        project.run("curate lib --archive-days 365 --json").json()["actions"],
        json!([])
    );
}

#[test]
fn nothing_that_is_pinned_bundled_linked_or_named_in_any_way_is_archived() {
    let mut project = Project::empty();
    [
        ".system/own",
        "pdf",
        "piped",
        "aliased",
        "market/sold",
        "idle",
    ]
    .iter()
    .for_each(|name| add(&project, name, "", ""));
    add(
        &project,
        "loose",
        "note: a: b\nmetadata: {\"pinned\": true}\n",
        "",
    );
    project.write("lib/market/.claude-plugin/marketplace.json", "{}");
    std::os::unix::fs::symlink("aliased", project.dir.join("lib/short")).unwrap();
    commit_days_ago(&mut project, 200);
    add(&project, "new", "", "Use the PDF skill.");
    project.write("lib/new/pipeline.yaml", "next: piped\n");
    assert_eq!(
        paths(
            &project
                .run("curate lib --bundled lib/.system --save plan.json --json")
                .exits(0)
                .json()["actions"]
        ),
        ["idle"]
    );
    project.write(
        "../home/.claude.json",
        json!({"skillUsage": {"idle": {"lastUsedAt": jiff::Timestamp::now().as_millisecond()}}})
            .to_string(),
    );
    assert_has(
        &project
            .run("curate lib --plan plan.json --apply")
            .exits(2)
            .err,
        "has been used since",
    );
}

#[test]
fn apply_archives_whole_folders_out_of_sight_and_restore_brings_them_back() {
    let project = library();
    let before = files_in(&project.dir.join("lib/old"));
    project.run("curate lib --apply").exits(0);
    let names: Vec<String> = files_in(&project.dir.join("lib/_archived"))
        .into_keys()
        .map(|path| path.display().to_string())
        .collect();
    assert!(
        !project.has("lib/old")
            && names
                .iter()
                .any(|name| name.ends_with("-old/WHY-ARCHIVED.txt"))
            && !names.iter().any(|name| name.ends_with(".md")),
        "{names:?}"
    );
    add(&project, "listed", "", "New");
    assert_has(
        &project.run("restore lib listed").exits(2).err,
        "never overwrites",
    );
    project.run("restore lib old").exits(0);
    assert!(before == files_in(&project.dir.join("lib/old")));
    assert_eq!(
        project
            .read("lib/_archived/curator-log.jsonl")
            .lines()
            .count(),
        3
    );
}

#[test]
fn a_saved_plan_is_applied_exactly_or_not_at_all() {
    let project = library();
    project.run("curate lib --save plan.json").exits(0);
    project.write("lib/old/new.txt", "work");
    assert_has(
        &project
            .run("curate lib --plan plan.json --apply")
            .exits(2)
            .err,
        "old has changed",
    );
    assert!(project.has("lib/listed"));
    std::fs::remove_file(project.dir.join("lib/old/new.txt")).unwrap();
    project.run("curate lib --plan plan.json --apply").exits(0);
    assert!(!project.has("lib/listed"));
}

fn twins(body: &'static str) -> (Server, Project) {
    let merged =
        json!({"reason": "One job.", "merge": true, "name": "both", "description": "Use when: asked", "body": body})
            .to_string();
    let server = Server::start(move |call| {
        if call.model == "writer" {
            say(&merged)
        } else {
            toy_answer(call)
        }
    });
    let project = Project::new(&server);
    for name in ["one", "two"] {
        project.add_skill(
            &format!("lib/{name}"),
            &format!("{SKILL}GOOD [notes]({name}.md)\n"),
        );
        project.write(&format!("lib/{name}/{name}.md"), name);
    }
    project.commit();
    (server, project)
}

#[test]
fn a_merge_that_holds_both_scores_is_applied_and_can_be_undone() {
    let (_server, project) = twins("GOOD [a](one.md) [b](two.md)");
    let before = files_in(&project.dir.join("lib"));
    assert_eq!(
        project.run("curate lib --apply --json").exits(0).json()["merged"],
        2
    );
    assert!(
        !project.has("lib/one")
            && project.read("lib/both/two.md") == "two"
            && project.has("lib/both/evals/from-one/suite.toml")
    );
    project.run("lint lib").exits(0);
    assert_eq!(project.skill("eval lib")["passed"], 96);
    project.run("restore lib both").exits(0);
    assert!(
        before
            == files_in(&project.dir.join("lib"))
                .into_iter()
                .filter(|file| !file.0.starts_with("_archived"))
                .collect()
    );
}

#[test]
fn any_doubt_makes_a_merge_a_proposal() {
    let good = "GOOD [a](one.md) [b](two.md)";
    type Change = fn(&Project);
    let changes: [(&str, Change, &str); 8] = [
        (
            good,
            |project| project.replace("lib/one/evals/suite.toml", "extra=ok", "base"),
            "as well with no skill",
        ),
        (
            good,
            |project| project.write("lib/two/evals/cases.csv", cases(2)),
            "fewer than 5 cases",
        ),
        (
            good,
            |project| project.write("lib/two/run.sh", "sh lib/two/x.sh"),
            "a path through the folder two",
        ),
        (
            "[a](one.md) [b](two.md)",
            |_| {},
            "not shown to hold its score",
        ),
        ("GOOD [a](one.md)", |_| {}, "lose the link to two.md"),
        (
            good,
            |project| std::fs::remove_dir_all(project.dir.join("lib/two/evals")).unwrap(),
            "two has no suite",
        ),
        (
            good,
            |project| project.write("lib/two/one.md", "other"),
            "different files named one.md",
        ),
        (
            good,
            |project| project.replace("skillrace.toml", "mock:writer", "none"),
            "no model was asked",
        ),
    ];
    for (body, change, doubt) in changes {
        let (_server, project) = twins(body);
        change(&project);
        assert_has(
            &project.run("curate lib --apply --json").exits(0).json()["needs_a_person"][0]["reason"].to_string(),
            doubt,
        );
        assert!(project.has("lib/one/SKILL.md") && !project.has("lib/_archived"));
    }
    let (_server, project) = twins(good);
    assert_has(
        &project.run("curate lib --bundled demo").exits(0).out,
        "demo seems to cover it",
    );
}

#[test]
fn a_kill_while_applying_loses_nothing() {
    let mut rng = SmallRng::seed_from_u64(1);
    let (_server, project) = twins("GOOD [a](one.md) [b](two.md)");
    project.run("curate lib --save plan.json").exits(0);
    let library = || {
        files_in(&project.dir.join("lib"))
            .into_iter()
            .filter(|file| !file.0.starts_with("_archived"))
            .collect::<Vec<_>>()
    };
    let (before, archive) = (library(), project.dir.join("lib/_archived"));
    for _ in 0..40 {
        std::fs::remove_dir_all(&archive).ok();
        let mut child = project.spawn("curate lib --plan plan.json --apply");
        while !archive.exists() && child.try_wait().unwrap().is_none() {}
        std::thread::sleep(std::time::Duration::from_micros(rng.random_range(0..4000)));
        child.kill().and_then(|()| child.wait()).unwrap();
        project.run("restore lib one");
        assert!(library() == before);
    }
}
