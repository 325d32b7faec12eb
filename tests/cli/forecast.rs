//! What a run says beforehand, and how it keeps to the clock.

use crate::support::*;

/// Every output is distinct, and passes `extra` by chance.
fn noisy() -> Server {
    proposing(&[], |call| {
        let extra = if luck(call.number) < 0.5 { "ok" } else { "no" };
        say(format!("base=ok extra={extra}"))
    })
}

fn assert_within_a_quarter(foreseen: &Value, actual: &Value) {
    let ratio = foreseen.as_f64().unwrap() / actual.as_f64().unwrap();
    assert!((0.75..=1.25).contains(&ratio), "{foreseen} for {actual}");
}

#[test]
fn a_dry_run_needs_no_key_calls_nothing_and_changes_nothing() {
    let server = toy(&[]);
    let project = Project::without_git(&server);
    project.write(
        "skillrace.toml",
        "model = 'openai:gpt-6.1-terra'\n[providers.openai]\napi = 'responses'",
    );
    let before = files_in(project.root.path());
    let forecast = project.skill("run demo --dry-run")["forecast"].clone();
    assert!(
        (0.002..0.004).contains(&forecast["rollout_usd"].as_f64().unwrap()),
        "{forecast}"
    );
    assert_eq!(forecast["edits"], 30);
    assert_has(&forecast["assumptions"].to_string(), "which is a guess");
    assert_has(
        &project.run("run demo --dry-run").exits(0).out,
        "sealed cases",
    );
    assert_eq!(files_in(project.root.path()), before);
    assert!(!project.home.join(".skillrace").exists());
}

#[test]
fn after_an_eval_the_forecast_is_within_a_quarter_of_what_happens() {
    let server = noisy();
    let project = Project::priced(&server);
    project.write("demo/evals/cases.csv", cases(60));
    project.run("eval demo").exits(0);
    let before = files_in(project.root.path());
    let forecast = project.skill("run demo --budget 0.35 --dry-run")["forecast"].clone();
    assert_eq!(
        (files_in(project.root.path()), server.count()),
        (before, 60)
    );
    assert_has(
        &forecast["assumptions"].to_string(),
        "as measured on 60 outputs",
    );

    // How long a race lasts is luck, so the edits are held to the mean of a few runs.
    let mut edits = 0.0;
    for seed in 1..=4 {
        let run = project.skill(&format!(
            "run demo --budget 0.35 --concurrency 1 --seed {seed}"
        ));
        assert_within_a_quarter(&forecast["usd"], &run["spent_usd"]);
        assert_within_a_quarter(&forecast["rollouts"], &run["spend"]["model"]["calls"]);
        edits += run["iterations"].as_f64().unwrap() / 4.0;
    }
    assert_within_a_quarter(&forecast["edits"], &edits.into());
}

#[test]
fn the_budget_that_is_named_for_ten_points_proves_a_gain_of_about_that() {
    let server = proposing(&[insert("GOOD")], |call| {
        let is_mended = call.system.contains("GOOD") && call.case() % 3 == 0;
        say(if is_mended {
            "base=ok extra=ok"
        } else {
            "base=ok"
        })
    });
    let project = Project::priced(&server);
    project.run("eval demo").exits(0);
    assert!(project.skill("run demo --dry-run")["forecast"]["budget_to_prove_10"].is_null());

    project.write("demo/evals/cases.csv", cases(300));
    project.run("eval demo").exits(0);
    let forecast_at = |budget: &Value| {
        project.skill(&format!("run demo --budget {budget} --dry-run"))["forecast"].clone()
    };
    let small = forecast_at(&json!(0.15));
    assert!(small["provable_gain"].as_f64() > Some(10.0));
    let budget = &small["budget_to_prove_10"];
    assert!(forecast_at(budget)["provable_gain"].as_f64() <= Some(10.0));
    assert_eq!(
        project.skill(&format!(
            "run demo --budget {budget} --max-iterations 5 --seed 1"
        ))["verdict"],
        "improved"
    );
}

#[test]
fn a_run_that_cannot_fit_spends_nothing_where_that_is_known_and_one_call_where_it_is_not() {
    let server = toy(&[]);
    let project = Project::priced(&server);
    project.replace("skillrace.toml", "input = 0", "input = 1000");
    project.append("demo/SKILL.md", &"Be exact. ".repeat(200));
    assert_has(&project.run("run demo").exits(3).err, "pass --budget");
    assert_eq!(server.count(), 0);

    let report = json!({"skillrace": {"text": "base=ok", "cost_usd": 0.4}});
    project.write("agent.sh", format!("echo '{report}'"));
    let spent = || {
        project
            .run("run demo --fresh --model 'command:sh ./agent.sh' --json")
            .exits(3)
            .json()["spent_usd"]
            .clone()
    };
    assert_eq!(spent(), 0.4);
    project
        .run("eval demo --budget 20 --model 'command:sh ./agent.sh'")
        .exits(0);
    let done = project
        .run("run demo --fresh --budget 4 --model 'command:sh ./agent.sh' --json")
        .exits(3);
    assert_eq!(done.json()["spent_usd"], 0.0);
}

#[test]
fn reaching_the_target_early_leaves_the_money_unspent() {
    let server = toy(&["GOOD"]);
    let project = Project::priced(&server);
    project.write("demo/evals/cases.csv", cases(40));
    let run = project.skill("run demo");
    assert_eq!(run["stop"], "target");
    let exported = project.run("export demo").exits(0).out;
    assert_eq!(exported.matches("\"stage\":\"final\"").count(), 2 * 2 * 12);
}

#[test]
fn flex_that_is_too_slow_for_the_time_is_left() {
    let server = proposing(&[insert("GOOD")], |call| {
        toy_answer(call).after_ms(if call.body["service_tier"] == "flex" {
            1500
        } else {
            0
        })
    });
    let project = Project::new(&server);
    project.replace("skillrace.toml", "mock", "openai");
    project.write("demo/evals/cases.csv", cases(60));
    let done = project.run("run demo --max-time 100s --json").exits(0);
    assert_has(&done.err, "too slow for the run to end in time");
    assert_eq!(done.skill()["verdict"], "improved");
    assert_eq!(
        server
            .calls()
            .iter()
            .filter(|call| call.body["service_tier"] == "flex")
            .count(),
        5
    );
}

/// A Claude Code on a subscription that is used up for its first call, until `reset` seconds on.
fn used_up_for(reset: u64) -> Project {
    let mut project = Project::new(&toy(&[]));
    let start =
        json!({"type": "system", "subtype": "init", "apiKeySource": "none", "skills": ["demo"]});
    let limit =
        r#"{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":%s}}"#;
    let refusal = json!({"type": "result", "is_error": true, "api_error_status": 429, "result": "You've hit your session limit"});
    let answer = json!({"type": "result", "result": "base=ok"});
    project.write(
        "bin/claude",
        format!(
            "#!/bin/sh\necho '{start}'\n[ -e ~/met ] && echo '{answer}' && exit\ntouch ~/met\n\
             printf '{limit}\\n' $(($(date +%s) + {reset}))\ncat <<'END'\n{refusal}\nEND\n"
        ),
    );
    project.program("chmod", "+x bin/claude").status().unwrap();
    let path = format!("{}/bin:/usr/bin:/bin", project.dir.display());
    project.variables.push(("PATH", path));
    project
}

#[test]
fn a_run_waits_for_a_subscription_to_renew() {
    let done = used_up_for(1)
        .run("run demo --model claude-code: --max-iterations 0")
        .exits(0);
    assert_has(&done.err, "waiting");
}

#[test]
fn a_renewal_that_is_too_far_off_or_that_someone_would_wait_for_ends_the_command() {
    for (command, reset) in [
        ("run demo --max-time 1h", 7200),
        ("run demo", 200_000),
        ("eval demo", 600),
    ] {
        let done = used_up_for(reset)
            .run(&format!("{command} --model claude-code:"))
            .exits(3);
        assert_has(&done.err, "It renews in");
    }
}
