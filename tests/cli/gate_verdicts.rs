//! What the gate and `verify` conclude from results.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

const ONE_CHECK: &str = "cases = \"cases.csv\"\n[[check]]\nname = \"ok\"\ncontains = \"fine\"\n";

/// A skill with one check, and an uncommitted line that says NEW.
fn changed(server: &Server, count: usize) -> Project {
    let project = Project::new(server);
    project.write("demo/evals/suite.toml", ONE_CHECK);
    project.write("demo/evals/cases.csv", cases(count));
    project.commit();
    project.append("demo/SKILL.md", "NEW\n");
    project
}

fn answer(passes: bool) -> Response {
    say(if passes { "fine" } else { "wrong" })
}

#[test]
fn a_certain_loss_is_red_beyond_the_tolerance_and_shown_within_it() {
    let server = Server::start(|call| answer(!call.system.contains("NEW") || call.case() >= 3));
    let project = changed(&server, 20);
    let result = project
        .run("eval demo --against main --json")
        .exits(1)
        .skill();
    assert_eq!(result["against"]["gain"]["value"], -15.0);
    assert_eq!(result["against"]["after"], result["pct"]);
    assert_eq!(result["against"]["worse_cases"][2]["id"], "#3");

    let shown = project
        .run("eval demo --against main --tolerance 15")
        .exits(0)
        .out;
    for part in [
        "-15.0 (",
        "within the tolerance of 15",
        "#3: from 100% to 0%",
    ] {
        assert_has(&shown, part);
    }
    project.set("temperature = 0");
    project.run("eval demo --against main").exits(1);
}

#[test]
fn cases_that_got_better_offset_those_that_got_worse() {
    let server = Server::start(|call| {
        let failing = if call.system.contains("NEW") {
            0..3
        } else {
            3..6
        };
        answer(!failing.contains(&call.case()))
    });
    let shown = changed(&server, 20)
        .run("eval demo --against main")
        .exits(0)
        .out;
    assert_has(&shown, "3 cases scored lower");
}

#[test]
fn one_broken_skill_among_many_harmless_changes_is_the_only_red_one() {
    let server = Server::start(|call| {
        let rate = if call.system.contains("BAD") {
            0.3
        } else {
            0.8
        };
        answer(luck((call.body["seed"].as_u64(), &call.system)) < rate)
    });
    let project = Project::new(&server);
    for number in 0..30 {
        let folder = format!("skills/s{number}");
        project.add_skill(&folder, &format!("{SKILL}Number {number}.\n"));
        project.write(&format!("{folder}/evals/suite.toml"), ONE_CHECK);
        project.write(&format!("{folder}/evals/cases.csv"), cases(10));
    }
    project.commit();
    for number in 0..30 {
        let line = if number == 7 { "BAD\n" } else { "Harmless.\n" };
        project.append(&format!("skills/s{number}/SKILL.md"), line);
    }
    let result = project
        .run("eval skills --against main --seed 1 --json")
        .exits(1)
        .json();
    let skills = result["skills"].as_array().unwrap().iter();
    let red: Vec<_> = skills
        .filter(|skill| skill["failures"] != json!([]))
        .collect();
    assert_eq!(red.len(), 1);
    assert_eq!(red[0]["name"], "s7");
}

#[test]
fn errors_of_the_new_version_alone_count_against_it() {
    let server = Server::start(|call| {
        if call.system.contains("NEW") && call.case() < 10 {
            refuse(400, "maximum context length exceeded")
        } else {
            answer(true)
        }
    });
    let project = changed(&server, 100);
    let done = project
        .run("eval demo --against main --junit junit.xml")
        .exits(1);
    assert_has(&done.out, "from 100.0% to 90.0%");
    assert_has(&done.out, "count as its failures");
    assert_has(&project.read("junit.xml"), "errors=\"10\"");
    assert_has(
        &project.run("eval demo --min-score 95").exits(3).err,
        "left out",
    );
    project.run("eval demo --min-score 90").exits(0);
}

#[test]
fn errors_that_both_versions_have_count_against_neither() {
    let server = Server::start(|call| match call.case() {
        0 => refuse(400, "maximum context length exceeded"),
        _ => answer(true),
    });
    let result = changed(&server, 20).skill("eval demo --against main");
    assert_eq!(result["against"]["before"], 100.0);
    assert_eq!(result["against"]["after"], 100.0);
}

#[test]
fn a_judge_that_never_gives_a_verdict_is_no_pass_however_few_its_checks() {
    let server = Server::start(|_| answer(true));
    let project = changed(&server, 40);
    let case = "[[case]]\ninput = \"Hi\"\ncheck = [{judge = \"Is it kind?\"}]\n";
    project.append("demo/evals/suite.toml", case);
    let said = project.run("eval demo --against main").exits(3).err;
    assert_has(&said, "the judge gave an error");
}

#[test]
fn a_score_that_is_exactly_the_minimum_passes() {
    let server = Server::start(|call| answer(call.case() < 29));
    changed(&server, 50)
        .run("eval demo --min-score 58")
        .exits(0);
}

#[test]
fn small_suites_are_dealt_evenly_to_shards() {
    let server = toy(&[]);
    let project = Project::new(&server);
    for name in ["demo", "second", "third"] {
        project.add_skill(name, SKILL);
        project.write(&format!("{name}/evals/cases.csv"), cases(2));
    }
    for shard in 1..=6 {
        let done = project.run(&format!("eval . --shard {shard}/6")).exits(0);
        project.write(&format!("../{shard}.json"), done.out);
        assert_eq!(server.count(), shard);
    }
    let files = "../1.json ../2.json ../3.json ../4.json ../5.json ../6.json";
    assert_eq!(project.skill(&format!("join {files}"))["total"], 4);
}

#[test]
fn shard_results_of_format_1_can_be_joined() {
    let project = Project::empty();
    project.write("shard.json", include_str!("../format-1/shard.json"));
    let result = project.run("join shard.json --json").exits(1).skill();
    assert_eq!(result["against"]["gain"]["value"], -100.0);
}

#[test]
fn verify_asks_the_gates_question_and_keeps_the_past_of_checks_that_stay() {
    let has_fallen = Arc::new(AtomicBool::new(false));
    let switch = has_fallen.clone();
    let server =
        Server::start(move |call| answer(!switch.load(Ordering::SeqCst) || call.case() >= 3));
    let project = changed(&server, 20);
    project.run("verify demo").exits(0);
    has_fallen.store(true, Ordering::SeqCst);
    project.append("demo/evals/suite.toml", "[[check]]\nmax_words = 9\n");
    let result = project.run("verify demo --json").exits(1).skill();
    assert_eq!(result["worse_cases"], json!(["#1", "#2", "#3"]));
    project.run("verify demo").exits(1);
    project.run("verify demo --tolerance 20").exits(0);
}
