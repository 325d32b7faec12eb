use crate::support::*;

fn drafter() -> Server {
    Server::start(|call| {
        match call.model.as_str() {
        "writer" if call.prompt.contains("Write 3 to 6 yes/no checks") => say(json!({"checks": [
            {"name": "Has base", "kind": "contains", "value": "base=ok"}, {"name": "broken", "kind": "regex", "value": "("},
            {"name": "short", "kind": "max_words", "value": "50"}, {"name": "kind", "kind": "judge", "value": "Is it \"kind\"?"},
        ]}).to_string()),
        "writer" => {
            let case = |case: usize| json!({"input": format!("{}\n'''", input(100 * call.number + case % 7)), "checks": ["Is it right?"]});
            say(json!({"cases": (0..8).map(case).collect::<Vec<_>>()}).to_string())
        }
        "judge" => say(verdicts(&[true])),
        _ => toy_answer(call),
    }
    })
}

#[test]
fn init_drafts_a_suite_that_runs_and_never_overwrites() {
    let server = drafter();
    let project = Project::new(&server);
    project.write("bare/SKILL.md", SKILL);
    let drafted = project.run("init bare --json").exits(0).json();
    assert_eq!(json!([drafted["checks"], drafted["cases"]]), json!([3, 40]));
    let suite = project.read("bare/evals/suite.toml");
    assert!(
        suite.starts_with("# Model-written")
            && suite.matches("source = \"model-written\"").count() == 40
    );
    assert_eq!(project.skill("eval bare")["total"], 120);
    assert_has(&project.run("init bare").exits(2).err, "never overwrites");
    assert_eq!(
        project.run("init bare --add 5 --json").exits(0).json()["cases"],
        45
    );
    assert!(project.read("bare/evals/suite.toml").starts_with(&suite));
}

#[test]
fn cases_can_be_added_to_another_tools_suite_without_touching_it() {
    let server = drafter();
    let project = Project::new(&server);
    let evals = json!({"evals": [{"id": 1, "prompt": "Open", "assertions": ["Right"]}, {"id": 2, "prompt": "Sealed", "split": "test", "assertions": ["Right"]}]}).to_string();
    project.write("thin/SKILL.md", SKILL);
    project.write("thin/evals/evals.json", &evals);
    project.run("init thin --add 4").exits(0);
    assert_eq!(
        (
            project.skill("eval thin")["passed"].as_u64(),
            project.read("thin/evals/evals.json")
        ),
        (Some(6), evals)
    );
    assert!(
        server.calls()[0].prompt.contains("Open") && !server.calls()[0].prompt.contains("Sealed")
    );
}

#[test]
fn each_template_needs_no_model() {
    for kind in ["", "code", "visual"] {
        let project = Project::empty();
        project.write("bare/SKILL.md", SKILL);
        assert_eq!(
            project
                .run(&format!("init bare --template {kind} --json"))
                .exits(0)
                .json()["cases"],
            3
        );
        assert_has(&project.run("run bare").exits(2).err, "no model is set");
    }
}
