use crate::support::*;

fn drafted_checks() -> Value {
    json!({"checks": [
        {"name": "Has base", "kind": "contains", "value": "base=ok"},
        {"name": "broken", "kind": "regex", "value": "("},
        {"name": "short", "kind": "max_words", "value": "50"},
        {"name": "kind", "kind": "judge", "value": "Is it \"kind\"?"},
    ]})
}

/// Eight cases, of which the last repeats the first.
fn drafted_cases(call: &Call) -> Value {
    let mut cases = Vec::new();
    for case in 0..8 {
        let input = format!("{}\n'''", input(100 * call.number + case % 7));
        cases.push(json!({"input": input, "checks": ["Is it right?"]}));
    }
    json!({"cases": cases})
}

fn drafter() -> Server {
    Server::start(|call| match call.model.as_str() {
        "writer" if call.prompt.contains("Write 3 to 6") => say(drafted_checks().to_string()),
        "writer" => say(drafted_cases(call).to_string()),
        "judge" => say(verdicts(&[true])),
        _ => toy_answer(call),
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
    assert!(suite.starts_with("# Model-written"), "{suite}");
    assert_eq!(suite.matches("source = \"model-written\"").count(), 40);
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
    let evals = json!({"evals": [
        {"id": 1, "prompt": "Open", "assertions": ["Right"]},
        {"id": 2, "prompt": "Sealed", "split": "test", "assertions": ["Right"]},
    ]})
    .to_string();
    project.write("thin/SKILL.md", SKILL);
    project.write("thin/evals/evals.json", &evals);
    project.run("init thin --add 4").exits(0);
    assert_eq!(project.skill("eval thin")["passed"], 6);
    assert_eq!(project.read("thin/evals/evals.json"), evals);
    let prompt = &server.calls()[0].prompt;
    assert_has(prompt, "Open");
    assert!(!prompt.contains("Sealed"), "{prompt}");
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

#[test]
fn cases_can_be_added_to_those_of_the_skills_plugin() {
    let server = drafter();
    let project = Project::new(&server);
    project.write("plug/.claude-plugin/plugin.json", "{}");
    project.write("plug/skills/demo/SKILL.md", SKILL);
    project.write("plug/evals/one/prompt.md", "Open");
    project.write("plug/evals/one/graders/g.md", "---\ntype: llm\n---\nRight");
    project.run("init plug/skills/demo --add 4").exits(0);
    assert_eq!(project.skill("eval plug")["passed"], 5);
}
