use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::SystemTime;

use jiff::{SignedDuration, Timestamp};
use rand::{RngExt, SeedableRng, rngs::SmallRng};

use crate::support::*;

fn add(project: &Project, folder: &str, fields: &str, body: &str) {
    let name = folder.rsplit('/').next().unwrap();
    project.write(
        &format!("lib/{folder}/SKILL.md"),
        format!(
            "---\nname: {name}\ndescription: {name}{name}\n{fields}---\n\
             {name}1 {name}2 {name}3\n{body}\n"
        ),
    );
}

fn commit_days_ago(project: &mut Project, days: i64) {
    project.variables = vec![(
        "GIT_COMMITTER_DATE",
        format!("@{} +0000", Timestamp::now().as_second() - days * 86_400),
    )];
    project.git("init -q");
    project.commit();
}

fn days_ago(days: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_hours(24 * days)
}

/// Hermes, which ran today, last used each of these skills 200 days ago.
fn record_disuse(project: &Project, names: &[&str]) {
    let mut records = json!({});
    for name in names {
        records[name] = json!({"use_count": 1, "last_used_at": days_ago(200)});
    }
    project.write("lib/.usage.json", records.to_string());
}

/// Skills that were last committed, and last used, 200 days ago.
fn idle_library(names: &[&str]) -> Project {
    let mut project = Project::empty();
    for name in names {
        add(&project, name, "", "");
    }
    record_disuse(&project, names);
    commit_days_ago(&mut project, 200);
    project.variables.clear();
    project
}

fn plan(project: &Project) -> Value {
    project.run("curate lib --json").exits(0).json()
}

fn library() -> Project {
    let mut project = Project::empty();
    for name in [
        "old",
        "counted",
        "typed",
        "read",
        "listed",
        "needed",
        "edited",
        "plugin/skills/owned",
        "../outside",
    ] {
        add(&project, name, "", "");
    }
    add(&project, "pinned", "pinned: true\n", "");
    project.write("lib/plugin/.claude-plugin/plugin.json", "{}");
    symlink("../outside", project.dir.join("lib/linked")).unwrap();
    let recorded = [
        "old", "counted", "typed", "read", "listed", "needed", "edited",
    ];
    record_disuse(&project, &recorded);
    commit_days_ago(&mut project, 200);
    add(&project, "stale", "", "First use the `needed` skill.");
    commit_days_ago(&mut project, 70);
    add(&project, "untracked", "", "");
    project.append("lib/edited/SKILL.md", "More");
    let now = Timestamp::now();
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
    for name in [
        ".system/own",
        "pdf",
        "piped",
        "aliased",
        "market/sold",
        "idle",
    ] {
        add(&project, name, "", "");
    }
    add(
        &project,
        "loose",
        "note: a: b\nmetadata: {\"pinned\": true}\n",
        "",
    );
    project.write("lib/market/.claude-plugin/marketplace.json", "{}");
    symlink("aliased", project.dir.join("lib/short")).unwrap();
    let recorded = ["own", "pdf", "piped", "aliased", "sold", "idle", "loose"];
    record_disuse(&project, &recorded);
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
        json!({"skillUsage": {"idle": {"lastUsedAt": Timestamp::now().as_millisecond()}}})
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
    let merged = json!({
        "reason": "One job.",
        "merge": true,
        "name": "both",
        "description": "Use when: asked",
        "body": body,
    })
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
        let plan = project.run("curate lib --apply --json").exits(0).json();
        assert_has(&plan["needs_a_person"][0]["reason"].to_string(), doubt);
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
    let before = library();
    let archive = project.dir.join("lib/_archived");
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

/// A project whose skills `a` and `b`, in Claude Code's folder, were committed 200 days ago.
fn claude_project() -> Project {
    let mut project = Project::empty();
    add(&project, "../.claude/skills/a", "", "");
    add(&project, "../.claude/skills/b", "", "");
    commit_days_ago(&mut project, 200);
    project
}

fn write_sessions(project: &Project, cwd: &str, days: impl Iterator<Item = i64>) {
    for day in days {
        let line = json!({"timestamp": days_ago(day), "cwd": project.dir.join(cwd)});
        let file = format!("../home/.claude/projects/p/{day}.jsonl");
        project.write(&file, line.to_string());
    }
}

fn archived_for_claude(project: &Project) -> Vec<String> {
    let done = project.run("curate .claude/skills --json").exits(0);
    paths(&done.json()["actions"])
}

#[test]
fn without_records_old_skills_are_only_listed() {
    let project = claude_project();
    let done = project.run("curate .claude/skills --apply --json").exits(0);
    assert_eq!(paths(&done.json()["needs_a_person"]), ["a", "b"]);
    assert!(!project.has(".claude/skills/_archived"));
}

#[test]
fn a_counter_speaks_only_for_its_own_skill_and_agent() {
    let project = claude_project();
    let hermes = json!({"b": {"last_used_at": days_ago(200)}});
    project.write("../home/.hermes/skills/.usage.json", hermes.to_string());
    let claude = json!({"skillUsage": {"a": {"lastUsedAt": days_ago(200).as_millisecond()}}});
    project.write("../home/.claude.json", claude.to_string());
    assert_eq!(archived_for_claude(&project), ["a"]);

    let counters = std::fs::File::open(project.home.join(".claude.json")).unwrap();
    counters.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert!(archived_for_claude(&project).is_empty());
}

#[test]
fn sessions_show_disuse_only_if_they_span_the_time_in_that_project() {
    let project = claude_project();
    write_sessions(&project, "/other", (0..190).step_by(7));
    assert!(archived_for_claude(&project).is_empty());
    write_sessions(&project, "src", 0..30);
    assert!(archived_for_claude(&project).is_empty());
    write_sessions(&project, "src", (0..190).step_by(7));
    assert_eq!(archived_for_claude(&project), ["a", "b"]);
    project.write("../home/.local/share/opencode/opencode.db", "");
    assert!(archived_for_claude(&project).is_empty());
}

#[test]
fn old_counters_that_came_with_a_clone_show_nothing() {
    let project = idle_library(&["idle"]);
    project.git("clone -q . ../clone");
    let done = project.run("curate ../clone/lib --json").exits(0);
    assert_eq!(paths(&done.json()["needs_a_person"]), ["idle"]);
}

#[test]
fn an_instruction_file_that_cannot_be_read_stops_all_archiving() {
    let project = idle_library(&["idle"]);
    let too_large = std::fs::File::create(project.dir.join("AGENTS.md")).unwrap();
    too_large.set_len(20 << 20).unwrap();
    assert_has(
        &plan(&project)["needs_a_person"].to_string(),
        "may name idle",
    );
}

#[test]
fn damaged_records_stop_all_archiving() {
    let project = idle_library(&["idle"]);
    project.write("../home/.claude.json", "{\"skillUsage\": {\"idle\":");
    let plan = plan(&project);
    assert_eq!(plan["actions"], json!([]));
    assert_has(&plan["needs_a_person"].to_string(), "cannot be read");
}

#[test]
fn a_skill_that_an_instruction_or_a_job_names_is_only_listed() {
    let project = idle_library(&["idle", "wanted"]);
    assert_eq!(paths(&plan(&project)["actions"]), ["idle", "wanted"]);
    project.write("GEMINI.md", "See @docs/more.md.");
    for (file, text) in [
        ("CLAUDE.md", "Before a release, use wanted."),
        ("web/AGENTS.md", "Use `wanted`."),
        ("docs/more.md", "Use wanted."),
        (".claude/agents/helper.md", "skills: wanted"),
        (".cursor/rules/a.mdc", "Use wanted."),
        (".github/workflows/a.yml", "run: claude -p /wanted"),
        ("Makefile", "\tsh lib/wanted/go.sh"),
        ("../home/.codex/AGENTS.md", "Use $wanted."),
        ("../home/.hermes/cron/jobs.json", r#"{"skill": "wanted"}"#),
        ("../home/.openclaw/cron/jobs.json", r#"["Run wanted"]"#),
        ("../home/.codex/automations/a/automation.toml", "$wanted"),
    ] {
        project.write(file, text);
        let plan = plan(&project);
        assert_eq!(paths(&plan["actions"]), ["idle"], "{file}");
        let name = file.rsplit('/').next().unwrap();
        assert_has(&plan["needs_a_person"].to_string(), name);
        std::fs::remove_file(project.dir.join(file)).unwrap();
    }
}

#[test]
fn a_skill_in_the_crontab_is_only_listed() {
    let mut project = idle_library(&["idle", "wanted"]);
    project.write(
        "../bin/crontab",
        "#!/bin/sh\necho '@yearly claude -p /wanted'",
    );
    let bin = project.root.path().join("bin");
    std::fs::set_permissions(bin.join("crontab"), PermissionsExt::from_mode(0o755)).unwrap();
    project.variables = vec![("PATH", bin.display().to_string())];
    assert_eq!(paths(&plan(&project)["actions"]), ["idle"]);
}

#[test]
fn a_skill_that_a_link_from_outside_leads_to_is_only_listed() {
    let project = idle_library(&["idle", "wanted"]);
    for (link, target) in [
        ("tools/deep/notes.md", "lib/wanted/SKILL.md"),
        ("../home/.claude/skills/alias", "lib/wanted"),
        ("../home/.config/opencode/skills/alias", "lib/wanted"),
    ] {
        let link = project.dir.join(link);
        std::fs::create_dir_all(link.parent().unwrap()).unwrap();
        symlink(project.dir.join(target), &link).unwrap();
        assert_eq!(paths(&plan(&project)["actions"]), ["idle"], "{link:?}");
        std::fs::remove_file(link).unwrap();
    }
}

#[test]
fn a_commit_to_a_linked_file_and_an_eval_are_signs_of_life() {
    let server = toy(&[]);
    let mut project = Project::without_git(&server);
    add(&project, "idle", "", "[Old](../../docs/old.md)");
    add(&project, "linking", "", "[Rules](../../docs/rules.md)");
    add(&project, "sharing", "", "");
    project.add_skill("lib/tested", SKILL);
    project.write("docs/old.md", "Old");
    project.write("docs/rules.md", "Old");
    symlink("../../docs/rules.md", project.dir.join("lib/sharing/a.md")).unwrap();
    record_disuse(&project, &["idle", "linking", "sharing", "tested"]);
    commit_days_ago(&mut project, 200);
    assert_eq!(plan(&project)["archived"], 4);
    project.write("docs/rules.md", "New");
    commit_days_ago(&mut project, 0);
    project.run("eval lib/tested").exits(0);
    assert_eq!(paths(&plan(&project)["actions"]), ["idle"]);
}

#[test]
fn protected_skills_are_counted_with_their_reasons() {
    let mut project = Project::empty();
    add(&project, "../source", "", "");
    commit_days_ago(&mut project, 200);
    project.git("-C source init -q");
    project.git("-C source add -A");
    project.git("-C source commit -q -m Add");
    project.git("submodule add -q ./source lib/vendored");
    for name in ["idle", "plugin/owned", ".system/own", "testdata/sample"] {
        add(&project, name, "", "");
    }
    project.write("lib/plugin/.claude-plugin/plugin.json", "{}");
    record_disuse(&project, &["idle", "vendored", "owned", "own", "sample"]);
    commit_days_ago(&mut project, 200);
    let report = project.run("curate lib").exits(0).out;
    assert_has(&report, "1 to archive, 0 pinned, 4 protected");
    assert_has(&report, "part of a git submodule (1): vendored");
    assert_has(&report, "part of a plugin (1): plugin/owned");
}

#[test]
fn a_skill_file_at_the_top_does_not_own_the_library() {
    let project = idle_library(&["idle"]);
    project.write("lib/SKILL.md", SKILL);
    project.write("lib/README.md", "- `idle`");
    assert_eq!(paths(&plan(&project)["actions"]), ["idle"]);
}

#[test]
fn neither_a_prefix_alone_nor_a_linked_skill_file_makes_a_cluster() {
    let mut project = Project::empty();
    for (name, description) in [
        ("acme-draw", "Paints pictures"),
        ("acme-hear", "Transcribes speech"),
        ("acme-pay", "Settles invoices"),
        ("bug-file", "Files fresh customer tickets in the tracker"),
        ("bug-close", "Closes finished, stale tickets in the tracker"),
        ("bug-rank", "Ranks urgent, costly tickets in the tracker"),
    ] {
        let text = format!("---\ndescription: {description}\n---\n{description}");
        project.write(&format!("lib/{name}/SKILL.md"), text);
    }
    std::fs::create_dir(project.dir.join("lib/alias")).unwrap();
    symlink(
        "../acme-pay/SKILL.md",
        project.dir.join("lib/alias/SKILL.md"),
    )
    .unwrap();
    commit_days_ago(&mut project, 0);
    let plan = plan(&project);
    assert_eq!(paths(&plan["needs_a_person"]), ["bug-close"]);
    assert!(!plan["by_content"].to_string().contains("alias"));
}

#[test]
fn restore_all_brings_back_what_it_can_and_a_restore_sticks() {
    let long_name = "é".repeat(125);
    let project = idle_library(&["first", "taken", &long_name]);
    project.run("curate lib --save plan.json --apply").exits(0);
    add(&project, "taken", "", "New");
    let result = project.run("restore lib --all --json").exits(2).json();
    assert_eq!(result["restored"], json!([long_name, "first"]));
    assert_has(&result["left"].to_string(), "never overwrites");
    std::fs::remove_dir_all(project.dir.join("lib/taken")).unwrap();
    project.run("restore lib --all").exits(0);
    assert_eq!(project.git("status --porcelain --untracked-files=no"), "");

    project.run("curate lib --apply --archive-days 0").exits(0);
    project.run("curate . --apply --archive-days 0").exits(0);
    project.run("curate lib --plan plan.json --apply").exits(2);
    assert_eq!(project.git("status --porcelain --untracked-files=no"), "");
}

#[test]
fn restore_all_undoes_a_merge_for_good() {
    let (_server, project) = twins("GOOD [a](one.md) [b](two.md)");
    project.run("curate lib --apply").exits(0);
    let result = project.run("restore lib --all --json").exits(0).json();
    assert_eq!(result["undone"], json!(["both"]));
    project.run("restore lib --all").exits(0);
    project.run("curate lib --apply").exits(0);
    assert!(project.has("lib/one") && project.has("lib/two") && !project.has("lib/both"));
}

/// The files that git would commit, and that hold the word SECRET.
fn exposed_secrets(project: &Project) -> Vec<String> {
    let untracked = project.git("ls-files -z --others --exclude-standard");
    let files = untracked.split_terminator('\0').map(String::from);
    files
        .filter(|file| project.read(file).contains("SECRET"))
        .collect()
}

#[test]
fn ignored_files_stay_ignored_in_the_archive() {
    let project = idle_library(&["a b[1]", "whole"]);
    project.git("rm -q -r --cached lib/whole");
    project.write(".gitignore", "lib/*/.env\nlib/*/keys/\n/lib/whole\n");
    project.commit();
    for file in ["a b[1]/.env", "a b[1]/keys/x", "whole/SKILL.md"] {
        project.write(&format!("lib/{file}"), "SECRET");
    }
    let done = project.run("curate lib --apply --archive-days 0 --json");
    assert_eq!(done.exits(0).json()["archived"], 2);
    assert_eq!(exposed_secrets(&project), [""; 0]);
    let status = project.git("status --porcelain --untracked-files=all");
    assert_has(&status, "-a b[1]/SKILL.md.archived");
}

#[test]
fn ignored_files_stay_ignored_in_a_merged_skill() {
    let (_server, project) = twins("GOOD [a](one.md) [b](two.md)");
    project.write(".gitignore", "/lib/one/.env\n/lib/two/evals/key\n");
    project.write("lib/one/.env", "SECRET");
    project.write("lib/two/evals/key", "SECRET");
    project.run("curate lib --apply").exits(0);
    assert!(project.has("lib/both/.env") && project.has("lib/both/evals/from-two/key"));
    assert_eq!(exposed_secrets(&project), [""; 0]);
    project.run("restore lib both").exits(0);
    assert_eq!(exposed_secrets(&project), [""; 0]);
}

#[test]
fn a_plan_and_an_archive_of_format_1_still_open() {
    let mut project = Project::empty();
    project.write("lib/old/SKILL.md", "Body");
    let mode = PermissionsExt::from_mode(0o644);
    std::fs::set_permissions(project.dir.join("lib/old/SKILL.md"), mode).unwrap();
    commit_days_ago(&mut project, 200);
    let reason = "no commit or recorded use for 200 days";
    let plan = json!({
        "format": 1, "library": project.dir.join("lib"),
        "skills": [
            {"name": "old", "path": "old", "state": "unused", "idle_days": 200, "reason": reason}
        ],
        "by_prefix": {}, "by_content": [], "needs_a_person": [], "distinct": [],
        "actions": [{"skills": [["old", "702994d6f3d7fe33"]], "reason": reason, "into": null}],
    });
    project.write("plan.json", plan.to_string());
    let record = json!({
        "format": 1, "folder": "2026-01-02-older", "origin": "group/older",
        "time": "2026-01-02T03:04:05.678Z", "reason": reason,
        "skill_files": ["SKILL.md"], "has_note": true, "merge": null,
    });
    project.write("lib/_archived/2026-01-02-older.json", record.to_string());
    project.write("lib/_archived/2026-01-02-older/SKILL.md.archived", "Older");
    project.run("curate lib --plan plan.json --apply").exits(0);
    assert!(!project.has("lib/old"));
    project.run("restore lib --all").exits(0);
    assert_eq!(project.read("lib/old/SKILL.md"), "Body");
    assert_eq!(project.read("lib/group/older/SKILL.md"), "Older");
}

#[test]
fn codex_sessions_count_when_archived_and_compressed() {
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    let project = idle_library(&["first", "idle", "second"]);
    let frames = ["first", "second"].map(|name| {
        let call = json!({"type": "function_call", "arguments": format!("cat /x/{name}/SKILL.md")});
        let line = format!("{}\n", json!({"timestamp": days_ago(1), "payload": call}));
        compress_to_vec(line.as_bytes(), CompressionLevel::Fastest)
    });
    let file = "../home/.codex/archived_sessions/r.jsonl.zst";
    let archived = || paths(&project.run("curate lib --json").exits(0).json()["actions"]);
    project.write(file, frames.concat());
    assert_eq!(archived(), ["idle"]);
    // Any use may be hidden in what cannot be read.
    project.write(file, &frames[0][..20]);
    assert!(archived().is_empty());
}
