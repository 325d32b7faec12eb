use crate::support::*;

#[test]
fn triggers_gives_precision_recall_thieves_and_a_better_description() {
    let server = Server::start(|call| match call.model.as_str() {
        "writer" => say(json!({"description": "WIDE: use for all of it"}).to_string()),
        _ if call.case() == 39 => say("I crashed"),
        _ if call.case() < 10
            || call.case() == 20
            || call.case() < 20 && call.system.contains("WIDE") =>
        {
            say(r#"{"skill": "demo"}"#)
        }
        _ => say(if call.case() < 20 {
            r#"{"skill": "rival"}"#
        } else {
            r#"{"skill": ""}"#
        }),
    });
    let project = Project::new(&server);
    project.add_skill(
        "rival",
        "---\nname: rival\ndescription: Takes much.\n---\nBody",
    );
    project.write(
        "demo/evals/trigger-evals.json",
        json!(
            (0..40)
                .map(|case| json!({"query": input(case), "should_trigger": case < 20}))
                .collect::<Vec<_>>()
        )
        .to_string(),
    );
    let result = project.skill("triggers demo --suggest");
    assert_eq!(
        json!([
            result["recall"]["value"],
            result["errors"],
            result["queries"][15]["stolen_by"]
        ]),
        json!([50.0, 3, {"rival": 3}])
    );
    assert_eq!(
        result["precision"]["value"].as_f64().map(f64::round),
        Some(91.0)
    );
    assert_eq!(
        (
            &result["suggestion"]["description"],
            project.read("demo/SKILL.md")
        ),
        (&json!("WIDE: use for all of it"), SKILL.into())
    );
    assert_has(&server.calls()[0].system, "- rival: Takes much.");
}

#[test]
fn a_description_is_guarded_resumed_tested_on_sealed_queries_and_merged() {
    let asked = std::sync::atomic::AtomicUsize::new(0);
    let server = Server::start(move |call| {
        if call.model == "writer" {
            let quote = format!("WIDE {}", input(3));
            let turn = asked.fetch_add(1, std::sync::atomic::Ordering::SeqCst);
            let description = if turn == 0 {
                &quote
            } else {
                "WIDE: use for all of it"
            };
            return say(json!({"description": description}).to_string());
        }
        let fires = call.case() < 30 && call.system.contains("WIDE");
        say(json!({"skill": if fires { "demo" } else { "" }}).to_string())
    });
    let project = Project::new(&server);
    let queries = (0..60).map(|case| json!({"query": input(case), "should_trigger": case < 30}));
    project.write(
        "demo/evals/trigger-evals.json",
        json!(queries.collect::<Vec<_>>()).to_string(),
    );
    project.commit();
    let command = "triggers demo --suggest --repeats 1 --seed 1 --json";
    let mut child = project.spawn(command);
    wait_until(|| {
        server
            .calls()
            .iter()
            .any(|call| call.system.contains("WIDE"))
    });
    child.kill().unwrap();
    child.wait().unwrap();

    let done = project.run(command).exits(0);
    assert_has(&done.err, "resuming after");
    let prompts = server.calls_to("writer");
    assert_eq!(prompts.len(), 2);
    assert_has(&prompts[1].prompt, "copies a case");
    let suggestion = &done.skill()["suggestion"];
    assert_eq!(
        json!([suggestion["is_sealed"], suggestion["test"]["after"]]),
        json!([true, 100.0])
    );
    assert_eq!(project.git("status --short"), "");
    assert_has(&project.run("status").out, "demo (description)");

    assert_has(&project.run("merge demo").exits(2).err, "no run yet");
    project.skill("merge demo --description");
    assert_eq!(project.skill("triggers demo")["recall"]["value"], 100.0);
    assert!(
        project
            .read("demo/SKILL.md")
            .ends_with(SKILL.split_once("\n---\n").unwrap().1)
    );
}
