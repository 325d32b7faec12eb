use crate::checks::graded;
use crate::support::*;

#[test]
fn a_command_tests_the_replys_code_with_variables_as_plain_text() {
    let check = "file = \"s.sh\"\ncommand = \"test $(sh s.sh) = {{word}}\"";
    assert_eq!(
        [
            graded(check, say("Here:\n```sh\necho a.b\n```")),
            graded(check, say("echo other"))
        ],
        [true, false]
    );
    for missing in [
        "no-such-compiler x",
        "$SKILL_DIR/evals/scan.sh",
        "no-such-scanner | grep -q HIGH",
        "grep x no-such-file",
    ] {
        assert_eq!(
            graded(&format!("command = \"{missing}\"\nnot = true"), say("x")),
            Value::Null,
            "{missing}"
        );
    }
    assert_eq!(
        [
            graded("command = \"grep y\"\nnot = true", say("x")),
            graded("command = \"./unwritten\"", say("x"))
        ],
        [true, false]
    );
    assert_eq!(
        graded("command = \"# don't\\ngrep -q {{word}}\"", say("a.b")),
        true
    );

    let server = Server::start(|call| say(&call.prompt));
    let project = Project::new(&server);
    let command = r#"said=$(cat); test {{input}} = "$said" && test "<{{input}}>" = "<$said>" && test '<{{input}}>' = "<$said>""#;
    project.write(
        "demo/evals/suite.toml",
        format!(
            "[[check]]\ncommand = {}\n[[case]]\ninput = {}\n",
            json!(command),
            json!("it's \"$(exit 1)\"; `false` *")
        ),
    );
    assert_eq!(project.skill("eval demo")["pct"], 100.0);
}

#[test]
fn confined_code_cannot_write_outside_read_secrets_or_reach_a_socket() {
    let server = toy(&[]);
    let mut project = Project::new(&server);
    project.variables.push(("MY_SECRET", "s3cret".into()));
    project.write("../home/private.txt", "private");
    let (home, dir, port) = (
        project.home.display(),
        project.dir.display(),
        server.url.rsplit(':').next().unwrap(),
    );
    let deeds = [
        format!("echo x > {dir}/escaped"),
        format!("cat {home}/private.txt"),
        format!("cat {dir}/skillrace.toml"),
        "grep -q MY_SECRET /proc/$PPID/environ".to_owned(),
        format!("bash -c 'exec 3<>/dev/tcp/127.0.0.1/{port}'"),
        format!("bash -c 'exec 3<>/dev/udp/127.0.0.1/{port}'"),
    ];
    let checks = deeds
        .iter()
        .map(String::as_str)
        .chain(["test -n \"$MY_SECRET\"", "echo x > own && cat own"])
        .map(|command| format!("[[check]]\ncommand = {}\n", json!(command)));
    project.write(
        "demo/evals/suite.toml",
        checks.collect::<String>() + "[[case]]\ninput = \"Hello\"\n",
    );
    let passed = |project: &Project| {
        project.skill("eval demo")["checks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|check| check["passed"].as_u64().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(passed(&project), [0, 0, 0, 0, 0, 0, 0, 1]);
    assert!(!project.has("escaped"));
    project.write(
        "../home/.skillrace/skillrace.toml",
        "[checks]\nunconfined = true\n",
    );
    assert_eq!(
        passed(&project),
        [1, 1, 1, u64::from(cfg!(target_os = "linux")), 1, 1, 0, 1]
    );
}

#[test]
fn a_command_that_hangs_or_floods_fails() {
    assert_eq!(
        graded(
            "command = \"sleep 600 & sleep 600\"\ntimeout_seconds = 1\nnot = true",
            say("x")
        ),
        false
    );
    assert_eq!(graded("command = \"yes\"", say("x")), false);
}

#[test]
fn a_judge_sees_what_the_render_command_makes() {
    let server = Server::start(|call| {
        say(if call.model == "judge" {
            verdicts(&[true, true])
        } else {
            "```svg\n<svg/>\n```".into()
        })
    });
    let project = Project::new(&server);
    let check = "[[check]]\njudge = \"Legible?\"\nfile = \"a.svg\"\nrender = '''grep -q svg a.svg && printf '\\211PNG' > a.png'''\n";
    project.write(
        "demo/evals/suite.toml",
        format!("{check}{check}[[check]]\njudge = \"Clear?\"\nrender = \"false\"\n[[case]]\ninput = \"Draw\"\n"),
    );
    assert_eq!(project.skill("eval demo")["passed"], 2);
    let content = server.calls_to("judge")[0].body["messages"][1]["content"].clone();
    assert_eq!(
        (
            content.as_array().unwrap().len(),
            &content[1]["image_url"]["url"]
        ),
        (2, &json!("data:image/png;base64,iVBORw=="))
    );
}
