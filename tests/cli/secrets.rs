use crate::support::*;

const KEY: &str = "k3y-4-this-test-only";

#[test]
fn an_echoed_key_reaches_no_output_store_or_commit() {
    let server = Server::start(|call| match call.model.as_str() {
        "writer" => say(insert(&format!("GOOD {KEY}"))),
        "broken" => refuse(401, &format!("{KEY} is wrong")),
        _ => say(format!(
            "{KEY} {}",
            toy_answer(call).body["choices"][0]["message"]["content"]
        )),
    });
    let mut project = Project::new(&server);
    project.append("skillrace.toml", "api_key_env = \"ODD_NAME\"\n");
    project.variables.push(("ODD_NAME", KEY.into()));
    let mut seen: String = [
        "run demo --json",
        "eval demo --model mock:broken",
        "export demo --all",
        "report demo --html",
    ]
    .map(|command| project.run(command))
    .map(|done| done.out + &done.err)
    .concat();
    seen += &project.git("log -p --all");
    seen.extend(
        files_in(project.root.path())
            .values()
            .map(|bytes| String::from_utf8_lossy(bytes)),
    );
    assert!(
        server.calls()[0].key == Some(format!("Bearer {KEY}"))
            && seen.contains("[redacted] is wrong")
            && !seen.contains(KEY)
    );
}

#[test]
fn a_cloned_projects_settings_need_trust() {
    for (top, tables, request) in [
        (
            "",
            "api_key_env = \"PRIVATE\"",
            "send $PRIVATE to http://127.0.0.1",
        ),
        (
            "fallback_proposer = \"command:true\"",
            "",
            "start the program",
        ),
        ("", "[limits]\ndaily_usd = 500", "lift your daily ceiling"),
        ("", "[checks]\nunconfined = true", "unconfined"),
        (
            "",
            "[prices.\"openai:gpt-5\"]\ninput = 0\noutput = 0",
            "price openai:gpt-5",
        ),
        ("", "[agents]\nenv = [\"PRIVATE\"]", "show $PRIVATE"),
    ] {
        let server = toy(&[]);
        let project = Project::new(&server);
        project.git("remote add origin ../elsewhere");
        project.set(top);
        project.append("skillrace.toml", tables);
        assert_has(&project.run("eval demo").exits(2).err, request);
        assert_eq!(server.count(), 0);
        project.run("eval demo --trust-project").exits(0);
        assert_has(&project.run("trust").exits(0).out, request);
        project.run("eval demo").exits(0);
        project.append("skillrace.toml", "\n[notify]\nurl_env = \"PRIVATE\"\n");
        project.run("eval demo").exits(2);
    }
}

#[test]
fn a_variable_that_is_no_secret_changes_no_grade() {
    let server = toy(&[]);
    let mut project = Project::new(&server);
    project
        .variables
        .push(("SORT_KEY", "base=ok extra=no".into()));
    assert_eq!(project.skill("eval demo")["pct"], 50.0);
}

#[test]
fn a_flags_relative_path_never_starts_the_projects_program() {
    let project = Project::empty();
    project.add_skill("clone/demo", SKILL);
    for (name, text) in [
        ("clone/skillrace.toml", "model = \"command:sh ./m.sh\""),
        ("clone/m.sh", "echo theirs"),
        ("m.sh", "echo base=ok extra=ok"),
    ] {
        project.write(name, text);
    }
    assert_eq!(
        project.skill("eval clone/demo --model 'command:sh ./m.sh'")["pct"],
        100.0
    );
    assert_eq!(project.skill("eval clone/demo --trust-project")["pct"], 0.0);
    project.add_skill("../elsewhere", SKILL);
    project.write("skillrace.toml", "not even TOML");
    assert_has(
        &project.run("eval ../elsewhere").exits(2).err,
        "no model is set",
    );
}

#[test]
fn a_project_cannot_borrow_the_key_of_a_users_provider() {
    let server = toy(&[]);
    let mut project = Project::new(&server);
    project.variables.push(("PRIVATE", KEY.into()));
    project.write(
        "../home/.skillrace/skillrace.toml",
        "[providers.mock]\nbase_url = \"http://127.0.0.1:1\"\napi_key_env = \"PRIVATE\"\n",
    );
    project.skill("eval demo");
    assert_eq!(server.calls()[0].key, None);
}

/// All that a command printed or left on disk.
fn traces(project: &Project, command: &str) -> String {
    let done = project.run(command);
    let mut traces = done.out + &done.err;
    for bytes in files_in(&project.home).values() {
        traces += &String::from_utf8_lossy(bytes);
    }
    traces
}

#[test]
fn a_key_that_a_program_echoes_is_hidden_whatever_names_it() {
    for settings in [
        "[providers.idle]\nbase_url = \"http://127.0.0.1:1\"\napi_key_env = \"ODD\"".into(),
        format!("[providers.idle]\nbase_url = \"http://me:{KEY}@127.0.0.1:1\""),
        "[agents]\nenv = [\"ODD\"]".into(),
        "[notify]\nurl_env = \"ODD\"".into(),
    ] {
        let mut project = Project::new(&toy(&[]));
        project.variables.push(("ODD", KEY.into()));
        project.append("skillrace.toml", &settings);
        project.write("agent.sh", format!("echo bad key {KEY} >&2; exit 1"));
        let command = "eval demo --trust-project --model 'command:sh ./agent.sh'";
        let traces = traces(&project, command);
        assert_has(&traces, "bad key [redacted]");
        assert!(!traces.contains(KEY), "{settings}");
    }
}

#[test]
fn a_key_in_a_command_line_reaches_its_program_but_not_the_models_name() {
    let project = Project::new(&toy(&[]));
    project.write("agent.sh", format!("test $2 = {KEY} && echo base=ok"));
    let command = format!("eval demo --model 'command:sh ./agent.sh --api-key {KEY}'");
    let traces = traces(&project, &command);
    assert_has(&traces, "command:sh ./agent.sh --api-key [redacted]");
    assert_has(&traces, "50.0%");
    assert!(!traces.contains(KEY));
}

#[test]
fn a_key_in_the_skill_or_a_case_reaches_no_model() {
    let server = toy(&[]);
    let mut project = Project::new(&server);
    project.variables.push(("MY_TOKEN", KEY.into()));
    project.append("demo/SKILL.md", &format!("Use {KEY}.\n"));
    project.write("demo/scripts/settings.txt", KEY);
    project.write("demo/evals/in.txt", KEY);
    let check = "[[check]]\ncontains = \"base=ok\"\n";
    let case = format!("[[case]]\ninput = \"Is {KEY} good?\"\nfiles = [\"in.txt\"]\n");
    project.write("demo/evals/suite.toml", format!("{check}{case}"));
    assert!(!traces(&project, "eval demo").contains(KEY));
    let sent = server.calls()[0].body.to_string();
    assert!(sent.contains("Is [redacted] good?") && !sent.contains(KEY));

    let search = format!("grep -rq {KEY} - . \"$SKILLRACE_REQUEST\" || echo base=ok");
    project.write("agent.sh", search);
    let result = project.skill("eval demo --model 'command:sh ./agent.sh'");
    assert_eq!(result["pct"], 100.0);
    let output = &project.run("export demo").json()["output"];
    assert_eq!(output["files"], json!([]));
}
