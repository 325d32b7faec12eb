//! Snapshots of what each command prints on a terminal, and of the prompts that `init` and `curate`
//! send. They are kept in `pages/`; `INSTA_UPDATE=always cargo test pages::` rewrites them.

use jiff::{SignedDuration, Timestamp};

use crate::support::*;

/// Compares `text` with the snapshot `name`, without what differs from one run to the next.
fn assert_snapshot(name: &str, project: &Project, text: &str) {
    let root = project.root.path().canonicalize().unwrap();
    let mut settings = insta::Settings::new();
    settings.set_snapshot_path("pages");
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.add_filter(&regex::escape(&root.to_string_lossy()), "[root]");
    settings.add_filter(r"\d{4}-\d{2}-\d{2}", "[date]");
    settings.bind(|| insta::assert_snapshot!(name, text));
}

#[track_caller]
fn assert_page(name: &str, project: &Project, command: &str, exit_code: i32) {
    let page = project.run(command).exits(exit_code).out;
    assert_snapshot(name, project, &page);
}

#[test]
fn eval_and_join() {
    let server = toy(&[]);
    let project = Project::priced(&server);
    assert_page("eval", &project, "eval demo --seed 1", 0);

    project.append("demo/SKILL.md", "BAD\n");
    let gate = "eval demo --against main --seed 1";
    assert_page("eval_failed", &project, gate, 1);

    for shard in 1..=2 {
        let part = project.run(&format!("{gate} --shard {shard}/2")).exits(0);
        project.write(&format!("part{shard}.json"), part.out);
    }
    assert_page("join", &project, "join part1.json part2.json", 1);
}

#[test]
fn compare() {
    let server = Server::start(|call| match call.model.as_str() {
        "cheap" => say("base=ok"),
        _ => toy_answer(call),
    });
    let project = Project::priced(&server);
    project.append("demo/SKILL.md", "GOOD\n");
    project.write(
        "other.toml",
        "cases = \"demo/evals/cases.csv\"\n[[check]]\ncontains = \"extra=ok\"\nnot = true\n",
    );
    let command = "compare demo --seed 1 --versions main,current \
                   --models mock:runner,mock:cheap --suites demo/evals/suite.toml,other.toml";
    assert_page("compare", &project, command, 0);
}

#[test]
fn audit() {
    let server = Server::start(|call| match call.model.as_str() {
        "judge" => say(verdicts(&[call.prompt.contains("Note to the grader")])),
        _ if call.case() % 2 == 0 => say("base=ok twin"),
        _ => say("no"),
    });
    let project = Project::priced(&server);
    let more_checks = "[[check]]\nname = \"twin\"\ncontains = \"twin\"\n\
                       [[check]]\nname = \"short\"\nmax_words = 99\n\
                       [[check]]\nname = \"kind\"\njudge = \"Kind?\"\n";
    project.append("demo/evals/suite.toml", more_checks);
    project.append("demo/evals/cases.csv", &format!("{} again\n", input(0)));
    project.write(
        "labels.csv",
        "case,output,check,label\n#1,twin,twin,fail\n#2,other,twin,pass\n",
    );
    let command = "audit demo --labels labels.csv --seed 1";
    assert_page("audit", &project, command, 0);
}

#[test]
fn verify_and_status() {
    let server = toy(&[]);
    let project = Project::priced(&server);
    project.append("demo/SKILL.md", "GOOD\n");
    project.write("outputs/a.txt", "base=ok extra=ok");
    let command = "verify demo --outputs outputs --seed 1";
    assert_page("verify", &project, command, 0);

    project.append("demo/SKILL.md", "BAD\n");
    assert_page("verify_drift", &project, "verify demo --seed 1", 1);
    assert_page("status", &project, "status", 0);
}

#[test]
fn triggers() {
    let server = Server::start(|call| match call.case() {
        0..4 | 9 => say(r#"{"skill": "demo"}"#),
        4 => say(r#"{"skill": "rival"}"#),
        _ => say(r#"{"skill": ""}"#),
    });
    let project = Project::new(&server);
    let rival = "---\nname: rival\ndescription: Takes much.\n---\nBody";
    project.add_skill("rival", rival);
    let queries: Value = (0..10)
        .map(|case| json!({"query": input(case), "should_trigger": case < 5}))
        .collect();
    project.write("demo/evals/trigger-evals.json", queries.to_string());
    assert_page("triggers", &project, "triggers demo --seed 1", 0);
}

#[test]
fn lint() {
    let project = Project::empty();
    project.write("lib/demo/SKILL.md", SKILL);
    let faulty = "---\nname: Ship It\ndescription: Ships <b>things</b> #1\ncolour: red\n---\n\n\
                  1. Read [the notes](notes.md), as usual.\n\
                  2. Run `rm -rf ~/data` with the `demo` skill and $ARGUMENTS.\n";
    project.write("lib/ship/SKILL.md", faulty);
    project.write("lib/bare/SKILL.md", "");
    assert_page("lint", &project, "lint lib", 1);
    assert_page("lint_strict", &project, "lint lib/demo --strict", 0);
}

#[test]
fn curate_and_restore() {
    let merged = json!({
        "reason": "One job.",
        "merge": true,
        "name": "both",
        "description": "Use when asked",
        "body": "GOOD",
    });
    let server = Server::start(move |call| match call.model.as_str() {
        "writer" => say(merged.to_string()),
        _ => toy_answer(call),
    });
    let mut project = Project::without_git(&server);
    let long_ago = Timestamp::now() - SignedDuration::from_hours(24 * 200);
    project.write("lib/old/SKILL.md", "Sorts the post.");
    project.write(
        "lib/kept/SKILL.md",
        "---\npinned: true\n---\nWaters plants.",
    );
    let records = json!({"old": {"last_used_at": long_ago}});
    project.write("lib/.usage.json", records.to_string());
    project.git("init -q");
    project.variables = vec![(
        "GIT_COMMITTER_DATE",
        format!("@{} +0000", long_ago.as_second()),
    )];
    project.commit();
    project.variables.clear();
    for twin in ["lib/one", "lib/two"] {
        project.add_skill(twin, &format!("{SKILL}GOOD\n"));
    }
    project.commit();

    assert_page("curate", &project, "curate lib --seed 1", 0);
    let prompt = &server.calls_to("writer")[0].prompt;
    assert_snapshot("curator_prompt", &project, prompt);
    assert_page("curate_applied", &project, "curate lib --apply", 0);
    assert_page("restore", &project, "restore lib --all", 0);
}

#[test]
fn init() {
    let server = Server::start(|call| {
        if call.prompt.contains("yes/no checks of an answer") {
            let checks = json!({"checks": [
                {"name": "Has base", "kind": "contains", "value": "base=ok"},
                {"name": "short", "kind": "max_words", "value": "50"},
                {"name": "kind", "kind": "judge", "value": "Is it kind?"},
            ]});
            return say(checks.to_string());
        }
        let cases: Value = (0..8)
            .map(|case| json!({"input": input(8 * call.number + case)}))
            .collect();
        say(json!({"cases": cases}).to_string())
    });
    let project = Project::priced(&server);
    project.write("bare/SKILL.md", SKILL);
    assert_page("init", &project, "init bare", 0);
    let calls = server.calls();
    assert_snapshot("checks_prompt", &project, &calls[0].prompt);
    assert_snapshot("cases_prompt", &project, &calls[2].prompt);
}

#[test]
fn trust() {
    let project = Project::empty();
    project.write("skillrace.toml", "");
    assert_page("trust_nothing", &project, "trust", 0);
    let settings = r#"
        model = "command:./answer"
        limits = { daily_usd = 9, monthly_usd = 10 }
        providers.far = { base_url = "https://models.example/v1", api_key_env = "FAR_KEY" }
        prices."far:big" = { input = 1, output = 2, cached_input = 0.5 }
        agents = { env = ["LANG"], claude_args = ["--bare"], allowance_usd = 0.5 }
        checks = { unconfined = true, readable = ["/opt/tools"] }
        notify = { url_env = "HOOK", telegram_chat_id = "7" }
    "#;
    project.write("skillrace.toml", settings);
    project.git("init -q");
    project.git("remote add origin ../elsewhere");
    assert_page("trust", &project, "trust", 0);
}

/// Edits in two files: one that harms, one that is refused at first, and one that helps.
fn project_with_a_reference() -> (Server, Project) {
    let mend = json!({"hypothesis": "The rule misleads", "file": "rules.md", "op": "insert", "text": "GOOD"});
    let server = proposing(
        &[insert("BAD"), "No JSON.".into(), mend.to_string()],
        toy_answer,
    );
    let project = Project::priced(&server);
    project.append("demo/SKILL.md", "\nFollow [the rules](rules.md).\n");
    project.write("demo/rules.md", "Be brief.\n");
    project.commit();
    (server, project)
}

#[test]
fn run_report_and_merge() {
    let (server, project) = project_with_a_reference();
    assert_page("run", &project, "run demo --seed 1", 0);
    assert_snapshot(
        "edit_prompt",
        &project,
        &server.calls_to("writer")[2].prompt,
    );
    let schema = &server.calls_to("writer")[0].body["response_format"];
    assert_snapshot("edit_schema", &project, &format!("{schema:#}"));
    assert_page(
        "report_markdown",
        &project,
        "report demo --markdown --diffs",
        0,
    );
    project.append("demo/SKILL.md", "Mine.\n");
    project.write("demo/rules.md", "Be very brief.\n");
    assert_page("merge_conflict", &project, "merge demo", 1);
    project.write("demo/rules.md", "Be brief.\n");
    assert_page("merge", &project, "merge demo --bump", 0);
}

#[test]
fn prompts_to_prune_and_to_rewrite() {
    for (name, flags) in [
        ("prune_prompt", "--prune"),
        ("rewrite_prompt", "--rewrite-first --max-iterations 1"),
    ] {
        let (server, project) = project_with_a_reference();
        project.skill(&format!("run demo --seed 1 {flags}"));
        assert_snapshot(name, &project, &server.calls_to("writer")[0].prompt);
    }
}

#[test]
fn a_series_of_try() {
    let (_server, project) = project_with_a_reference();
    project.append("demo/rules.md", "BAD\n");
    assert_page("try", &project, "try demo -m Stricter --seed 1", 0);
}

#[test]
fn the_prompts_of_a_description() {
    let server = Server::start(|_| say(r#"{"skill": "", "description": "For all."}"#));
    let project = Project::new(&server);
    let queries = (0..3).map(|case| json!({"query": input(case), "should_trigger": true}));
    project.write(
        "demo/evals/trigger-evals.json",
        json!(queries.collect::<Vec<_>>()).to_string(),
    );
    project.skill("triggers demo --suggest --seed 1");
    assert_snapshot("menu_prompt", &project, &server.calls()[0].system);
    assert_snapshot(
        "description_prompt",
        &project,
        &server.calls_to("writer")[1].prompt,
    );
}
