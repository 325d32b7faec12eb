//! What an agent's calls are charged, and what happens at its limits.

use super::*;

fn passing(project: &Project) {
    one_case(project, &["contains = 'base=ok'"]);
}

#[test]
#[ignore = "needs claude on PATH"]
fn on_a_subscription_calls_are_free_and_bounded_by_their_number() {
    let server = Server::start(|call| on_plan(taking_turns(call, &[]), "allowed"));
    let project = claude_subscriber(&server);
    passing(&project);
    let done = project
        .run("eval demo --repeats 3 --max-calls 2 --json")
        .exits(3);
    assert_eq!(done.skill()["passed"], 2);
    assert_eq!(done.json()["spent_usd"], 0.0);
    assert_has(&done.err, "raise --max-calls");
}

#[test]
#[ignore = "needs claude on PATH"]
fn overage_is_charged_and_then_held_to_the_budget() {
    let server = Server::start(|call| {
        let answer = taking_turns(call, &[]);
        if call.number < 2 {
            return on_plan(answer, "allowed");
        }
        on_plan(answer, "rejected").header("anthropic-ratelimit-unified-overage-status", "allowed")
    });
    let project = claude_subscriber(&server);
    project.set("concurrency = 1");
    passing(&project);
    // It has room for the allowance, but not once anything has been spent.
    let done = project
        .run("eval demo --repeats 6 --budget 0.5 --json")
        .exits(3);
    assert_eq!(done.skill()["passed"], 3);
    assert!(done.json()["spent_usd"].as_f64().unwrap() > 0.0);
}

#[test]
#[ignore = "needs claude on PATH"]
fn the_allowance_stops_a_paid_call_and_not_a_subscribers() {
    let server = Server::start(|call| on_plan(taking_turns(call, &vec![bash("ls"); 8]), "allowed"));
    let with_a_tiny_allowance = |project: &Project| {
        project.write("skillrace.toml", "[agents]\nallowance_usd = 0.015\n");
        passing(project);
        project.run("eval demo --json")
    };
    let subscriber = claude_subscriber(&server);
    assert_eq!(with_a_tiny_allowance(&subscriber).skill()["pct"], 100.0);
    let payer = claude_with_a_key(&server);
    with_a_tiny_allowance(&payer);
    assert_has(&first_rollout(&payer, "demo").to_string(), "allowance_usd");
}

#[test]
#[ignore = "needs claude on PATH"]
fn a_passing_throttle_is_retried() {
    let server = Server::start(|call| match call.number {
        0 => refuse(429, "Rate limited"),
        _ => on_plan(taking_turns(call, &[]), "allowed"),
    });
    let mut project = claude_subscriber(&server);
    project
        .variables
        .push(("CLAUDE_CODE_MAX_RETRIES", "0".into()));
    passing(&project);
    let done = project.run("eval demo --json").exits(0);
    assert_eq!(server.count(), 2);
    assert_eq!(done.skill()["pct"], 100.0);
}

#[test]
#[ignore = "needs codex on PATH"]
fn a_request_that_codex_has_refused_costs_nothing() {
    let body = json!({"type": "error", "status": 400, "error": {"message": "Not that model"}});
    let server = Server::start(move |_| status(400, body.clone()));
    let project = codex_with_a_key(&server);
    passing(&project);
    let done = project.run("eval demo --json").exits(3);
    assert_has(&format!("{}{}", done.out, done.err), "Not that model");
    assert_eq!(done.json()["spent_usd"], 0.0);
    assert!(server.count() <= 2, "it was retried");
}

/// What three calls are charged on a ChatGPT plan that has credits, and this much of it used.
fn spent_on_a_chatgpt_plan(used_percent: u8) -> f64 {
    let window = json!({
        "used_percent": used_percent,
        "limit_window_seconds": 18_000,
        "reset_after_seconds": 60,
        "reset_at": 2_000_000_000,
    });
    let usage = json!({
        "plan_type": "plus",
        "rate_limit": {"allowed": true, "limit_reached": false, "primary_window": window},
        "credits": {"has_credits": true, "unlimited": false, "balance": "9"},
    });
    let server = Server::start(move |call| match call.path.as_str() {
        "/backend-api/wham/usage" => status(200, usage.clone()),
        // It asks for a WebSocket first.
        "/v1/responses" if call.body.is_null() => refuse(426, "Use HTTP"),
        "/v1/responses" => to_codex(Turn::Say("base=ok".into())),
        _ => status(200, json!({})),
    });
    let project = with_agent(&server, "codex:gpt-6-luna", "", ".agents/skills");
    let tokens = json!({
        "id_token": "e30.e30.x", "access_token": "dummy", "refresh_token": "dummy",
        "account_id": "a",
    });
    let login = json!({"tokens": tokens, "last_refresh": "2099-01-01T00:00:00Z"});
    project.write("../home/.codex/auth.json", login.to_string());
    let url = &server.url;
    let config = format!(
        "chatgpt_base_url = '{url}/backend-api'\nopenai_base_url = '{url}/v1'\n\
         analytics.enabled = false\ncheck_for_update_on_startup = false\n\
         features.enable_request_compression = false"
    );
    project.write("../home/.codex/config.toml", config);
    passing(&project);
    let done = project.run("eval demo --repeats 3 --json").exits(0);
    assert!(!done.err.contains("warning"), "{}", done.err);
    done.json()["spent_usd"].as_f64().unwrap()
}

#[test]
#[ignore = "needs codex on PATH"]
fn codex_is_free_within_its_plan_and_charged_on_bought_credits() {
    assert_eq!(spent_on_a_chatgpt_plan(40), 0.0);
    let on_credits = spent_on_a_chatgpt_plan(100);
    assert!(on_credits > 0.0 && on_credits < 0.01, "{on_credits}");
}
