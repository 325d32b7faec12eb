use crate::support::*;

fn spent(done: &Done) -> f64 {
    done.json()["spent_usd"].as_f64().unwrap()
}

#[test]
fn the_budget_holds_at_any_concurrency_and_is_used_to_its_end() {
    let server = Server::start(|call| toy_answer(call).after_ms(5));
    let project = Project::priced(&server);
    let done = project
        .run("eval demo --repeats 20 --concurrency 200 --budget 0.05 --json")
        .exits(3);
    assert_eq!((server.count(), spent(&done)), (49, 0.049));
    assert_has(&done.err, "raise --budget");
}

#[test]
fn an_unknown_cost_is_charged_its_reservation_and_a_refusal_nothing() {
    for (first, usd) in [
        (say("base=ok").with("/usage", Value::Null), 0.025),
        (refuse(503, "busy"), 0.024),
        (refuse(429, "slow down"), 0.024),
        (refuse(504, "gateway time-out"), 0.026),
        (say("late").after_ms(60_000), 0.027),
        (
            status(200, json!({"error": {"code": 502, "message": "upstream"}})),
            0.026,
        ),
        (
            status(200, json!({"error": {"code": 429, "message": "slow down"}})),
            0.024,
        ),
        (status(200, json!("<html>")), 0.026),
        (
            say("base=ok").with(
                "/usage",
                json!({"prompt_tokens": 66, "completion_tokens": 6, "total_tokens": 266}),
            ),
            0.025,
        ),
        (
            say("base=ok").with(
                "/usage",
                json!({"prompt_tokens": 1, "completion_tokens": 1, "cost": 0.0015}),
            ),
            0.0245,
        ),
    ] {
        let shown = first.body.clone();
        let server = Server::start(move |call| {
            if call.number == 0 {
                first.clone()
            } else {
                say("base=ok")
            }
        });
        let project = Project::priced(&server);
        project.set("timeout = \"3s\"");
        let done = project.run("eval demo --json").exits(0);
        assert_eq!(
            (spent(&done), done.skill()["errors"].as_u64()),
            (usd, Some(0)),
            "{shown}"
        );
    }
}

#[test]
fn a_server_that_ignores_the_output_cap_is_stopped() {
    let server = Server::start(|_| say("base=ok").with("/usage/completion_tokens", json!(9000)));
    assert_has(
        &Project::priced(&server).run("eval demo").exits(3).err,
        "token_field",
    );
    assert_eq!(server.count(), 1);
}

#[test]
fn a_surprising_cost_is_found_by_the_first_call_alone() {
    let server = Server::start(|_| {
        say("base=ok")
            .with("/usage", json!({"cost": 0.4}))
            .after_ms(50)
    });
    assert_has(
        &Project::new(&server)
            .run("eval demo --budget 1")
            .exits(3)
            .err,
        "Set its price",
    );
    assert_eq!(server.count(), 1);
}

#[test]
fn money_lost_to_an_outage_is_blamed_on_the_provider_and_ends_no_search() {
    let failures = std::sync::atomic::AtomicUsize::new(0);
    let is_down = move |call: &Call| {
        call.system.contains("GOOD")
            && failures.fetch_add(1, std::sync::atomic::Ordering::SeqCst) < 5
    };
    let server = proposing(&[insert("GOOD")], move |call| {
        if is_down(call) {
            refuse(504, "Gateway")
        } else {
            toy_answer(call)
        }
    });
    let project = Project::priced(&server);
    project.replace(
        "skillrace.toml",
        "max_output_tokens = 200",
        "max_output_tokens = 5000",
    );
    assert_has(
        &project.run("run demo --budget 0.3").exits(3).err,
        "keeps failing (HTTP 504",
    );
    assert_eq!(project.skill("run demo --budget 1")["verdict"], "improved");
}

#[test]
fn a_ceiling_holds_across_processes_and_alerts_once() {
    let server = Server::start(|call| toy_answer(call).after_ms(5));
    let mut project = Project::priced(&server);
    project
        .variables
        .push(("HOOK", format!("{}/hook", server.url)));
    project.write(
        "../home/.skillrace/skillrace.toml",
        "[limits]\ndaily_usd = 0.1\n[notify]\nurl_env = \"HOOK\"\ntelegram_chat_id = \"7\"\n",
    );
    let children: Vec<_> = (0..4)
        .map(|_| project.spawn("eval demo --repeats 9 --budget 50"))
        .collect();
    let said: String = children
        .into_iter()
        .map(|child| Done::from(child.wait_with_output().unwrap()).exits(3).err)
        .collect();
    assert_eq!(
        (
            server.calls_to("runner").len(),
            said.matches("alert: 80% of the daily").count()
        ),
        (99, 1)
    );
    let notices: Vec<Value> = server
        .calls()
        .into_iter()
        .filter(|call| call.path == "/hook")
        .map(|call| call.body)
        .collect();
    assert_eq!(
        notices,
        [json!({"chat_id": "7", "text": "skillrace: 80% of the daily ceiling of $0.10 is spent"})]
    );
    assert_has(
        &project.run("status").out,
        "of the ceiling of $0.10 is spent today",
    );
}

#[test]
fn the_default_ceiling_binds_only_commands_with_no_budget() {
    let server = toy(&[]);
    let project = Project::priced(&server);
    project.replace("skillrace.toml", "output = 10", "output = 1500");
    project.run("eval demo").exits(0);
    assert_has(
        &project.run("eval demo").exits(3).err,
        "daily ceiling of $5.00",
    );
    project.run("eval demo --budget 5").exits(0);
}

#[test]
fn too_small_a_budget_names_one_that_is_enough() {
    let server = toy(&["GOOD"]);
    let project = Project::priced(&server);
    let said = project.run("run demo --budget 0.02").exits(3).err;
    let needed = said
        .split("--budget ")
        .nth(1)
        .unwrap()
        .split(' ')
        .next()
        .unwrap();
    assert_eq!(
        project.skill(&format!("run demo --budget {needed}"))["kept"],
        1
    );
    assert!(server.count() as f64 * CALL_USD <= needed.parse().unwrap());
}

#[test]
fn a_run_shows_its_spend_by_role_and_a_failing_webhook_changes_nothing() {
    let server = toy(&["GOOD <!channel>"]);
    let hook = Server::start(|_| refuse(500, "down"));
    let mut project = Project::priced(&server);
    project.variables.push(("HOOK", hook.url.clone()));
    project.write(
        "../home/.skillrace/skillrace.toml",
        "[notify]\nurl_env = \"HOOK\"\n",
    );
    let spend = project.skill("run demo")["spend"].clone();
    assert_eq!(
        json!([spend["proposer"]["calls"], spend["model"]["calls"]]),
        json!([1, server.count() - 1])
    );
    assert_has(
        hook.calls()[0].body["text"].as_str().unwrap(),
        "demo: improved",
    );
}

#[test]
fn a_reported_cost_never_undercuts_the_users_price() {
    for cost in [0.0, 1e-9] {
        let usage = json!({"prompt_tokens": 100, "completion_tokens": 100, "cost": cost});
        let server = Server::start(move |_| say("base=ok").with("/usage", usage.clone()));
        let done = Project::priced(&server).run("eval demo --json").exits(0);
        assert_eq!(spent(&done), 24.0 * CALL_USD);
    }
}

#[test]
fn a_commands_first_call_shows_what_the_others_must_reserve() {
    let project = Project::new(&toy(&[]));
    let report = json!({"skillrace": {"text": "base=ok", "cost_usd": 0.9}});
    project.write("agent.sh", format!("echo '{report}'"));
    let command = "eval demo --model 'command:sh ./agent.sh' --json --budget 2.5";
    assert_eq!(spent(&project.run(command).exits(3)), 1.8);
}

#[test]
fn an_absurd_cost_ends_the_command_but_not_later_ones() {
    let server = Server::start(|call| match call.number {
        0 => say("base=ok").with("/usage", json!({"cost": 1e9})),
        _ => say("base=ok"),
    });
    let project = Project::priced(&server);
    let done = project.run("eval demo --json").exits(3);
    assert_has(&done.err, "not believed");
    assert_eq!(spent(&done), 2.0 * CALL_USD);
    project.run("eval demo").exits(0);
}
