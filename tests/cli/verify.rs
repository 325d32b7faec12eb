use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

#[test]
fn noise_is_not_drift_but_a_real_fall_is() {
    let has_fallen = Arc::new(AtomicBool::new(false));
    let switch = has_fallen.clone();
    let server = Server::start(move |call| {
        let rate = if call.system.is_empty() {
            0.2
        } else if switch.load(Ordering::SeqCst) {
            0.5
        } else {
            0.85
        };
        say(["base", "extra"]
            .map(|check| {
                if luck((call.body["seed"].as_u64(), check)) < rate {
                    format!("{check}=ok")
                } else {
                    "no".into()
                }
            })
            .join(" "))
    });
    let project = Project::new(&server);
    let before = files_in(&project.dir);
    for seed in 0..8 {
        let result = project.skill(&format!("verify demo --seed {seed}"));
        assert_eq!(result["recommendation"], "keep", "seed {seed}");
    }
    has_fallen.store(true, Ordering::SeqCst);
    assert!(before == files_in(&project.dir));
    project.append("demo/evals/cases.csv", "One more case\n");
    let result = project.run("verify demo --seed 9 --json").exits(1).skill();
    assert_eq!(
        json!([result["drift"], result["recommendation"]]),
        json!([true, "update"])
    );
    let status = project.run("status --json").json();
    assert_has(status["alerts"][0].as_str().unwrap(), "demo: drift");
    assert_eq!(status["skills"][0]["trend"].as_array().unwrap().len(), 5);
}

#[test]
fn the_longest_unverified_go_first_and_useless_skills_are_named() {
    let server = toy(&[]);
    let project = Project::priced(&server);
    project.add_skill("harmful", &format!("{SKILL}BAD\n"));
    // With fewer, a gain of 5 points could hide in cases unlike these.
    project.write("demo/evals/cases.csv", cases(60));
    project.write("harmful/evals/cases.csv", cases(60));
    let night = || project.run("verify . --budget 0.15 --json").exits(0).json();
    let summary = |result: Value| {
        json!([
            result["skills"][0]["name"],
            result["skills"][0]["recommendation"],
            result["unverified"]
        ])
    };
    assert_eq!(
        [summary(night()), summary(night())],
        [
            json!(["demo", "deprecate", ["harmful"]]),
            json!(["harmful", "retire", ["demo"]])
        ]
    );
}

#[test]
fn a_skill_that_cannot_be_verified_does_not_hold_up_the_others() {
    let server = toy(&[]);
    let project = Project::priced(&server);
    project.add_skill("broken", SKILL);
    project.add_skill("costly", SKILL);
    project.write("broken/evals/suite.toml", "[[");
    project.write("costly/evals/cases.csv", cases(90));
    project.run("verify . --budget 0.06").exits(3);
    assert_eq!(
        project.run("verify . --budget 0.06 --json").skill()["name"],
        "demo"
    );
}

#[test]
fn real_outputs_are_graded_from_a_folder_or_a_file() {
    let server = toy(&[]);
    let project = Project::new(&server);
    project.write("outputs/a.txt", "base=ok");
    project.write(
        "outputs.jsonl",
        "{\"input\": \"Hi\", \"output\": \"base=ok extra=ok\"}\n{\"output\": \"extra=ok\"}\n",
    );
    assert_eq!(
        ["outputs", "outputs.jsonl"].map(|path| project
            .skill(&format!("verify demo --outputs {path}"))["real_outputs"]["value"]
            .clone()),
        [50.0, 75.0]
    );
}

#[test]
fn status_shows_spend_and_what_waits_for_a_merge() {
    let server = toy(&["GOOD"]);
    let project = Project::priced(&server);
    project.skill("run demo");
    let status = project.run("status --json").json();
    assert_eq!(
        json!([
            status["skills"][0]["unmerged_branch"],
            status["spend"][0]["ceiling_usd"]
        ]),
        json!(["autoresearch/demo", 5.0])
    );
    let all_calls_usd = server.count() as f64 * CALL_USD;
    assert_near(&status["spend"][2]["usd"], all_calls_usd);
    assert_near(&status["skills"][0]["usd_per_output"], CALL_USD);
    project.skill("merge demo");
    // Indexing would also give null for a skill or a field that is gone.
    let merged = project.skill("status");
    assert_eq!(merged.get("unmerged_branch"), Some(&Value::Null));
}

#[track_caller]
fn assert_near(value: &Value, wanted: f64) {
    let distance = (value.as_f64().unwrap() - wanted).abs();
    assert!(distance < 1e-9, "{value} is not {wanted}");
}
