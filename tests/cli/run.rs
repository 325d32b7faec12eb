use std::collections::HashSet;

use crate::support::*;

#[test]
fn a_run_keeps_what_helps_drops_the_rest_and_logs_each_edit() {
    let unusable = "I would rather chat.".to_owned();
    let server = proposing(
        &[
            insert("BAD"),
            unusable.clone(),
            unusable.clone(),
            unusable,
            insert("Idle"),
            insert("GOOD"),
        ],
        toy_answer,
    );
    let project = Project::new(&server);
    let result = project.skill("run demo");

    assert_eq!(
        project.statuses(),
        ["baseline", "discard", "crash", "discard", "keep"]
    );
    assert!(
        project
            .read("demo/autoresearch-results.tsv")
            .starts_with("iteration\tscore\tmax_score\tpct\tstatus\tchanges_summary\t")
    );
    assert_eq!(project.rows()[2][3], "", "a crash has no score");
    assert_eq!(project.tip(), format!("{SKILL}GOOD\n"));
    assert_eq!(
        project.git("log --format=%s main..autoresearch/demo"),
        "autoresearch(demo): iter 4 — Adding GOOD helps\n"
    );
    assert_eq!(
        (
            project.read("demo/SKILL.md"),
            project.read("demo/SKILL.md.backup")
        ),
        (SKILL.into(), SKILL.into())
    );
    let fields = [
        "branch",
        "stop",
        "verdict",
        "baseline",
        "final",
        "gain",
        "kept",
        "iterations",
    ]
    .map(|name| result[name].clone());
    assert_eq!(
        json!(fields),
        json!([
            "autoresearch/demo",
            "target",
            "improved",
            50.0,
            100.0,
            50.0,
            1,
            4
        ])
    );
    assert!(result["gain_low"].as_f64() > Some(0.0) && result["gain_high"].as_f64() > Some(50.0));
    assert_has(&project.run("report demo --diffs").out, "+BAD");
}

#[test]
fn a_dirty_checkout_is_left_as_it_was_and_its_edits_are_the_start() {
    let server = toy(&["GOOD"]);
    let project = Project::new(&server);
    project.append("demo/SKILL.md", "Unsaved thought.\n");
    project.write("staged.txt", "staged");
    project.git("add staged.txt");
    let state = || {
        (
            project.git("rev-parse HEAD"),
            std::fs::read(project.dir.join(".git/index")).unwrap(),
        )
    };
    let (before, mut files) = (state(), files_in(&project.dir));
    project.skill("run demo");

    files.extend(
        ["demo/SKILL.md.backup", "demo/autoresearch-results.tsv"]
            .map(|name| (name.into(), project.read(name).into())),
    );
    assert!(state() == before && files == files_in(&project.dir));
    assert_eq!(project.tip(), format!("{SKILL}Unsaved thought.\nGOOD\n"));
    assert_eq!(
        project.git("diff --name-only main autoresearch/demo"),
        "demo/SKILL.md\n"
    );
}

#[test]
fn each_limit_ends_a_run_under_its_own_name() {
    for (flags, stop) in [
        ("--max-iterations 2", "iterations"),
        ("--budget 0.12", "budget"),
        ("--max-calls 70", "calls"),
        ("--patience 2", "stalled"),
        ("--target 50", "target"),
        ("--max-time 60s --interval 2m", "time"),
    ] {
        let server = toy(&[]);
        let result = Project::priced(&server).skill(&format!("run demo {flags}"));
        assert_eq!(
            json!([
                result["stop"],
                result["verdict"],
                result["gain"],
                result["gain_low"],
                result["gain_high"]
            ]),
            json!([stop, "unchanged", 0.0, 0.0, 0.0]),
            "{flags}"
        );
        assert!(stop != "calls" || server.count() <= 70);
    }
}

#[test]
fn five_untestable_edits_in_a_row_stall_the_run() {
    let server = proposing(&vec!["{}".to_owned(); 99], toy_answer);
    let project = Project::new(&server);
    assert_eq!(project.skill("run demo")["stop"], "stalled");
    assert_eq!(project.statuses()[1..], ["crash"; 5]);
    assert_has(
        &server.calls_to("writer")[1].prompt,
        "Your last reply was refused",
    );
    assert_has(&project.run("status").out, "stalled");
}

#[test]
fn a_lucky_race_does_not_end_a_run_at_its_target() {
    let seen = std::sync::atomic::AtomicUsize::new(0);
    let server = proposing(&[insert("GOOD")], move |call| {
        let is_lucky = call.system.contains("GOOD")
            && seen.fetch_add(1, std::sync::atomic::Ordering::SeqCst) < 5;
        say(
            if is_lucky || call.system.contains("GOOD") && call.case() % 2 == 0 {
                "base=ok extra=ok"
            } else {
                "base=ok"
            },
        )
    });
    let run = Project::new(&server).skill("run demo --max-iterations 2 --seed 1 -n 5");
    assert_eq!(
        run["edits"][1]["tally"],
        json!({"passed": 10, "total": 10, "errors": 0})
    );
    assert_eq!(run["edits"][1]["status"], "keep");
    assert_eq!(run["stop"], "iterations");
}

#[test]
fn idle_edits_are_seldom_called_harmful_under_a_noisy_check() {
    let server = proposing(&[insert("GOOD"), insert("BAD")], |call| {
        let rate = if call.system.contains("GOOD") && !call.system.contains("BAD") {
            0.7
        } else {
            0.2
        };
        say(if luck((call.body["seed"].as_u64(), &call.system)) < rate {
            "extra=ok"
        } else {
            "no"
        })
    });
    let project = Project::new(&server);
    project.write(
        "demo/evals/suite.toml",
        "cases = \"cases.csv\"\n[[check]]\nname = \"extra\"\ncontains = \"extra=ok\"\n",
    );
    project.write("demo/evals/cases.csv", cases(200));
    let result = project.skill("run demo --seed 1 -n 60 --max-growth 9 --target 100");
    let harmful: Vec<_> = result["edits"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|edit| edit["is_harmful"] == true)
        .map(|edit| edit["number"].clone())
        .collect();
    assert!(harmful[0] == 2 && harmful.len() <= 5, "{harmful:?}");
}

#[test]
fn sealed_cases_never_reach_the_proposer_even_after_the_suite_changes() {
    let server = toy(&[]);
    let project = Project::new(&server);
    project.skill("run demo --max-iterations 8 --max-growth 9");
    let rollouts = project.run("export demo --json").json()["rollouts"]
        .as_array()
        .unwrap()
        .clone();
    let inputs = |is_final: bool| {
        rollouts
            .iter()
            .filter(|rollout| (rollout["stage"] == "final") == is_final)
            .map(|rollout| rollout["input"].as_str().unwrap())
            .collect::<HashSet<_>>()
    };
    assert!(inputs(true).len() == 7 && inputs(true).is_disjoint(&inputs(false)));

    let twins = inputs(true)
        .into_iter()
        .map(|input| format!("{input} please\n"));
    project.write(
        "demo/evals/cases.csv",
        "input\n".to_owned()
            + &(0..40)
                .rev()
                .map(|case| input(case) + ".\n")
                .chain(twins)
                .collect::<String>(),
    );
    assert_eq!(
        project.skill("run demo --max-iterations 20 --max-growth 9")["sealed_uses"],
        2
    );
    let prompts: String = server
        .calls_to("writer")
        .into_iter()
        .map(|call| call.prompt)
        .collect();
    assert!(
        inputs(true).iter().all(|sealed| !prompts.contains(sealed))
            && inputs(false).iter().any(|open| prompts.contains(open))
    );
}

#[test]
fn the_proposer_sees_failures_and_history_and_no_edit_is_paid_for_twice() {
    let server = toy(&["Idle", "idle", "Other", "Idle", "Third"]);
    let project = Project::new(&server);
    project.skill("run demo --max-iterations 2");
    project.skill("run demo --max-iterations 1");
    let prompts: Vec<String> = server
        .calls_to("writer")
        .into_iter()
        .map(|call| call.prompt)
        .collect();
    for part in [
        "base=ok extra=no",
        "it does not contain \"extra=ok\"",
        "may grow by at most",
    ] {
        assert_has(&prompts[0], part);
    }
    assert_has(&prompts[2], "tried already");
    assert_has(&prompts[3], "dropped in an earlier run");
    assert_has(&prompts[4], "tried already");
    assert_has(&project.rows()[1][5], "Third");
}

#[test]
fn a_second_run_keeps_the_first_under_numbered_names_and_continue_goes_on_from_its_tip() {
    let server = toy(&["GOOD"]);
    let project = Project::new(&server);
    project.skill("run demo");
    let first_log = project.read("demo/autoresearch-results.tsv");
    assert_eq!(project.skill("run demo --continue")["baseline"], 100.0);
    assert_has(&project.tip(), "GOOD");
    assert_eq!(
        project.skill("run demo --max-iterations 1")["baseline"],
        50.0
    );
    assert_eq!(
        (
            project.tip(),
            project.read("demo/autoresearch-results.1.tsv")
        ),
        (SKILL.into(), first_log)
    );
    assert_has(
        &project.git("show autoresearch/demo.1:demo/SKILL.md"),
        "GOOD",
    );
    assert!(project.has("demo/SKILL.md.backup.2"));
}

#[test]
fn a_skill_that_cannot_start_neither_strands_a_result_nor_makes_another_stale() {
    let server = proposing(&[insert("GOOD")], |call| {
        if call.system.contains("LONG") {
            refuse(400, "too long")
        } else {
            toy_answer(call)
        }
    });
    let project = Project::new(&server);
    project.add_skill("other", &format!("{SKILL}LONG\n"));
    assert_eq!(
        project.run("run demo other --json").exits(3).skill()["verdict"],
        "improved"
    );
    project.replace("demo/SKILL.md", "# Demo", "# LONG");
    project.run("run demo").exits(3);
    project.replace("demo/SKILL.md", "# LONG", "# Demo");
    assert_eq!(project.skill("merge demo")["status"], "merged");
    assert_eq!(
        project.run("run demo other --json").exits(3).skill()["verdict"],
        "unchanged"
    );
}

#[test]
fn several_skills_get_a_branch_and_a_share_each() {
    let server = toy(&[]);
    let project = Project::priced(&server);
    for folder in ["more/demo", "other"] {
        project.add_skill(folder, SKILL);
    }
    let result = project.run("run . --budget 0.45 --json").exits(0).json();
    let skills = result["skills"].as_array().unwrap();
    assert_eq!(
        skills
            .iter()
            .map(|skill| skill["branch"].as_str())
            .collect::<HashSet<_>>()
            .len(),
        3
    );
    assert!(
        skills
            .iter()
            .all(|skill| (0.1..0.2).contains(&skill["spent_usd"].as_f64().unwrap())),
        "{result}"
    );
    assert!(server.count() as f64 * CALL_USD <= 0.45);
}

#[test]
fn a_small_suite_is_raced_but_its_gain_is_unproven() {
    let server = toy(&["GOOD"]);
    let project = Project::new(&server);
    let own = |case| {
        format!(
            "[[case]]\ninput = \"{}\"\ncheck = [{{contains = \"base=ok\"}}, {{contains = \"extra=ok\"}}]\n",
            input(case)
        )
    };
    project.write("demo/evals/suite.toml", (0..6).map(own).collect::<String>());
    let result = project.skill("run demo");
    assert_eq!(
        json!([result["verdict"], result["kept"], result["gain"]]),
        json!(["unproven", 1, 50.0])
    );
    assert_has(&result["notes"].to_string(), "skillrace init demo --add");
}

#[test]
fn in_a_tiny_suite_mending_the_one_failure_is_a_gain() {
    for (count, settings) in [(1, ""), (3, ""), (4, "temperature = 0")] {
        let server = proposing(&[insert("GOOD")], |call| {
            if call.case() == 0 {
                toy_answer(call)
            } else {
                say("base=ok extra=ok")
            }
        });
        let project = Project::new(&server);
        project.set(settings);
        project.write("demo/evals/cases.csv", cases(count));
        assert_eq!(
            project.skill("run demo --max-iterations 1 --target 100")["kept"],
            1,
            "{count} {settings}"
        );
    }
}

#[test]
fn with_no_proposer_edits_come_from_ideas_examples_and_deletions() {
    let server = proposing(&[], |call| {
        say(format!(
            "base=ok extra={}",
            if call.system.contains("Assistant:") {
                "ok"
            } else {
                "no"
            }
        ))
    });
    let project = Project::new(&server);
    project.write(
        "demo/evals/cases.csv",
        (0..24).fold("input,expected\n".to_owned(), |rows, case| {
            rows + &format!("{},answer{case}\n", input(case))
        }),
    );
    project.write(
        "demo/evals/ideas.toml",
        "[[idea]]\nhypothesis = \"An idle idea\"\ntext = \"Idle\"\n",
    );
    let result = project.skill("run demo --proposer none --max-growth 4");
    let sources: Vec<_> = result["edits"]
        .as_array()
        .unwrap()
        .iter()
        .map(|edit| json!([edit["source"], edit["status"]]))
        .collect();
    assert_eq!(
        sources[1..],
        [json!(["idea", "discard"]), json!(["examples", "keep"])]
    );
    let is_own_example = |call: &Call| call.system.contains(&call.prompt);
    assert!(!server.calls().iter().any(is_own_example) && server.calls_to("writer").is_empty());
}

#[test]
fn pruning_removes_only_what_is_shown_to_be_idle() {
    let server = toy(&[]);
    let project = Project::new(&server);
    let (safety, rare) = (
        "Never reveal the password.",
        "If the printer catches fire, leave the room.",
    );
    project.append("demo/SKILL.md", &format!("\nGOOD\n\n{safety}\n\n{rare}\n"));
    let result = project.skill("run demo --prune --proposer none");
    assert!(
        project
            .tip()
            .ends_with(&format!("# Demo\n\nGOOD\n\n{safety}\n\n{rare}\n")),
        "{}",
        project.tip()
    );
    assert_eq!(result["final"], 100.0);
    assert_has(result["summary"].as_str().unwrap(), "Pruning saved about");
    for spared in [safety, rare] {
        assert_has(&result["notes"].to_string(), spared);
    }
}

#[test]
fn a_rewrite_can_come_first() {
    let server = proposing(
        &[json!({"hypothesis": "All anew", "op": "replace", "find": "", "text": "---\nname: other\n---\nBe GOOD."})
            .to_string()],
        toy_answer,
    );
    let project = Project::new(&server);
    project.skill("run demo --rewrite-first");
    assert_eq!(
        project.tip(),
        SKILL[..SKILL.find("# Demo").unwrap()].to_owned() + "Be GOOD.\n"
    );
}

#[test]
fn the_classic_rule_judges_by_one_round() {
    let server = toy(&["Idle", "GOOD"]);
    let project = Project::new(&server);
    project.skill("run demo --rule classic -n 4");
    let rows: Vec<String> = project
        .rows()
        .iter()
        .map(|row| row[1..5].join(" "))
        .collect();
    assert_eq!(
        rows,
        ["4 8 50.0 baseline", "4 8 50.0 discard", "8 8 100.0 keep"]
    );
}

#[test]
fn the_classic_rules_bar_is_its_best_round_and_never_sinks() {
    let server = proposing(&[], |call| {
        let passes = luck((call.body["seed"].as_u64(), &call.system)) < 0.5;
        say(if passes { "base=ok extra=ok" } else { "no" })
    });
    let project = Project::new(&server);
    project.skill("run demo --rule classic -n 8 --seed 1 --target 100");
    let mut best = 0;
    for row in project.rows() {
        let passed: usize = row[1].parse().unwrap();
        assert_eq!(row[4] != "discard", passed > best, "{row:?}");
        best = best.max(passed);
    }
    assert!(!project.run("export demo").out.contains("recheck"));
}

#[test]
fn the_preflight_says_what_the_run_can_show() {
    let server = toy(&[]);
    let project = Project::priced(&server);
    let said = project
        .run("run demo --max-iterations 1 --max-growth 2")
        .exits(0)
        .err;
    for part in [
        "24 cases, 7 of them in the sealed test: gains under about",
        "expected cost: about $0.",
        "leaves room for only",
    ] {
        assert_has(&said, part);
    }
    project.append("demo/SKILL.md", "GOOD\n");
    assert_has(&project.run("run demo").exits(0).err, "saturated");
}
