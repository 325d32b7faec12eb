use crate::support::*;

fn noisy() -> Server {
    Server::start(|call| {
        let rate = if call.system.contains("BAD") {
            0.45
        } else {
            0.85
        };
        say(["base", "extra"]
            .map(|check| {
                if luck((call.body["seed"].as_u64(), &call.system, check)) < rate {
                    format!("{check}=ok")
                } else {
                    "no".into()
                }
            })
            .join(" "))
    })
}

#[test]
fn eval_counts_checks_and_gates_on_a_minimum() {
    let server = toy(&[]);
    let project = Project::new(&server);
    let result = project.skill("eval demo --repeats 2 --min-score 50");
    assert_eq!(
        json!([
            result["name"],
            result["pct"],
            result["passed"],
            result["total"],
            result["errors"]
        ]),
        json!(["demo", 50.0, 48, 96, 0])
    );
    assert!(result["low"].as_f64() < Some(50.0) && result["high"].as_f64() > Some(50.0));
    assert_has(
        &project.run("eval demo --min-score 51").exits(1).out,
        "under the minimum",
    );
    project.write("demo/evals/cases.csv", "input\n");
    assert_has(&project.run("eval demo").exits(3).err, "no cases");
}

#[test]
fn against_fails_on_a_regression_in_the_skill_or_a_file_that_it_links() {
    let server = noisy();
    let project = Project::new(&server);
    project.append("demo/SKILL.md", "See [more](more.md).\n");
    project.write("demo/more.md", "Fine.");
    project.commit();
    assert_eq!(
        (
            project.skill("eval demo --against main")["against"]["gain"]["value"].as_f64(),
            server.count()
        ),
        (Some(0.0), 24)
    );
    project.write("demo/more.md", "Also fine.");
    project.run("eval demo --against main --seed 1").exits(0);
    project.write("demo/more.md", "BAD");
    assert_has(
        &project
            .run("eval demo --against main --seed 1")
            .exits(1)
            .out,
        "points below main",
    );
    assert_has(
        &project.run("eval demo --against nowhere").exits(2).err,
        "git knows no `nowhere`",
    );
}

#[test]
fn a_collapse_never_passes_the_gate_by_a_rename_a_link_or_a_tiny_suite() {
    let changes: [fn(&Project); 4] = [
        |project| drop(project.git("mv demo renamed")),
        |project| {
            project.git("mv demo renamed");
            project.git("mv renamed/SKILL.md real.md");
            std::os::unix::fs::symlink("../real.md", project.dir.join("renamed/SKILL.md")).unwrap();
            project.commit();
        },
        |project| {
            project.git("mv demo renamed");
            project.write("renamed/evals/cases.csv", cases(1));
        },
        |project| {
            project.git("mv demo renamed");
            project.write("renamed/evals/cases.csv", cases(3));
        },
    ];
    for change in changes {
        let server = toy(&[]);
        let project = Project::new(&server);
        change(&project);
        project.append("renamed/SKILL.md", "BAD\n");
        project
            .run("eval . --against main --changed-since main")
            .exits(1);
    }
}

#[test]
fn a_check_that_never_ran_or_a_misnamed_suite_is_no_pass() {
    let server = toy(&[]);
    let project = Project::new(&server);
    project.append(
        "demo/evals/suite.toml",
        &("[[check]]\ncontains = \"base\"\n".repeat(9)
            + "[[check]]\nname = \"secure\"\ncommand = \"no-such-scanner\"\n"),
    );
    assert_has(
        &project.run("eval demo").exits(3).err,
        "`secure` gave an error",
    );
    project.add_skill("other", SKILL);
    project.git("mv demo/evals/suite.toml demo/evals/siute.toml");
    assert_has(
        &project.run("eval . --changed-since main").exits(2).err,
        "suite.toml does not exist",
    );
}

#[test]
fn without_skill_shows_its_worth_and_changed_since_picks_touched_skills() {
    let server = toy(&[]);
    let project = Project::new(&server);
    project.git("checkout -q -b feature");
    assert_eq!(
        project
            .run("eval . --changed-since main --json")
            .exits(0)
            .json()["skills"],
        json!([])
    );
    project.add_skill("new", &format!("{SKILL}GOOD\n"));
    project.write("demo/SKILL.md.backup", "left by a run");
    let skills = project
        .run("eval . --changed-since main --against main --without-skill --json")
        .exits(0)
        .json()["skills"]
        .clone();
    assert_eq!(
        json!([
            skills[0]["name"],
            skills[0]["without_skill"]["gain"]["value"],
            skills[0]["against"],
            skills[1]
        ]),
        json!(["new", 50.0, null, null])
    );
}

#[test]
fn joined_shards_say_what_one_run_says() {
    let server = noisy();
    let project = Project::priced(&server);
    project.append("demo/SKILL.md", "Other words.\n");
    for seed in 1..5 {
        let flags =
            format!("demo --against main --without-skill --min-score 99 --seed {seed} --json");
        (1..=3).for_each(|shard| {
            project.write(
                &format!("{shard}.json"),
                project
                    .run(&format!("eval {flags} --shard {shard}/3"))
                    .exits(0)
                    .out,
            )
        });
        assert_eq!(
            project
                .run("join 3.json 1.json 2.json --json")
                .exits(1)
                .skill(),
            project.run(&format!("eval {flags}")).exits(1).skill()
        );
    }
    assert_has(
        &project.run("join 1.json 2.json").exits(2).err,
        "shard 3/3 is missing",
    );
    assert_has(
        &project.run("join 1.json 1.json 2.json 3.json").exits(2).err,
        "twice",
    );
    project.append("demo/SKILL.md", "Changed.\n");
    project.write(
        "3.json",
        project
            .run("eval demo --against main --without-skill --min-score 99 --shard 3/3")
            .out,
    );
    assert_has(
        &project.run("join 1.json 2.json 3.json").exits(2).err,
        "different",
    );
    assert_has(
        &project
            .run("eval demo --shard 1/3 --budget 0.015")
            .exits(3)
            .err,
        "budget of $0.0050",
    );
}

#[test]
fn the_actions_script_gates_and_writes_its_summary() {
    let server = noisy();
    let mut project = Project::new(&server);
    project.append("demo/SKILL.md", "BAD\n");
    let path = format!(
        "{}:{}",
        env!("CARGO_BIN_EXE_skillrace").trim_end_matches("skillrace"),
        std::env::var("PATH").unwrap()
    );
    let inputs = [
        ("PATH", path.as_str()),
        ("SKILLS", "demo\n"),
        ("COMMAND", "eval"),
        ("AGAINST", ""),
        ("MIN_SCORE", "90"),
        ("BUDGET", "1"),
        ("GITHUB_STEP_SUMMARY", "summary.md"),
        ("SKILLRACE_TRUST_PROJECT", "false"),
    ];
    project
        .variables
        .extend(inputs.map(|(name, value)| (name, value.to_owned())));
    Done::from(
        project
            .program(
                concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/action.sh"),
                "",
            )
            .output()
            .unwrap(),
    )
    .exits(1);
    assert_has(&project.read("summary.md"), "FAILED");
    assert_has(
        &project.read("skillrace-junit.xml"),
        "under the minimum of 90",
    );
}

#[test]
fn the_action_names_an_input_that_its_command_cannot_take() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/action.sh");
    for (command, against, min_score, message) in [
        ("verify", "", "90", "takes no min-score or against"),
        ("verify", "main", "", "takes no min-score or against"),
        ("run", "", "", "must be eval, verify or build"),
    ] {
        let project = Project::empty();
        let mut action = project.program(script, "");
        action.envs([
            ("COMMAND", command),
            ("AGAINST", against),
            ("MIN_SCORE", min_score),
        ]);
        assert_has(&Done::from(action.output().unwrap()).exits(2).err, message);
    }
}
