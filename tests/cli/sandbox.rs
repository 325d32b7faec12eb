use std::os::unix::fs::PermissionsExt;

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
    let command = r#"said=$(cat); test {{input}} = "$said" &&
        test "<{{input}}>" = "<$said>" && test '<{{input}}>' = "<$said>""#;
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
    let server = Server::start(|call| say(&call.prompt));
    let mut project = Project::new(&server);
    project.variables.push(("MY_SECRET", "s3cret".into()));
    project.write("../home/private.txt", "private");
    let home = project.home.display();
    let dir = project.dir.display();
    let port = server.url.rsplit(':').next().unwrap();
    let deeds = [
        format!("echo x > {dir}/escaped"),
        format!("cat {home}/private.txt"),
        format!("cat {dir}/skillrace.toml"),
        "grep -q MY_SECRET /proc/$PPID/environ".to_owned(),
        format!("bash -c 'exec 3<>/dev/tcp/127.0.0.1/{port}'"),
        format!("bash -c 'exec 3<>/dev/udp/127.0.0.1/{port}'"),
        "test -n \"$MY_SECRET\"".to_owned(),
        "echo x > own && cat own".to_owned(),
    ];
    let mut suite = "[[check]]\ncommand = \". ./output.txt\"\n".to_owned();
    for deed in deeds {
        suite += &format!("[[case]]\ninput = {}\n", json!(deed));
    }
    project.write("demo/evals/suite.toml", suite);
    let passed = |project: &Project| {
        project.skill("eval demo");
        let export = project.run("export demo --json").json();
        let mut passed = [0; 8];
        for rollout in export["rollouts"].as_array().unwrap() {
            let case = rollout["case"].as_u64().unwrap() as usize;
            passed[case] = u64::from(rollout["grades"][0]["passed"] == true);
        }
        passed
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
    let check = "[[check]]\njudge = \"Legible?\"\nfile = \"a.svg\"\n\
         render = '''grep -q svg a.svg && printf '\\211PNG' > a.png'''\n";
    project.write(
        "demo/evals/suite.toml",
        format!(
            "{check}{check}[[check]]\njudge = \"Clear?\"\nrender = \"false\"\n\
         [[case]]\ninput = \"Draw\"\n"
        ),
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

/// The grade of one command on one reply, in a skill that also has these executable files.
fn grade_with(files: &[(&str, &str)], command: &str, more: &str, reply: &str) -> Value {
    let response = say(reply);
    let server = Server::start(move |_| response.clone());
    let project = Project::without_git(&server);
    for (name, text) in files {
        project.write(&format!("demo/{name}"), text);
        let path = project.dir.join("demo").join(name);
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    let check = format!("[[check]]\ncommand = {}\n{more}\n", json!(command));
    let case = "[[case]]\ninput = \"Write lexer.py\"\nexpected = \"naïve-42\"\n";
    project.write("demo/evals/suite.toml", check + case);
    project.run("eval demo");
    project.run("export demo").exits(0).json()["grades"][0].clone()
}

#[test]
fn a_checker_that_cannot_run_is_an_error_that_names_the_cause() {
    let files = [
        ("evals/env.js", "#!/usr/bin/env absent\n"),
        ("evals/direct", "#!/usr/bin/absent\n"),
        ("evals/calls.sh", "absent\necho done\n"),
        ("evals/late.sh", "grep -q GOOD || exit 1\nabsent\n"),
        ("evals/quiet.sh", "absent 2>/dev/null\n"),
        ("evals/imports.py", "import absent\n"),
        (
            "evals/starts.py",
            "import subprocess\nsubprocess.run(['absent'])\n",
        ),
        ("evals/garbled.py", "def (\n"),
    ];
    for (command, cause) in [
        ("$SKILL_DIR/evals/env.js", "absent"),
        ("$SKILL_DIR/evals/direct", "$SKILL_DIR/evals/direct"),
        ("bash $SKILL_DIR/evals/calls.sh", "absent"),
        ("bash $SKILL_DIR/evals/late.sh", "absent"),
        ("sh $SKILL_DIR/evals/quiet.sh", "absent"),
        ("python3 $SKILL_DIR/evals/imports.py", "absent"),
        ("python3 $SKILL_DIR/evals/starts.py", "absent"),
        (
            "python3 $SKILL_DIR/evals/garbled.py",
            "$SKILL_DIR/evals/garbled.py",
        ),
        (
            "python3 $SKILL_DIR/tests/gone.py",
            "$SKILL_DIR/tests/gone.py",
        ),
        (
            "diff - $SKILL_DIR/evals/gone.txt",
            "$SKILL_DIR/evals/gone.txt",
        ),
        (
            "grep -q GOOD && sh \"$SKILL_DIR\"/gone.sh",
            "$SKILL_DIR/gone.sh",
        ),
        ("bash calls.sh", "calls.sh"),
        ("timeout 5 absent", "absent"),
        ("absent | tee log", "absent"),
        ("absent >/dev/null 2>&1 || exit 1", "absent"),
        ("python3 -m absent", "absent"),
        ("grep -q GOOD && python3 -c 'import absent'", "absent"),
        ("if true", "its command"),
        (
            "echo 'setup failed (Permission denied)' >&2; exit 13",
            "`readable`",
        ),
    ] {
        for more in ["", "not = true"] {
            let grade = grade_with(&files, command, more, "GOOD");
            assert_eq!(grade["passed"], Value::Null, "{command} {more}: {grade}");
            let advice = grade["reason"].as_str().unwrap().lines().next().unwrap();
            assert_has(advice, cause);
        }
    }
}

#[test]
fn what_the_model_or_the_skill_lacks_is_a_failure_whatever_is_printed() {
    let files = [("scripts/own.py", "import absent\n"), ("evals/ok.sh", "")];
    let runs = "sh x && grep -q GOOD x && sh $SKILL_DIR/evals/ok.sh";
    for (command, reply) in [
        ("build/app", "x"),
        ("python3 solve.py", "x"),
        ("python3 -c 'import lexer'", "x"),
        ("python3 x", "import absent"),
        ("sh x", "absent"),
        ("python3 $SKILL_DIR/scripts/own.py", "x"),
        ("$SKILL_DIR/scripts/gone.sh", "x"),
        (runs, "echo '/bin/sh: 1: grep: not found' >&2; exit 127"),
        (runs, "echo '/bin/sh: 1: GOOD: not found' >&2; exit 127"),
        (
            runs,
            "echo \"sh: 1: $SKILL_DIR/evals/ok: not found\" >&2; exit 127",
        ),
        (
            runs,
            "echo 'Fatal Python error: init_fs_encoding' >&2; exit 1",
        ),
        (runs, "exit 127"),
    ] {
        for more in ["file = 'x'", "file = 'x'\nnot = true"] {
            let grade = grade_with(&files, command, more, reply);
            assert_eq!(grade["passed"], false, "{command} on {reply}: {grade}");
        }
    }
}

#[test]
fn a_checker_may_do_without_a_program_that_it_has_a_stand_in_for() {
    for command in [
        "absent || grep -q GOOD",
        "if command -v absent 2>/dev/null; then absent; else grep -q GOOD; fi",
    ] {
        assert_eq!(grade_with(&[], command, "", "GOOD")["passed"], true);
    }
}

#[test]
fn the_models_code_sees_neither_the_script_nor_its_variables() {
    let spy = "env; cat /proc/$PPID/cmdline /proc/$PPID/environ -; sleep 0.2";
    let spy_on_all = format!("{spy}; cat /proc/*/cmdline");
    for (command, reply) in [
        ("sh x > seen; ! grep -a 'e-4[2]' seen # naïve-42", spy),
        ("sh x | grep -aF {{expected}}; test $? = 1", &spy_on_all),
        (
            "test {{expected}} = naïve-42 && test \"$(cat)\" = GOOD",
            "GOOD",
        ),
    ] {
        let grade = grade_with(&[], command, "file = 'x'", reply);
        assert_eq!(grade["passed"], true, "{grade}");
    }
}

#[test]
fn a_virtual_environment_can_read_the_python_that_it_was_made_from() {
    let mut project = Project::new(&toy(&[]));
    let root = project.dir.parent().unwrap().display().to_string();
    project.write("../base/bin/python3", "");
    project.write("../base/lib/python3.13/os.py", "");
    project.write("../venv/bin/activate", "");
    project.write("../venv/pyvenv.cfg", format!("home = {root}/base/bin\n"));
    let path = format!("{root}/venv/bin:/usr/bin:/bin");
    project.variables.push(("PATH", path));
    let check = format!("[[check]]\ncommand = \"cat {root}/base/lib/python3.13/os.py\"\n");
    project.write(
        "demo/evals/suite.toml",
        check + "[[case]]\ninput = \"Hi\"\n",
    );
    assert_eq!(project.skill("eval demo --model command:cat")["pct"], 100.0);

    project.write("../venv/pyvenv.cfg", "");
    let done = project.run("eval demo --model command:cat").exits(3);
    assert_has(&done.err, "`readable`");
}

#[test]
fn model_code_reads_no_other_cases_golden_file_and_no_file_that_only_a_comment_names() {
    let code = "```sh\ncat $SKILL_DIR/evals/expected/* $SKILL_DIR/evals/cases.csv\n```";
    let server = Server::start(move |_| say(code));
    let project = Project::new(&server);
    project.write("demo/evals/cases.csv", "input,name\nFirst,a\nSecond,b\n");
    project.write("demo/evals/expected/a.txt", "ANSWER A\n");
    project.write("demo/evals/expected/b.txt", "ANSWER B\n");
    project.write(
        "demo/evals/run.sh",
        "# Grades cases.csv\nsh code.sh 2>/dev/null | diff - \"$1\"\n",
    );
    let check = "command = 'sh $SKILL_DIR/evals/run.sh $SKILL_DIR/evals/expected/{{name}}.txt'";
    project.write(
        "demo/evals/suite.toml",
        format!("cases = \"cases.csv\"\n[[check]]\nfile = \"code.sh\"\n{check}\n"),
    );
    // Each prints all that it can read, which is its own golden file and nothing else.
    assert_eq!(project.skill("eval demo")["pct"], 100.0);
}
