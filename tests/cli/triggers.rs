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
