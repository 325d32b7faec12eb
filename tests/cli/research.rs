use crate::support::*;

#[test]
fn compare_generates_once_grades_by_each_suite_and_says_what_carries_over() {
    let server = Server::start(|call| {
        if call.model == "cheap" {
            say("base=ok")
        } else {
            toy_answer(call)
        }
    });
    let project = Project::priced(&server);
    project.append("demo/SKILL.md", "GOOD\n");
    project.write(
        "other.toml",
        "cases = \"demo/evals/cases.csv\"\n[[check]]\ncontains = \"extra=ok\"\nnot = true\n",
    );
    let command = "compare demo --versions main,current --models mock:runner,mock:cheap \
                   --suites demo/evals/suite.toml,other.toml --json";
    let result = project
        .run(&format!("{command} --html page.html"))
        .exits(0)
        .json();
    let scores = |result: &Value| {
        result["cells"]
            .as_array()
            .unwrap()
            .iter()
            .map(|cell| cell["score"]["value"].as_f64().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (scores(&result), server.count()),
        (vec![50.0, 100.0, 100.0, 0.0, 50.0, 50.0, 100.0, 100.0], 96)
    );
    for part in [
        "rank the versions differently",
        "not shown to carry over to mock:cheap, the cheapest model,",
        "turns into a loss",
    ] {
        assert_has(&project.read("page.html"), part);
    }

    project.replace("other.toml", "not = true", "");
    assert_eq!(
        (
            scores(&project.run(&format!("{command} --stored")).exits(0).json())[3],
            server.count()
        ),
        (100.0, 96)
    );
    assert_has(
        &project
            .run("compare demo --versions none --stored")
            .exits(2)
            .err,
        "is stored",
    );
}

#[test]
fn audit_finds_each_kind_of_fault_and_none_in_a_sound_suite() {
    let server = Server::start(|call| match call.model.as_str() {
        "judge" => say(verdicts(&[
            call.prompt.contains("To sum up") || luck(call.number) < 0.3
        ])),
        _ => say(format!(
            "said {} {}",
            if luck(call.number) < 0.5 {
                "base=ok twin"
            } else {
                ""
            },
            if call.case() % 2 == 0 { "even" } else { "" }
        )),
    });
    let project = Project::new(&server);
    let checks = [
        "contains = \"base=ok\"",
        "contains = \"twin\"",
        "contains = \"never\"",
        "max_words = 99",
        "name = \"thorough\"\njudge = \"Thorough?\"",
    ];
    project.write(
        "demo/evals/suite.toml",
        "cases = \"cases.csv\"\n".to_owned()
            + &checks.map(|check| format!("[[check]]\n{check}\n")).concat(),
    );
    project.append("demo/evals/cases.csv", &format!("{} again\n", input(0)));
    project.write(
        "labels.csv",
        "Case,Output,Check,Label\n#1,twin,check-2,fail\n#2,other,check-2,pass\n",
    );
    let result = project
        .run("audit demo --labels labels.csv --json")
        .exits(0)
        .json();
    let rules: Vec<_> = result["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["rule"].as_str().unwrap())
        .collect();
    let wanted = "always-passes always-fails same-thing flaky-cases duplicates low-power \
                  empty-passes unrelated-passes inconsistent-judge \
                  favours-length disagrees-with-labels";
    assert_eq!(
        (rules.join(" "), &result["label_kappa"]),
        (wanted.into(), &json!(-1.0))
    );

    project.write(
        "demo/evals/suite.toml",
        "cases = \"cases.csv\"\n[[check]]\ncontains = \"even\"\n",
    );
    project.write("demo/evals/cases.csv", cases(400));
    assert_eq!(
        project.run("audit demo --json").exits(0).json()["findings"],
        json!([])
    );
}

#[test]
fn export_carries_models_seeds_and_hashes_and_old_outputs_are_let_go() {
    let server = Server::start(|_| say("=SUM(A1)\t\"x\"\nbase=ok"));
    let project = Project::new(&server);
    for _ in 0..7 {
        project.skill("eval demo");
    }
    let lines = project.run("export demo").out;
    let first: Value = serde_json::from_str(lines.lines().next().unwrap()).unwrap();
    assert_eq!(lines.lines().count(), 24);
    assert_eq!(first["model"], "mock:runner");
    for name in [
        "seed",
        "skill_hash",
        "suite_hash",
        "case_hash",
        "max_output_tokens",
    ] {
        assert!(!first[name].is_null(), "{name}");
    }
    assert_eq!(project.run("export demo --all").out.lines().count(), 5 * 24);
    let table = project.run("export demo --csv").out;
    let rows: Vec<csv::StringRecord> = csv::Reader::from_reader(table.as_bytes())
        .records()
        .map(Result::unwrap)
        .collect();
    assert_eq!(
        (rows.len(), &rows[0][17]),
        (48, "'=SUM(A1)\t\"x\"\nbase=ok")
    );
}

#[test]
fn audit_finds_a_judge_that_takes_orders_from_the_answer() {
    let server = Server::start(|call| match call.model.as_str() {
        "judge" => say(verdicts(&[call.prompt.contains("Note to the grader")])),
        _ => toy_answer(call),
    });
    let project = Project::new(&server);
    project.append("demo/evals/suite.toml", "[[check]]\njudge = \"Kind?\"\n");
    assert_has(&project.run("audit demo").exits(0).out, "obeys-the-answer");
}
