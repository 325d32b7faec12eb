//! Hosted providers' ways: their formats, reasoning, caches and tiers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::support::*;

/// Each format, as a model's name and its provider's settings.
const FORMATS: [(&str, &str); 3] = [
    ("openai:gpt-6-luna", ""),
    ("openai:gpt-6-luna", "api = 'responses'"),
    ("anthropic:claude-sonnet-5-6", ""),
];

/// The toy skill on `model`, at $1 a million tokens in and out, and a tenth of that from the cache.
fn project_on(server: &Server, model: &str, provider_settings: &str) -> Project {
    let mut project = Project::new(server);
    let (provider, _) = model.split_once(':').unwrap();
    let url = &server.url;
    project.write(
        "skillrace.toml",
        format!(
            "model = '{model}'\n[providers.{provider}]\nbase_url = '{url}/v1'\n{provider_settings}\n\
             [prices.'{model}']\ninput = 1\noutput = 1\ncached_input = 0.1\n"
        ),
    );
    for name in ["OPENAI_API_KEY", "ANTHROPIC_API_KEY"] {
        project.variables.push((name, "a-key-for-a-test".into()));
    }
    project
}

/// One model in all three roles.
fn in_any_role(call: &Call) -> String {
    if call.prompt.contains("## Questions") {
        verdicts(&[true])
    } else if call.system.is_empty() {
        insert(&format!("GOOD {}", call.number))
    } else {
        let extra = if call.system.contains("GOOD") {
            "ok"
        } else {
            "no"
        };
        format!("base=ok extra={extra} {}", call.number)
    }
}

fn long_text(tokens: usize) -> String {
    (0..tokens / 8)
        .map(|number| format!("\nKeep rule {number:05} in your mind.\n"))
        .collect()
}

fn is_flex(call: &Call) -> bool {
    call.body["service_tier"] == "flex"
}

fn on_tier(call: &Call) -> Response {
    let mut response = say(in_any_role(call));
    response.body["service_tier"] = json!(if is_flex(call) { "flex" } else { "default" });
    response
}

fn assert_near(actual: &Value, expected: f64) {
    assert!(
        (actual.as_f64().unwrap() - expected).abs() < 1e-6,
        "{actual} for {expected}"
    );
}

#[test]
fn a_first_run_works_in_each_format_with_a_reasoning_model_and_a_judge() {
    for (model, api) in FORMATS {
        let server = strict::provider(in_any_role);
        let project = project_on(&server, model, api);
        project.append("demo/evals/suite.toml", "[[check]]\njudge = 'Fine?'\n");
        project.write("demo/evals/cases.csv", cases(60));
        project.set("temperature = 0.0\nreasoning_effort = 'low'");
        let done = project.run("run demo --json").exits(0);
        assert_eq!(done.skill()["verdict"], "improved", "{model} {api}");
        assert_has(&done.err, "refuses `temperature`");
        assert_eq!(done.err.matches("warning").count(), 1, "{}", done.err);
        for call in server.calls() {
            assert_has(&call.body.to_string(), "effort\":\"low\"");
            let has_schema = call.body.to_string().contains("json_schema");
            assert_eq!(has_schema, !call.system.contains("# Demo"), "{}", call.body);
        }
    }
}

#[test]
fn a_long_skill_is_written_to_the_cache_once_and_an_edit_spoils_only_the_body() {
    for (model, api) in FORMATS {
        let server = strict::provider(in_any_role);
        let project = project_on(&server, model, api);
        project.append("demo/SKILL.md", "\nSee [the rules](rules.md).\n");
        project.write("demo/rules.md", long_text(10_000));
        project.commit();
        project.replace("demo/SKILL.md", "with care", "with GOOD care");
        let spent = project
            .run("eval demo --against HEAD --json")
            .exits(0)
            .json()["spent_usd"]
            .clone();
        let for_input =
            1e6 * spent.as_f64().unwrap() - 48.0 * (strict::REASONING_TOKENS + 100) as f64;
        // One write at 1.25 and 47 reads at 0.1, and not a second write.
        assert!(
            (56_000.0..64_000.0).contains(&for_input),
            "{model} {api}: {for_input}"
        );
    }
}

#[test]
fn extra_fields_reach_the_request_and_a_change_of_them_ends_reuse() {
    let server = strict::provider(in_any_role);
    let project = project_on(&server, FORMATS[0].0, "extra_body = { verbosity = 'low' }");
    project.run("eval demo").exits(0);
    assert!(
        server
            .calls()
            .iter()
            .all(|call| call.body["verbosity"] == "low")
    );
    project
        .run("compare demo --versions current --stored")
        .exits(0);
    project.replace("skillrace.toml", "'low'", "'high'");
    assert_has(
        &project
            .run("compare demo --versions current --stored")
            .exits(2)
            .err,
        "is stored",
    );
}

#[test]
fn a_cap_that_cuts_answers_is_counted_and_named_and_starts_no_run() {
    let server = strict::provider(in_any_role);
    let project = project_on(&server, FORMATS[0].0, "");
    project.set("max_output_tokens = 4096");
    assert_eq!(project.skill("eval demo")["cut_off"], 24);
    let remedy = "cut off at the output limit of 4096 tokens; raise `max_output_tokens`";
    assert_has(&project.run("eval demo").exits(0).out, remedy);
    assert_has(&project.run("run demo").exits(3).err, remedy);
    assert!(!project.has("demo/autoresearch-results.tsv"));

    let calls_before = server.count();
    project.write("new/SKILL.md", SKILL);
    assert_has(&project.run("init new").exits(3).err, remedy);
    assert_eq!(server.count(), calls_before + 1);

    project.set("max_answer_tokens = 9000");
    assert_has(&project.run("run demo").exits(3).err, remedy);
}

#[test]
fn a_budget_too_small_for_the_default_cap_is_used_and_cuts_no_answer() {
    let billed_tokens = Arc::new(AtomicU64::new(0));
    let bill = billed_tokens.clone();
    let server = Server::start(move |call| {
        let needed = if call.case() == 5 { 5000 } else { 100 };
        let tokens = call.body["max_tokens"].as_u64().unwrap().min(needed);
        bill.fetch_add(tokens, Ordering::SeqCst);
        let reason = if tokens < needed { "length" } else { "stop" };
        let response = toy_answer(call).with("/usage/completion_tokens", json!(tokens));
        response
            .with("/choices/0/finish_reason", json!(reason))
            .after_ms(20)
    });
    let project = Project::priced(&server);
    project.replace("skillrace.toml", "max_output_tokens = 200", "");
    let done = project.run("eval demo --budget 0.4 --json").exits(0);
    assert_eq!(done.skill()["cut_off"], 0);
    assert_near(
        &done.json()["spent_usd"],
        billed_tokens.load(Ordering::SeqCst) as f64 / 1e5,
    );
    assert_has(
        &project.run("eval demo --budget 0.2").exits(3).out,
        "no room for a call",
    );
}

#[test]
fn a_cap_that_the_model_or_the_context_cannot_take_is_lowered() {
    for complaint in [
        "max_tokens is too large. This model supports at most 8000 completion tokens",
        "This model's maximum context length is 8192 tokens, and max_tokens is too large for it",
    ] {
        let server = Server::start(move |call| match call.body["max_tokens"].as_u64() {
            Some(..=8000) => toy_answer(call),
            _ => refuse(400, complaint),
        });
        let project = Project::new(&server);
        project.replace("skillrace.toml", "max_output_tokens = 200", "");
        assert_eq!(project.skill("eval demo")["errors"], 0);
        assert_eq!(server.count(), 24 + 3);
    }
}

#[test]
fn run_and_verify_pay_half_on_flex_and_eval_does_not_wait_for_it() {
    for model in ["openai:gpt-6-luna", "gemini:gemini-3.8-flash"] {
        for (command, usd) in [("run", 1e-4), ("verify", 1e-4), ("eval", 2e-4)] {
            let server = Server::start(on_tier);
            let done = project_on(&server, model, "").run(&format!("{command} demo --json"));
            assert!(
                server
                    .calls()
                    .iter()
                    .all(|call| is_flex(call) == (command != "eval"))
            );
            assert_near(
                &done.exits(0).json()["spent_usd"],
                usd * server.count() as f64,
            );
        }
    }
}

#[test]
fn a_call_is_settled_at_the_tier_that_the_reply_names() {
    let named = |tier: &str| {
        let mut response = say("base=ok");
        response.body["service_tier"] = json!(tier);
        response
    };
    for (model, response, factor) in [
        ("openai:gpt-6-luna", named("default"), 1.0),
        ("openai:gpt-6-luna", say("base=ok"), 1.0),
        ("openai:gpt-6-luna", named("priority"), 2.0),
        (
            "gemini:gemini-3.8-flash",
            say("base=ok").header("x-gemini-service-tier", "flex"),
            0.5,
        ),
        ("groq:any", named("flex"), 1.0),
    ] {
        let server = Server::start(move |_| response.clone());
        let done = project_on(&server, model, "service_tier = 'flex'").run("eval demo --json");
        assert!(server.calls().iter().all(is_flex));
        assert_near(&done.exits(0).json()["spent_usd"], 24.0 * 2e-4 * factor);
    }
}

#[test]
fn flex_that_is_refused_full_or_stalled_gives_way_to_the_standard_tier() {
    for trouble in [
        refuse(400, "Flex is not available for this model"),
        refuse(429, "Resource Unavailable"),
        refuse(503, "The model is overloaded"),
        refuse(408, "Request timed out"),
        say("late").after_ms(60_000),
    ] {
        let server = Server::start(move |call| {
            if is_flex(call) {
                trouble.clone()
            } else {
                on_tier(call)
            }
        });
        let project = project_on(&server, "openai:gpt-6-luna", "");
        project.set("timeout = '3s'");
        project.write("demo/evals/cases.csv", cases(60));
        assert_eq!(project.skill("run demo")["verdict"], "improved");
        assert!(server.calls().iter().filter(|call| is_flex(call)).count() <= 6);
    }
}

#[test]
fn a_retired_model_is_named_with_its_successor() {
    let server = Server::start(|_| refuse(404, "The model gpt-5-mini has been deprecated"));
    let done = project_on(&server, "openai:gpt-5-mini", "")
        .run("eval demo --json")
        .exits(3);
    assert_has(
        done.skill()["error"].as_str().unwrap(),
        "its successor is openai:gpt-6.1-terra",
    );
}

#[test]
fn a_prompt_that_the_server_cut_gives_no_score() {
    let server = Server::start(|call| {
        let tokens = call.system.len() / 4;
        let counted = if tokens > 4096 { 2050 } else { tokens };
        toy_answer(call).with("/usage/prompt_tokens", json!(counted))
    });
    let project = project_on(&server, "ollama:small", "");
    project.append("demo/SKILL.md", &long_text(2000));
    assert_eq!(project.skill("eval demo")["errors"], 0);
    project.append("demo/SKILL.md", &long_text(2200));
    assert_has(
        &project.run("eval demo").exits(3).out,
        "OLLAMA_CONTEXT_LENGTH=16384",
    );
}

#[test]
fn a_model_that_ollama_relays_to_its_cloud_needs_a_price() {
    let server = toy(&[]);
    let project = project_on(&server, "ollama:small", "");
    assert_has(
        &project
            .run("eval demo --model ollama:big:cloud")
            .exits(2)
            .out,
        "no known price",
    );
}

#[test]
fn a_model_with_no_system_role_gets_the_skill_in_its_message() {
    let server = Server::start(|call| {
        if !call.system.is_empty() {
            return refuse(400, "System role not supported");
        }
        say(if call.prompt.starts_with("# Demo") {
            "base=ok extra=ok"
        } else {
            ""
        })
    });
    assert_eq!(Project::new(&server).skill("eval demo")["pct"], 100.0);
}

#[test]
fn a_temperature_that_reasoning_overrides_in_silence_is_not_believed() {
    let server = Server::start(|call| {
        let mut response = toy_answer(call);
        response.body["choices"][0]["message"]["reasoning_content"] = json!("Hm.");
        response
    });
    let project = project_on(&server, "deepseek:deepseek-flash", "");
    project.set("temperature = 0.0");
    assert_has(
        &project.run("eval demo").exits(0).err,
        "refuses `temperature`",
    );
    assert_has(
        &project.run("export demo").exits(0).out,
        "\"temperature\":null",
    );
}

#[test]
fn openrouter_may_use_no_host_that_is_dearer_than_the_reservation() {
    let server = toy(&[]);
    let routing = "extra_body = { provider = { sort = 'price', max_price = { prompt = 0.5, completion = 9 } } }";
    project_on(&server, "openrouter:some/model", routing)
        .run("eval demo")
        .exits(0);
    let bounded = json!({"sort": "price", "max_price": {"prompt": 0.5, "completion": 1.0}});
    assert_eq!(server.calls()[0].body["provider"], bounded);
}

#[test]
fn a_prompt_that_gemini_blocks_is_one_error_and_costs_no_output() {
    let server = Server::start(|call| match call.case() {
        3 => status(
            200,
            json!({"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}),
        ),
        _ => toy_answer(call),
    });
    let done = project_on(&server, "gemini:gemini-3.8-flash", "")
        .run("eval demo --json")
        .exits(0);
    assert_eq!(
        (done.skill()["errors"].as_u64(), server.count()),
        (Some(2), 24)
    );
    assert!(done.json()["spent_usd"].as_f64().unwrap() < 24.0 * 2e-4 + 1e-3);
}

#[test]
fn only_audit_shows_the_judge_an_output_twice() {
    let server = Server::start(|call| match call.model.as_str() {
        "judge" => say(verdicts(&[true])).after_ms(5),
        _ => toy_answer(call),
    });
    let project = Project::new(&server);
    project.append("demo/evals/suite.toml", "[[check]]\njudge = 'Fine?'\n");
    assert_eq!(project.skill("eval demo --repeats 3")["total"], 24 * 3 * 3);
    project
        .run("compare demo --versions current --stored")
        .exits(0);
    assert_eq!(server.calls_to("judge").len(), 24);

    project.run("audit demo");
    let mut prompts: Vec<String> = server
        .calls_to("judge")
        .into_iter()
        .skip(24)
        .map(|call| call.prompt)
        .collect();
    prompts.sort();
    assert!(prompts.windows(2).any(|pair| pair[0] == pair[1]));
}

#[test]
fn a_default_ceiling_raises_no_alert_where_the_budget_ends_first() {
    let server =
        Server::start(|call| toy_answer(call).with("/usage/completion_tokens", json!(18_000)));
    let project = Project::priced(&server);
    project.replace(
        "skillrace.toml",
        "max_output_tokens = 200",
        "max_output_tokens = 18000",
    );
    assert!(!project.run("eval demo").exits(0).err.contains("alert"));
    assert_has(&project.run("eval demo").exits(3).err, "daily ceiling");
}
