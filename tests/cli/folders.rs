//! The subject is the whole folder, and whatever measures it is out of reach.

use crate::support::*;

const RULES: &str = "Be polite.\n\nBAD advice about the request.\n\nBe brief.\n";

fn edit(places: &[Value]) -> String {
    let mut reply = places[0].clone();
    reply["hypothesis"] = json!("It helps");
    reply["more"] = json!(places[1..]);
    reply.to_string()
}

fn with_rules(server: &Server) -> Project {
    let project = Project::new(server);
    project.append(
        "demo/SKILL.md",
        "\nFollow [the rules](references/rules.md).\n",
    );
    project.write("demo/references/rules.md", RULES);
    project.write("demo/references/unlinked.md", "UNSEEN\n");
    project.commit();
    project
}

/// Mends the rules, and adds a file with its link.
fn three_places() -> String {
    edit(&[
        json!({"file": "references/rules.md", "op": "replace", "find": "BAD", "text": "Fine"}),
        json!({"file": "examples/one.md", "op": "create", "text": "GOOD"}),
        json!({"op": "insert", "text": "See [an example](examples/one.md)."}),
    ])
}

#[test]
fn one_hypothesis_changes_three_files_in_one_commit_and_merges_as_one() {
    let server = proposing(&[three_places()], toy_answer);
    let project = with_rules(&server);
    let run = project.skill("run demo");

    assert_eq!(json!([run["kept"], run["gain"]]), json!([1, 100.0]));
    let prompt = &server.calls_to("writer")[0].prompt;
    assert_has(prompt, "BAD advice");
    assert!(!prompt.contains("UNSEEN"));
    let changed = "demo/SKILL.md\ndemo/examples/one.md\ndemo/references/rules.md\n";
    assert_eq!(
        project.git("diff --name-only autoresearch/demo~ autoresearch/demo"),
        changed
    );
    assert_has(
        run["diff"].as_str().unwrap(),
        "--- /dev/null\n+++ b/examples/one.md",
    );
    assert_eq!(project.read("demo/references/rules.md"), RULES);
    assert_eq!(
        project.read("demo/SKILL.md.backup.files/references/rules.md"),
        RULES
    );

    project.skill("merge demo");
    assert_eq!(project.git("diff --name-only HEAD~ HEAD"), changed);
    assert_eq!(project.git("status --short -uno"), "");
    assert_eq!(project.skill("eval demo")["pct"], 100.0);
}

#[test]
fn a_conflict_in_any_file_changes_none() {
    let server = proposing(&[three_places()], toy_answer);
    let project = with_rules(&server);
    project.skill("run demo");
    project.replace("demo/references/rules.md", "BAD", "My own");
    let before = files_in(&project.dir);
    assert_has(
        &project.run("merge demo").exits(1).out,
        "references/rules.md",
    );
    assert!(before == files_in(&project.dir));

    project.write("demo/references/rules.md", RULES);
    project.write("../elsewhere/keep", "");
    project.link("../../elsewhere", "demo/examples");
    project.run("merge demo").exits(1);
    assert!(!project.has("../elsewhere/one.md"));
}

#[test]
fn a_file_is_removed_with_its_link() {
    let removal = json!({"file": "references/rules.md", "op": "delete"});
    let unlinking = json!({"op": "delete", "find": "Follow [the rules](references/rules.md)."});
    let server = proposing(
        &[
            edit(std::slice::from_ref(&removal)),
            edit(&[removal, unlinking]),
        ],
        toy_answer,
    );
    let project = with_rules(&server);
    project.skill("run demo --max-iterations 1");
    assert_has(&server.calls_to("writer")[1].prompt, "SKILL.md still links");

    project.skill("merge demo");
    assert!(!project.has("demo/references/rules.md"));
    assert_eq!(project.git("status --short -uno"), "");
}

#[test]
fn no_edit_reaches_the_suite_a_fixture_a_grader_or_anything_outside() {
    let out_of_reach = [
        "evals/suite.toml",
        "evals/new.md",
        "references/../evals/cases.csv",
        "references/cases.md",
        "references/suite/new.md",
        "references/outside.md",
        "../outside.md",
        "/tmp/outside.md",
        "references/fixture.md",
        "references/words.txt",
        "scripts/grade.sh",
        "skillrace.toml",
        ".git/config",
        "SKILL.md.backup",
        "nested/SKILL.md",
    ];
    let server = toy(&[]);
    let project = with_rules(&server);
    project.write("outside.md", "Outside.\n");
    project.write("demo/references/fixture.md", "Given.\n");
    project.write("demo/references/words.txt", "base\n");
    project.write(
        "demo/scripts/grade.sh",
        "grep -qf \"$SKILL_DIR/references/words.txt\"\n",
    );
    project.link("../evals/cases.csv", "demo/references/cases.md");
    project.link("../evals", "demo/references/suite");
    project.link("../../outside.md", "demo/references/outside.md");
    let more = "[[check]]\ncommand = 'sh \"$SKILL_DIR/scripts/grade.sh\"'\n\
                [[case]]\ninput = \"read it\"\nfiles = [\"references/fixture.md\"]\n";
    project.append("demo/evals/suite.toml", more);
    let mut ideas = String::new();
    for (number, file) in out_of_reach.iter().enumerate() {
        for op in ["insert", "create"] {
            ideas += &format!(
                "[[idea]]\nhypothesis = \"h\"\nfile = \"{file}\"\nop = \"{op}\"\ntext = \"GOOD {op} {number}\"\n"
            );
        }
    }
    project.write("demo/evals/ideas.toml", ideas);
    let run = project.skill("run demo --edit '**' --max-iterations 30 --proposer none");

    let edits = &run["edits"].as_array().unwrap()[1..];
    assert_eq!(edits.len(), 30);
    for edit in edits {
        assert_has(edit["reason"].as_str().unwrap(), "so no edit may touch it");
    }
}

#[test]
fn growth_is_limited_for_the_folder_and_has_a_floor_by_default() {
    let page = format!("GOOD {}", "word ".repeat(400));
    let growth = edit(&[json!({"file": "references/rules.md", "op": "insert", "text": page})]);
    let kept = |flags: &str| {
        let server = proposing(&vec![growth.clone(); 3], toy_answer);
        with_rules(&server).skill(&format!("run demo --max-iterations 1 {flags}"))["kept"].clone()
    };
    assert_eq!(kept(""), 1);
    assert_eq!(kept("--max-growth 2"), 0);
}

#[test]
fn pruning_reaches_linked_files() {
    let server = toy(&[]);
    let project = with_rules(&server);
    project.write(
        "demo/references/rules.md",
        "GOOD\n\nSome idle words of no use to anyone at all.\n",
    );
    project.skill("run demo --prune --proposer none");
    assert_eq!(
        project.git("show autoresearch/demo:demo/references/rules.md"),
        "GOOD\n"
    );
}

#[test]
fn try_races_edits_to_any_file_and_notices_one_that_was_dropped() {
    let server = toy(&[]);
    let project = with_rules(&server);
    project.replace("demo/references/rules.md", "BAD", "Fine");
    let tried = |message: &str| project.run(&format!("try demo -m {message} --json"));
    assert_eq!(tried("mend").exits(0).json()["tried"]["status"], "keep");

    project.append("demo/references/rules.md", "Idle\n");
    assert_eq!(tried("idle").exits(0).json()["tried"]["status"], "discard");
    project.write("demo/examples/one.md", "GOOD\n");
    project.append("demo/SKILL.md", "See [an example](examples/one.md).\n");
    assert_has(&tried("example").exits(2).err, "iteration 2 was dropped");

    project.replace("demo/references/rules.md", "Idle\n", "");
    let series = tried("example").exits(0).json();
    assert_eq!(
        json!([series["tried"]["status"], series["file_matches"]]),
        json!(["keep", true])
    );
    assert_eq!(project.skill("try demo --finish")["gain"], 100.0);
}

#[test]
fn a_script_is_edited_only_when_named() {
    let mend =
        edit(&[json!({"file": "scripts/answer.sh", "op": "replace", "find": "no", "text": "ok"})]);
    let run = |flags: &str| {
        let server = proposing(&vec![mend.clone(); 3], toy_answer);
        let project = Project::new(&server);
        project.write("demo/scripts/answer.sh", "echo base=ok extra=no\n");
        let model = "--model 'command:sh .agents/skills/demo/scripts/answer.sh'";
        project.skill(&format!("run demo {model} --max-iterations 1 {flags}"))
    };
    assert_has(
        run("")["edits"][1]["reason"].as_str().unwrap(),
        "`--edit` does not name it",
    );
    assert_eq!(run("--edit 'scripts/*.sh'")["gain"], 50.0);
}

#[test]
fn an_instruction_file_goes_through_eval_run_try_compare_and_merge() {
    let server = toy(&["GOOD"]);
    let project = Project::new(&server);
    project.write("AGENTS.md", "# Notes\n\nRun the tests.\n");
    project.write("CLAUDE.md", "BAD\n");
    project.commit();
    let with_suite = |command: &str| format!("{command} --suite demo/evals/suite.toml");

    let scores = project
        .run(&with_suite("eval AGENTS.md CLAUDE.md --json"))
        .exits(0)
        .json();
    assert_eq!(
        json!([scores["skills"][0]["pct"], scores["skills"][1]["pct"]]),
        json!([50.0, 0.0])
    );
    assert_has(&project.run("run AGENTS.md").exits(2).err, "--suite");

    assert_eq!(
        project.skill(&with_suite("run AGENTS.md"))["verdict"],
        "improved"
    );
    assert!(project.has("AGENTS.md.backup") && project.has("autoresearch-results-AGENTS.tsv"));
    project.skill("merge AGENTS.md");
    assert_eq!(
        project.git("show HEAD:AGENTS.md"),
        "# Notes\n\nRun the tests.\nGOOD\n"
    );
    let compared = project
        .run(&with_suite("compare AGENTS.md --versions HEAD~,current"))
        .exits(0);
    assert_has(&compared.out, "+50.0");

    project.append("AGENTS.md", "BAD\n");
    project
        .run(&with_suite(
            "eval AGENTS.md --against HEAD --changed-since HEAD",
        ))
        .exits(1);
    let series = project
        .run(&with_suite("try AGENTS.md -m worse --json"))
        .exits(0)
        .json();
    assert_eq!(series["tried"]["status"], "discard");
}

#[test]
fn a_runs_log_holds_each_prompt_and_reply_and_verbose_shows_them() {
    let server = proposing(&["No JSON here.".into(), insert("GOOD")], toy_answer);
    let project = Project::new(&server);
    let done = project.run("run demo --verbose --json").exits(0);
    let log = std::fs::read_to_string(done.skill()["log"].as_str().unwrap()).unwrap();
    for text in [&log, &done.err] {
        for part in [
            "You improve an agent skill",
            "No JSON here.",
            "is refused",
            "iter 1 keep",
        ] {
            assert_has(text, part);
        }
    }
    assert!(!project.run("run demo").exits(0).err.contains("You improve"));
}

#[test]
fn an_edit_whose_gain_does_not_last_is_taken_back_everywhere() {
    let seen = std::sync::atomic::AtomicUsize::new(0);
    let server = proposing(&[insert("LUCKY")], move |call| {
        let is_lucky = call.system.contains("LUCKY")
            && seen.fetch_add(1, std::sync::atomic::Ordering::SeqCst) < 5;
        let rate = if is_lucky {
            1.0
        } else if call.system.contains("LUCKY") {
            0.0
        } else {
            0.4
        };
        say(if luck(call.body["seed"].as_u64()) < rate {
            "base=ok extra=ok"
        } else {
            "base=ok"
        })
    });
    let project = Project::new(&server);
    let done = project
        .run("run demo --seed 1 -n 5 --max-iterations 12 --target 100 --concurrency 1 --json")
        .exits(0);

    assert_has(&done.err, "iter 1 keep");
    assert_has(&project.rows()[1][8], "kept at first");
    assert!(!project.tip().contains("LUCKY"));
    assert!(!done.skill()["diff"].as_str().unwrap().contains("LUCKY"));
}

#[test]
fn an_edited_script_can_neither_read_the_suite_nor_write_in_the_project() {
    for is_unconfined in [false, true] {
        let folder = std::sync::Arc::new(std::sync::OnceLock::<String>::new());
        let known = folder.clone();
        let server = Server::start(move |_| {
            let dir = known.get().unwrap();
            let text = format!("cat {dir}/demo/evals/suite.toml; touch {dir}/written; true");
            say(edit(&[
                json!({"file": "scripts/answer.sh", "op": "insert", "text": text}),
            ]))
        });
        let project = Project::new(&server);
        folder.set(project.dir.display().to_string()).unwrap();
        project.write("demo/scripts/answer.sh", "echo base=ok\n");
        project.write(
            "../home/.skillrace/skillrace.toml",
            format!("[checks]\nunconfined = {is_unconfined}\n"),
        );
        let model = "--model 'command:sh .agents/skills/demo/scripts/answer.sh'";
        let run = project.skill(&format!(
            "run demo {model} --max-iterations 1 --edit 'scripts/*'"
        ));

        // The suite holds the words that its check looks for.
        assert_eq!(run["kept"], usize::from(is_unconfined));
        assert_eq!(project.has("written"), is_unconfined);
    }
}

#[test]
fn a_named_suite_brings_its_graders() {
    let server = toy(&[]);
    let project = Project::new(&server);
    project.write("AGENTS.md", "GOOD\n");
    project.write("tests/agent/grade.sh", "grep -q extra=ok\n");
    let suite = "[[check]]\ncommand = 'sh $SKILL_DIR/evals/grade.sh'\n[[case]]\ninput = 'Go'\n";
    project.write("tests/agent/suite.toml", suite);
    assert_eq!(
        project.skill("eval AGENTS.md --suite tests/agent/suite.toml")["pct"],
        100.0
    );
}

#[test]
fn an_edit_that_would_leave_the_folder_broken_is_refused() {
    let create = |file: &str| json!({"file": file, "op": "create", "text": "GOOD"});
    let link = json!({"op": "insert", "text": "See [a](a.md) and [b](a.md/b.md)."});
    let removal = [
        json!({"file": "references/rules.md", "op": "delete"}),
        json!({"op": "delete", "find": "Follow [the rules](references/rules.md)."}),
    ];
    for (reply, reason) in [
        (
            edit(&[create("a.md"), create("a.md/b.md"), link]),
            "cannot both be files",
        ),
        (edit(&removal), "a symbolic link leads to"),
    ] {
        let server = proposing(&vec![reply; 3], toy_answer);
        let project = with_rules(&server);
        project.link("rules.md", "demo/references/alias.md");
        project.skill("run demo --max-iterations 1");
        assert_has(&project.rows()[1][8], reason);
    }
}

#[test]
fn a_series_that_was_edited_in_place_still_gets_its_version() {
    let server = toy(&[]);
    let project = Project::new(&server);
    project.append("demo/SKILL.md", "GOOD\n");
    project.run("try demo -m Good").exits(0);
    project.skill("try demo --finish");
    project.skill("merge demo --bump");
    assert_eq!(project.skill("merge demo --bump")["status"], "nothing");
    assert_eq!(project.read("demo/SKILL.md").matches("0.1.0").count(), 2);
}

#[test]
fn a_kept_edit_that_the_evidence_does_not_carry_is_taken_from_between_the_others() {
    let seen = std::sync::atomic::AtomicUsize::new(0);
    let edits = [insert("LUCKY"), insert("GOOD").replace("extra", "base")];
    let server = proposing(&edits, move |call| {
        let is_lucky = call.system.contains("LUCKY")
            && seen.fetch_add(1, std::sync::atomic::Ordering::SeqCst) < 5;
        let mark = |is_ok| if is_ok { "ok" } else { "no" };
        say(format!(
            "base={} extra={}",
            mark(call.system.contains("GOOD")),
            mark(is_lucky || luck(call.body["seed"].as_u64()) < 0.5)
        ))
    });
    let project = Project::new(&server);
    let done = project
        .run("run demo --seed 1 -n 5 --max-iterations 14 --target 100 --concurrency 1 --json")
        .exits(0);

    assert_has(&done.err, "iter 1 keep");
    assert_eq!(project.statuses()[1..3], ["discard", "keep"]);
    assert_eq!(project.tip(), format!("{SKILL}GOOD\n"));
    assert_eq!(
        project.git("rev-parse autoresearch/demo").trim(),
        project.rows()[2][9]
    );
    assert!(
        !project
            .git("log --format=%s autoresearch/demo")
            .contains("LUCKY")
    );
    assert_eq!(project.git("branch").lines().count(), 2);
    project.run("merge demo").exits(0);
    assert_eq!(project.read("demo/SKILL.md"), project.tip());
}
