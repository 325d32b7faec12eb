use std::time::{Duration, Instant, SystemTime};

use crate::support::*;

#[test]
fn a_bad_key_no_credit_or_a_wrong_model_exits_3_at_once_with_the_cause() {
    for (response, cause) in [
        (refuse(401, "Incorrect API key"), "Incorrect API key"),
        (
            status(
                429,
                json!({"error": {"type": "insufficient_quota", "message": "No money"}}),
            ),
            "out of credit",
        ),
        (
            status(
                400,
                json!([{"error": {"code": 400, "message": "API key not valid"}}]),
            ),
            "API key not valid",
        ),
        (refuse(402, "Add credits"), "out of credit"),
        (refuse(404, "No such model"), "model's name"),
        (refuse(400, "Something is off"), "Something is off"),
        (
            refuse(429, "Tomorrow").header("retry-after", "86400"),
            "86400 s more",
        ),
    ] {
        let server = Server::start(move |_| response.clone());
        let project = Project::new(&server);
        assert_has(&project.run("run demo --concurrency 2").exits(3).err, cause);
        assert!(
            server.count() <= 9 && !project.has("demo/autoresearch-results.tsv"),
            "{cause}: {}",
            server.count()
        );
    }
}

#[test]
fn a_provider_that_dies_mid_run_is_no_verdict_and_the_run_resumes() {
    let is_up = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    let switch = is_up.clone();
    let server = proposing(&[insert("GOOD")], move |call| {
        if call.system.contains("GOOD") || call.system.is_empty() {
            if switch.load(std::sync::atomic::Ordering::SeqCst) {
                toy_answer(call)
            } else {
                refuse(529, "Overloaded")
            }
        } else {
            toy_answer(call)
        }
    });
    let project = Project::new(&server);
    project.set("outage_wait = \"1s\"");
    assert_has(&project.run("run demo").exits(3).err, "Overloaded");
    assert_eq!(
        (project.tip(), project.statuses()),
        (SKILL.into(), vec!["baseline".into()])
    );
    is_up.store(true, std::sync::atomic::Ordering::SeqCst);
    assert_eq!(
        (
            project.skill("run demo")["verdict"].as_str(),
            server.calls_to("writer").len()
        ),
        (Some("improved"), 1)
    );
}

#[test]
fn a_few_rejected_cases_are_errors_but_rejecting_everything_is_death() {
    let server = Server::start(|call| {
        if call.number < 6 && !call.system.is_empty() {
            refuse(429, "Request too large for TPM")
        } else {
            say("base=ok")
        }
    });
    assert!(Project::new(&server).skill("eval demo --repeats 4")["errors"].as_u64() >= Some(6));
    let server = proposing(&[insert("GOOD")], |call| {
        if call.system.contains("GOOD") || call.system.is_empty() {
            refuse(400, "Disabled")
        } else {
            toy_answer(call)
        }
    });
    let project = Project::new(&server);
    assert_has(&project.run("run demo").exits(3).err, "Disabled");
    assert_eq!(project.statuses(), ["baseline"]);
}

#[test]
fn a_run_resumes_after_its_judge_talked_nonsense() {
    let is_sober = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    let switch = is_sober.clone();
    let server = proposing(&[insert("GOOD")], move |call| match call.model.as_str() {
        "judge" if switch.load(std::sync::atomic::Ordering::SeqCst) => say(verdicts(&[true])),
        "judge" => say(""),
        _ => toy_answer(call),
    });
    let project = Project::new(&server);
    project.append("demo/evals/suite.toml", "[[check]]\njudge = \"Fine?\"\n");
    project.write("demo/evals/cases.csv", cases(40));
    project.run("run demo").exits(3);
    is_sober.store(true, std::sync::atomic::Ordering::SeqCst);
    assert_eq!(project.skill("run demo")["verdict"], "improved");
}

#[test]
fn a_server_that_is_not_there_is_named() {
    let project = Project::new(&toy(&[]));
    project.set("outage_wait = \"1s\"");
    assert_has(&project.run("eval demo").exits(3).err, "http://127.0.0.1");
}

#[test]
fn a_passing_outage_is_waited_out_and_one_poisonous_case_is_only_an_error() {
    let server = Server::start(|call| {
        if (5..25).contains(&call.number) || call.prompt == input(0) {
            refuse(500, "Oops")
        } else {
            say("base=ok")
        }
    });
    let result = Project::new(&server).skill("eval demo");
    assert_eq!(
        json!([result["passed"], result["total"], result["errors"]]),
        json!([23, 46, 2])
    );
}

#[test]
fn retry_after_is_obeyed_in_each_form() {
    let forms: [fn() -> (&'static str, String); 3] = [
        || ("retry-after-ms", "1100".into()),
        || ("retry-after", "1.1".into()),
        || {
            (
                "retry-after",
                httpdate::fmt_http_date(SystemTime::now() + Duration::from_millis(2200)),
            )
        },
    ];
    for form in forms {
        let refused_at = std::sync::OnceLock::new();
        let server = Server::start(move |call| {
            match (call.number, refused_at.get_or_init(Instant::now).elapsed()) {
                (0, _) => refuse(429, "Wait").header(form().0, &form().1),
                (_, waited) if waited < Duration::from_secs(1) => refuse(401, "Too soon"),
                _ => say("base=ok"),
            }
        });
        assert_eq!(
            Project::new(&server).skill("eval demo --concurrency 1")["total"],
            48
        );
    }
}

#[test]
fn concurrency_backs_off_under_a_rate_limit_and_recovers() {
    let arrivals = std::sync::Mutex::new(Vec::<Instant>::new());
    let peaks = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let seen = peaks.clone();
    let server = Server::start(move |call| {
        let mut arrivals = arrivals.lock().unwrap();
        arrivals.retain(|arrival| arrival.elapsed() < Duration::from_millis(100));
        if call.number < 80 && arrivals.len() >= 4 {
            return refuse(429, "Too many at once");
        }
        arrivals.push(Instant::now());
        seen.lock().unwrap().push(arrivals.len());
        say("base=ok").after_ms(100)
    });
    assert_eq!(
        Project::new(&server).skill("eval demo --repeats 10 --concurrency 16")["errors"],
        0
    );
    assert!(
        server.count() - 240 < 40,
        "{} were refused",
        server.count() - 240
    );
    assert!(peaks.lock().unwrap().iter().any(|&in_flight| in_flight > 8));
}

#[test]
fn refused_fields_are_dropped_or_swapped() {
    let server = Server::start(|call| match &call.body {
        body if body["max_tokens"].is_number() => refuse(
            400,
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
        ),
        body if body["temperature"].is_number() => {
            refuse(400, "`temperature` is deprecated for this model")
        }
        body if body["response_format"].is_object() => {
            refuse(422, "response_format is not available")
        }
        body if body["max_completion_tokens"] != 200 => refuse(401, "The cap was lost"),
        _ if call.model == "writer" => say(insert("GOOD")),
        _ => toy_answer(call),
    });
    let project = Project::new(&server);
    project.set("temperature = 0.3");
    assert_eq!(project.skill("run demo")["verdict"], "improved");
}

#[test]
fn presets_send_their_own_key_and_cap_with_the_skill_first() {
    for (preset, variable, cap) in [
        ("openai", "OPENAI_API_KEY", "max_completion_tokens"),
        ("azure", "AZURE_OPENAI_API_KEY", "max_completion_tokens"),
        ("openrouter", "OPENROUTER_API_KEY", "max_tokens"),
        ("gemini", "GEMINI_API_KEY", "max_tokens"),
        ("ollama", "", "max_tokens"),
        ("vllm", "", "max_tokens"),
        ("llamacpp", "", "max_tokens"),
    ] {
        let server = toy(&[]);
        let mut project = Project::new(&server);
        project.replace("skillrace.toml", "mock", preset);
        project.replace("skillrace.toml", "/v1", "/v1/");
        project.variables.extend([
            ("OPENAI_API_KEY", "other".into()),
            (
                if variable.is_empty() {
                    "UNUSED"
                } else {
                    variable
                },
                "own\n".into(),
            ),
        ]);
        project.skill("eval demo");
        let call = &server.calls()[0];
        assert_eq!(
            (call.path.as_str(), call.key.as_deref(), &call.body[cap]),
            (
                "/v1/chat/completions",
                (!variable.is_empty()).then_some("Bearer own"),
                &json!(200)
            )
        );
        assert!(
            call.body["messages"][0]["content"]
                .as_str()
                .unwrap()
                .starts_with("# Demo")
                && call.body.get("temperature").is_none()
        );
    }
}

#[test]
fn reasoning_is_not_graded() {
    let server = Server::start(|call| match call.case() % 3 {
        0 => say("<think>extra=ok?</think>base=ok"),
        1 => say("extra=ok?\n</think>\n\nbase=ok"),
        _ => say("").with(
            "/choices/0/message",
            json!({
                "reasoning_content": "extra=ok?",
                "content": [
                    {"type": "thinking", "text": "extra=ok"},
                    {"type": "text", "text": "base=ok"},
                ],
            }),
        ),
    });
    assert_eq!(Project::new(&server).skill("eval demo")["pct"], 50.0);
}

#[test]
fn a_fallback_serves_the_proposer() {
    let server = Server::start(|call| match call.model.as_str() {
        "writer" => refuse(404, "Retired"),
        "spare" => say(insert("GOOD")),
        _ => toy_answer(call),
    });
    let project = Project::new(&server);
    assert_has(&project.run("run demo").exits(3).err, "as the proposer");
    project.set("fallback_proposer = \"mock:spare\"");
    assert_eq!(project.skill("run demo")["verdict"], "improved");
}

#[test]
fn an_unfinished_reply_is_an_error_for_its_case_and_is_paid_for() {
    let choices = [
        json!({"message": {"content": "base=ok"}, "finish_reason": "content_filter"}),
        json!({"message": {"content": "base=ok"}, "finish_reason": "abort"}),
        json!({"message": {"content": "base=ok"}, "finish_reason": "insufficient_system_resource"}),
        json!({"message": {"content": null}, "finish_reason": null}),
        json!({"finish_reason": "content_filter: PROHIBITED_CONTENT"}),
        json!({"message": {"content": "", "reasoning": "base=ok?"}, "finish_reason": "stop"}),
    ];
    for choice in choices {
        let odd = say("").with("/choices/0", choice.clone());
        let server = Server::start(move |call| match call.case() {
            3 => odd.clone(),
            _ => toy_answer(call),
        });
        let done = Project::priced(&server).run("eval demo --json").exits(0);
        assert_eq!(done.skill()["errors"], 2, "{choice}");
        assert_eq!(done.json()["spent_usd"], 24.0 * CALL_USD, "{choice}");
    }
}

#[test]
fn a_few_cases_that_are_always_refused_do_not_end_the_command() {
    for refusal in [
        refuse(400, "Bad request"),
        refuse(400, "Cannot process the text `what is my usage limit?`"),
        refuse(403, "Blocked by the firewall"),
    ] {
        let server = Server::start(move |call| {
            if call.prompt == input(0) || call.prompt == input(1) {
                refusal.clone()
            } else {
                toy_answer(call)
            }
        });
        let result = Project::new(&server).skill("eval demo --repeats 3");
        assert_eq!(result["errors"], 12);
    }
}

#[test]
fn an_answer_or_a_response_past_its_limit_is_an_error() {
    for (megabytes, cause) in [(17, "limit of 16 MB"), (33, "limit of 32 MB")] {
        let server = Server::start(move |_| say("x".repeat(megabytes << 20)));
        let project = Project::new(&server);
        project.write("demo/evals/cases.csv", cases(1));
        assert_has(&project.run("eval demo").exits(3).err, cause);
    }
}

#[test]
fn a_temperature_that_was_refused_is_not_believed() {
    let server = Server::start(|call| match call.body.get("temperature") {
        Some(_) => refuse(400, "temperature is not supported"),
        None => toy_answer(call),
    });
    let project = Project::new(&server);
    project.set("temperature = 0");
    assert_eq!(
        project.run("audit demo --json").exits(0).json()["outputs"],
        72
    );
    let rollouts = project.run("export demo --json").json();
    assert_eq!(
        rollouts["rollouts"][0].get("temperature"),
        Some(&Value::Null)
    );
}

#[test]
fn a_huge_answer_is_graded_whole_and_stored_in_part() {
    let filler = "word ".repeat(100_000);
    let server = Server::start(move |_| say(format!("{filler} base=ok {filler}")));
    let project = Project::new(&server);
    project.write("demo/evals/cases.csv", cases(1));
    assert_eq!(project.skill("eval demo")["passed"], 1);
    assert!(project.run("export demo").out.len() < 140_000);
}
