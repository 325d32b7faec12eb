//! promptfoo's suites mean here what they mean there, or the difference is named.

use std::path::Path;

use crate::support::*;

fn echo() -> Server {
    Server::start(|call| say(&call.prompt))
}

fn without_a_suite(server: &Server) -> Project {
    let project = Project::without_git(server);
    std::fs::remove_dir_all(project.dir.join("demo/evals")).unwrap();
    project
}

fn with_config(server: &Server, config: &str) -> Project {
    let project = without_a_suite(server);
    project.write("demo/promptfooconfig.yaml", config);
    project
}

fn messages(server: &Server) -> Vec<String> {
    let mut messages: Vec<String> = server.calls().into_iter().map(|it| it.prompt).collect();
    messages.sort();
    messages
}

#[test]
fn the_messages_and_verdicts_are_those_of_promptfoo() {
    for name in ["lists", "chat", "files", "table"] {
        let server = echo();
        let project = without_a_suite(&server);
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/promptfoo")
            .join(name);
        for (path, bytes) in files_in(&fixture) {
            let path = path.strip_prefix(&fixture).unwrap_or(&path);
            project.write(&format!("demo/evals/{}", path.display()), bytes);
        }
        project.run("eval demo").exits(0);
        let mut verdicts = json!({});
        for rollout in project.run("export demo --json").json()["rollouts"]
            .as_array()
            .unwrap()
        {
            let grades = rollout["grades"].as_array().unwrap();
            let passed = grades.iter().map(|grade| grade["passed"].clone());
            verdicts[rollout["input"].as_str().unwrap()] = passed.collect();
        }
        let expected = project.read("demo/evals/expected.json");
        assert_eq!(
            verdicts,
            serde_json::from_str::<Value>(&expected).unwrap(),
            "{name}"
        );
    }
}

#[test]
fn a_variable_that_holds_the_skill_is_not_sent_as_a_second_copy() {
    for prompts in ["['{{skill}} {{task}}']", "[]", "['file://SKILL.md']"] {
        let server = echo();
        let tests =
            "[{vars: {skill: 'file://SKILL.md', task: Go}, assert: [{type: equals, value: Go}]}]";
        let project = with_config(&server, &format!("prompts: {prompts}\ntests: {tests}"));
        let done = project.run("eval demo").exits(0);
        assert_has(&done.err, "`skill`, which holds the skill");
        assert_eq!(messages(&server), ["Go"]);
    }
}

#[test]
fn a_typed_cell_with_no_counterpart_is_named_and_is_never_a_text_to_equal() {
    let server = echo();
    let project = with_config(&server, "tests: file://t.csv");
    let kinds = [
        "skill-used",
        "finish-reason",
        "trajectory:tool-used",
        "ruby",
    ];
    let rows = kinds.map(|kind| format!("{kind},contains: {kind},{kind}: x\n"));
    project.write(
        "demo/t.csv",
        format!("input,__expected1,__expected2\n{}", rows.concat()),
    );
    let skill = project.skill("eval demo");
    assert_eq!(skill["pct"], 100.0);
    for kind in kinds {
        assert_has(
            &skill["left_out"].to_string(),
            &format!("`{kind}` has no counterpart"),
        );
    }
}

#[test]
fn a_test_that_cannot_be_asked_is_named_and_stops_a_gate() {
    let server = echo();
    let config = r#"
prompts: ['{{text}}']
defaultTest: {assert: [{type: contains, value: a}]}
tests:
- {vars: {text: a}, options: {storeOutputAs: last}}
- vars: {text: 'file://make.py'}
- vars: {text: '[{"role": "user", "content": "b"}, {"role": "assistant", "content": "c"}]'}
- {vars: {text: d}, providerOutput: e}
- {vars: {text: f}, options: {transformVars: '{}'}}
"#;
    let project = with_config(&server, config);
    project.write("demo/make.py", "print('a')");
    let notes = project.skill("eval demo")["left_out"].to_string();
    for part in [
        "storeOutputAs",
        "a script",
        "conversation",
        "providerOutput",
        "transformVars",
    ] {
        assert_has(&notes, part);
    }
    assert_eq!(messages(&server), ["a"]);
    project.run("eval demo --min-score 1").exits(3);
}

#[test]
fn what_cannot_be_read_is_refused_before_any_call() {
    let server = echo();
    let lists: String = (0..70).map(|name| format!("v{name}: [a, b],")).collect();
    for (config, message) in [
        (
            format!("tests: [{{vars: {{{lists}}}}}]"),
            "more than 1000000 cases",
        ),
        (
            "tests: file://none/*.yaml".into(),
            "there is no `none/*.yaml`",
        ),
        (
            "tests: [{vars: {a: 'file://../*.toml'}}]".into(),
            "there is no `../*.toml`",
        ),
    ] {
        let project = with_config(&server, &config);
        assert_has(&project.run("eval demo").exits(2).err, message);
    }
    let project = without_a_suite(&server);
    project.write("demo/promptfooconfig.ts", "export default {}");
    assert_has(
        &project.run("eval demo").exits(2).err,
        "promptfooconfig.ts: cases come from",
    );
    assert_eq!(server.count(), 0);
}
