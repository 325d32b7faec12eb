//! The final test, and what `merge` makes of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

const FIRST_SEALED: usize = 16;

/// 16 cases to train on, then `sealed` for the final test.
fn with_sealed(server: &Server, sealed: usize) -> Project {
    let project = Project::new(server);
    let mut rows = "input,split\n".to_owned();
    for case in 0..FIRST_SEALED + sealed {
        let side = if case < FIRST_SEALED { "train" } else { "test" };
        rows += &format!("{},{side}\n", input(case));
    }
    project.write("demo/evals/cases.csv", rows);
    project.commit();
    project
}

/// GOOD helps on the training cases. On the sealed ones, `sealed` answers.
fn world(sealed: impl Fn(usize, bool) -> Response + Send + Sync + 'static) -> Server {
    proposing(&[insert("GOOD")], move |call| {
        match call.case().checked_sub(FIRST_SEALED) {
            Some(case) => sealed(case, call.system.contains("GOOD")),
            None => toy_answer(call),
        }
    })
}

fn answer(passes: bool) -> Response {
    say(if passes { "base=ok extra=ok" } else { "no" })
}

#[test]
fn a_measured_loss_is_merged_only_by_force() {
    let server = world(|case, is_new| answer(!is_new || case >= 2));
    let project = with_sealed(&server, 12);
    let result = project.skill("run demo");
    assert_eq!(result["verdict"], "unproven");
    assert_eq!(result["merge_command"], Value::Null);
    assert_eq!(project.skill("status")["unmerged_branch"], Value::Null);
    assert_has(&project.run("merge demo").exits(1).out, "16.7 points");
    assert_eq!(project.read("demo/SKILL.md"), SKILL);
    assert_eq!(project.skill("merge demo --force")["status"], "merged");
}

#[test]
fn continuing_from_an_untested_tip_tests_all_of_it() {
    let server = world(|_, is_new| answer(!is_new));
    let project = with_sealed(&server, 12);
    project.write("../edit.md", format!("{SKILL}GOOD\n"));
    project.run("try demo -m Good --from ../edit.md").exits(0);
    assert_has(&project.run("merge demo").exits(2).err, "--force");
    let result = project.skill("run demo --fresh --continue");
    assert_eq!(result["verdict"], "worse");
    assert_eq!(result["gain"], -100.0);
    project.run("merge demo").exits(1);
}

#[test]
fn a_continued_run_is_merged_with_the_gain_of_both() {
    let server = toy(&["GOOD"]);
    let project = Project::new(&server);
    project.skill("run demo");
    project.skill("run demo --continue");
    project.skill("merge demo --bump");
    assert_has(
        &project.read("demo/SKILL.md"),
        "1 edit from skillrace, +50.0 points",
    );
}

#[test]
fn a_later_run_does_not_hide_a_good_result() {
    let server = toy(&["GOOD"]);
    let project = Project::new(&server);
    project.skill("run demo");
    for _ in 0..6 {
        let result = project.skill("run demo --max-iterations 1");
        assert_has(&result["notes"].to_string(), "`merge` takes that one");
    }
    assert_eq!(
        project.skill("status")["unmerged_branch"],
        "autoresearch/demo.1"
    );
    assert_has(&project.run("merge demo").exits(0).out, "earlier run");
    assert_eq!(project.read("demo/SKILL.md"), format!("{SKILL}GOOD\n"));
    assert_eq!(project.skill("status")["unmerged_branch"], Value::Null);
    assert_eq!(project.skill("merge demo")["status"], "nothing");
}

#[test]
fn a_merge_that_did_not_land_here_is_made_again_and_a_reverted_one_is_not() {
    let server = toy(&["GOOD"]);
    let project = Project::new(&server);
    project.skill("run demo");
    project.git("checkout -q autoresearch/demo");
    assert_has(&project.run("merge demo").exits(1).out, "own branch");
    project.git("checkout -q -b elsewhere main");
    assert_eq!(project.skill("merge demo")["status"], "merged");
    project.git("checkout -q main");
    assert_eq!(project.skill("merge demo")["status"], "merged");
    assert_has(&project.read("demo/SKILL.md"), "GOOD");
    project.git("revert --no-edit HEAD");
    assert_eq!(project.skill("merge demo")["status"], "nothing");
}

#[test]
fn a_merge_that_was_cut_short_is_finished_with_one_bump() {
    let server = toy(&["GOOD"]);
    let project = Project::new(&server);
    project.skill("run demo");
    project.write(".git/index.lock", "");
    project.run("merge demo --bump").exits(2);
    std::fs::remove_file(project.dir.join(".git/index.lock")).unwrap();
    assert_eq!(project.skill("merge demo --bump")["status"], "merged");
    assert_eq!(project.read("demo/SKILL.md").matches("0.1.0").count(), 2);
    assert_eq!(project.git("status --porcelain -uno"), "");
}

#[test]
fn a_final_test_that_is_cut_short_has_no_verdict_and_resumes_whole() {
    let is_slow = Arc::new(AtomicBool::new(true));
    let switch = is_slow.clone();
    let server = world(move |case, is_new| {
        let response = answer((case < 6) != is_new);
        let stalls = is_new && case < 6 && switch.load(Ordering::SeqCst);
        response.after_ms(if stalls { 600_000 } else { 0 })
    });
    let project = with_sealed(&server, 12);
    project.write("../edit.md", format!("{SKILL}GOOD\n"));
    project.run("try demo -m Good --from ../edit.md").exits(0);
    for time in ["0s", "1s"] {
        let done = project
            .run(&format!("try demo --finish --max-time {time}"))
            .exits(3);
        assert_has(&done.err, "the same command resumes it");
    }
    is_slow.store(false, Ordering::SeqCst);
    let result = project.skill("try demo --finish");
    assert_eq!(result["test_cases"], 12);
    assert_eq!(result["gain"], 0.0);
}

#[test]
fn errors_of_the_last_version_count_against_it_and_shared_ones_do_not_block() {
    let server = world(|case, is_new| {
        if case < 2 || is_new && case < 5 {
            refuse(400, "maximum context length exceeded")
        } else {
            answer(true)
        }
    });
    let project = with_sealed(&server, 12);
    let result = project.skill("run demo");
    assert_eq!(result["test_cases"], 10);
    assert_eq!(result["gain"], -30.0);
    assert_has(&project.run("report demo").out, "count as its failures");
}

#[test]
fn errors_of_the_first_version_prove_no_gain() {
    let server = world(|case, is_new| {
        if !is_new && case < 16 {
            refuse(400, "maximum context length exceeded")
        } else {
            answer(true)
        }
    });
    assert_eq!(
        with_sealed(&server, 40).skill("run demo")["verdict"],
        "unproven"
    );
}

#[test]
fn copies_of_one_case_prove_nothing() {
    let server = toy(&["GOOD"]);
    let project = Project::new(&server);
    let rows: String = (0..20).map(|case| input(case % 4) + "\n").collect();
    project.write("demo/evals/cases.csv", format!("input\n{rows}"));
    let result = project.skill("run demo");
    assert_eq!(result["verdict"], "unproven");
    assert_has(
        &result["notes"].to_string(),
        "4 of the final test's cases nearly repeat",
    );
}

#[test]
fn a_lucky_baseline_does_not_end_a_run_at_its_target() {
    let server = proposing(&[], |call| answer(call.number < 17 || call.case() % 2 == 0));
    let project = Project::new(&server);
    project.set("concurrency = 1");
    let result = project.skill("run demo --max-iterations 1");
    assert_eq!(project.rows()[0][3], "100.0");
    assert_eq!(result["stop"], "iterations");
}

#[test]
fn at_temperature_0_no_case_is_run_twice_on_one_text_before_the_final_test() {
    let server = toy(&["Idle", "GOOD"]);
    let project = Project::new(&server);
    project.set("temperature = 0");
    assert_eq!(project.skill("run demo")["stop"], "target");
    let calls = server.calls_to("runner");
    let distinct: std::collections::HashSet<_> = calls
        .iter()
        .map(|call| (&call.system, &call.prompt))
        .collect();
    assert_eq!(distinct.len(), calls.len());
}

#[test]
fn pruning_spares_placeholders_and_a_line_that_one_case_needs() {
    let server = proposing(&[], |call| {
        answer(call.case() != 77 || call.system.contains("RARE"))
    });
    let project = Project::new(&server);
    let rows: String = (0..100).map(|case| input(case) + ",train\n").collect();
    project.write(
        "demo/evals/cases.csv",
        format!("input,split\n{rows}{},test\n", input(100)),
    );
    project.append("demo/SKILL.md", "\nRARE\n\nWork on $ARGUMENTS now.\n");
    let result = project.skill("run demo --prune --proposer none --seed 1");
    assert!(
        project
            .tip()
            .ends_with("# Demo\n\nRARE\n\nWork on $ARGUMENTS now.\n")
    );
    assert_has(&result["notes"].to_string(), "an agent fills in");
}

#[test]
fn a_deletion_that_made_the_gain_is_credited_with_it() {
    let edit =
        json!({"hypothesis": "It misleads", "targets": ["base"], "op": "delete", "find": "BAD"});
    let server = proposing(&[edit.to_string()], toy_answer);
    let project = Project::new(&server);
    project.append("demo/SKILL.md", "BAD\n");
    let result = project.skill("run demo --max-iterations 1");
    assert_has(
        result["lessons"][0].as_str().unwrap(),
        "Likely helped: It misleads",
    );
}

#[test]
fn the_proposer_is_shown_only_the_current_skills_failures() {
    let server = proposing(&[insert("GOOD"), insert("BAD")], |call| {
        let version = ["BAD", "N2", "GOOD", ""]
            .into_iter()
            .find(|word| call.system.contains(word));
        let passes =
            call.system.contains("GOOD") && !call.system.contains("BAD") && call.case() % 4 > 0;
        let extra = if passes { "ok" } else { "no" };
        say(format!("by:{} base=ok extra={extra}", version.unwrap()))
    });
    let project = Project::new(&server);
    project.skill("run demo --max-iterations 4 --target 100 --seed 1");
    assert_eq!(
        project.statuses()[1..],
        ["keep", "discard", "discard", "discard"]
    );
    for call in &server.calls_to("writer")[1..] {
        assert_has(&call.prompt, "by:GOOD");
        assert_eq!(
            call.prompt.matches("by:").count(),
            call.prompt.matches("by:GOOD").count()
        );
    }
}

#[test]
fn a_resumed_series_keeps_its_budget() {
    let server = toy(&[]);
    let project = Project::priced(&server);
    project.run("try demo --budget 0.08").exits(0);
    for number in 0..12 {
        project.write("../edit.md", format!("{SKILL}Idle {number}.\n"));
        let said = project.run("try demo -m Idle --from ../edit.md").err;
        assert_has(&said, "keeping the budget of $0.08");
    }
    project.run("try demo --finish").exits(0);
    assert!(server.count() as f64 * CALL_USD <= 0.08);
}

#[test]
fn the_budget_that_a_refusal_names_buys_about_five_edits() {
    let server = toy(&[]);
    let project = Project::priced(&server);
    let said = project.run("run demo --budget 0.02").exits(3).err;
    let named = said
        .split("pass --budget ")
        .nth(1)
        .unwrap()
        .split(' ')
        .next()
        .unwrap();
    let done = project
        .run(&format!("run demo --budget {named} --json"))
        .exits(0);
    let promised = done
        .err
        .split(" iterations")
        .next()
        .unwrap()
        .rsplit(' ')
        .next()
        .unwrap();
    assert!((5..=7).contains(&promised.parse().unwrap()), "{}", done.err);
    assert!(done.skill()["iterations"].as_u64().unwrap() >= 5);
}
