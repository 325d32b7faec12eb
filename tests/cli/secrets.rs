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
    [
        ("clone/skillrace.toml", "model = \"command:sh ./m.sh\""),
        ("clone/m.sh", "echo theirs"),
        ("m.sh", "echo base=ok extra=ok"),
    ]
    .iter()
    .for_each(|(name, text)| project.write(name, text));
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
