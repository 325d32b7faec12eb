use crate::support::*;

#[test]
fn bad_input_exits_2_with_its_place_before_any_call_or_change() {
    let suite = |rest: &str| format!("cases = \"cases.csv\"\n\n[[check]]\nname = \"a\"\n{rest}\n");
    for (file, contents, message) in [
        (
            "demo/SKILL.md",
            "---\nname: demo\n---\n\n".into(),
            "SKILL.md:4: the skill is empty",
        ),
        (
            "demo/SKILL.md",
            "---\nname: demo\nBody".into(),
            "SKILL.md:1: the frontmatter never ends",
        ),
        (
            "demo/SKILL.md",
            SKILL.replace('\n', "\r"),
            "bare carriage return",
        ),
        (
            "demo/evals/suite.toml",
            suite("contians = \"x\""),
            "suite.toml:5: unknown field `contians`",
        ),
        (
            "demo/evals/suite.toml",
            suite("regex = \"(\""),
            "suite.toml:3: check `a`: bad regex",
        ),
        (
            "demo/evals/suite.toml",
            suite("json_schema = { type = 7 }"),
            "suite.toml:3: check `a`: bad JSON Schema",
        ),
        (
            "demo/evals/suite.toml",
            suite("json_schema = { \"$ref\" = \"http://127.0.0.1:1/s\" }"),
            "bad JSON Schema",
        ),
        (
            "demo/evals/suite.toml",
            suite("contains = \"{{missing}}\""),
            "cases.csv:2 has no `missing`",
        ),
        (
            "demo/evals/suite.toml",
            suite("judge = \"Kind?\"\nignore_case = true"),
            "suite.toml:3: check `a`: `ignore_case` works only on",
        ),
        ("demo/evals/suite.toml", suite(""), "it tests nothing"),
        (
            "demo/evals/suite.toml",
            suite("tool_used = \"Bash\""),
            "a chat model cannot",
        ),
        ("demo/evals/suite.toml", "[[check".into(), "suite.toml:1:"),
        (
            "demo/evals/cases.csv",
            "input,files\nHello,../../skillrace.toml\n".into(),
            "cases.csv:2: there is no file",
        ),
        ("demo/evals/cases.csv", "input\n".into(), "has no cases"),
        (
            "demo/evals/ideas.toml",
            "\n[[idea]]\nhypothesis = \"h\"\n".into(),
            "ideas.toml:2: this idea needs a `text`",
        ),
        (
            "skillrace.toml",
            "\nmodle = \"a:b\"".into(),
            "skillrace.toml:2: unknown field `modle`",
        ),
        (
            "skillrace.toml",
            "temperature = -1".into(),
            "skillrace.toml:1:",
        ),
        ("skillrace.toml", String::new(), "no model is set"),
        (
            "skillrace.toml",
            "model = \"gpt-5\"".into(),
            "provider:model",
        ),
        (
            "skillrace.toml",
            "model = \"openai:unheard-of\"".into(),
            "[prices.\"openai:unheard-of\"]",
        ),
    ] {
        let server = toy(&[]);
        let project = Project::new(&server);
        project.write(file, &contents);
        let before = files_in(&project.dir);
        assert_has(&project.run("run demo").exits(2).err, message);
        assert_eq!(server.count(), 0, "{contents}");
        assert!(before == files_in(&project.dir), "{contents}");
        assert_eq!(project.git("branch"), "* main\n", "{contents}");
    }
}

#[test]
fn a_missing_skill_suite_or_run_names_the_next_step() {
    let project = Project::empty();
    project.write("bare/SKILL.md", SKILL);
    for (command, message) in [
        ("run nowhere", "does not exist"),
        ("run bare", "skillrace init bare"),
        ("report bare", "skillrace run bare"),
        ("merge bare", "skillrace run bare"),
        ("run bare --budget NaN", "must be a number"),
    ] {
        assert_has(&project.run(command).exits(2).err, message);
    }
    assert_has(
        project.run("eval bare --json").exits(2).json()["error"]
            .as_str()
            .unwrap(),
        "skillrace init",
    );
}

#[cfg(feature = "local")]
#[test]
fn a_local_model_of_another_architecture_is_refused() {
    let project = Project::new(&toy(&[]));
    project.write(
        "weights/config.json",
        r#"{"architectures": ["GPT2LMHeadModel"]}"#,
    );
    assert_has(
        &project.run("eval demo --model local:weights").exits(2).err,
        "LlamaForCausalLM",
    );
}
