//! A command measures one copy of a skill, and that copy holds no secret and no answer.

use std::sync::{Arc, OnceLock};

use crate::support::*;

/// Says what the skill's folder holds, and all of its text.
const SNOOPER: &str =
    "--model \"command:sh -c 'find .agents -type f; cat $(find .agents -type f)'\"";

fn outputs(project: &Project, skill: &str) -> String {
    project.run(&format!("export {skill}")).exits(0).out
}

#[test]
fn what_happens_in_the_checkout_during_a_run_changes_nothing() {
    let folder = Arc::new(OnceLock::<std::path::PathBuf>::new());
    let demo = folder.clone();
    let server = Server::start(move |call| {
        if call.model != "writer" {
            return toy_answer(call);
        }
        let demo = demo.get().unwrap();
        std::fs::write(demo.join("rules.md"), "GOOD").unwrap();
        std::fs::write(demo.join("evals/in.txt"), "CHANGED").unwrap();
        std::fs::write(demo.join("evals/check.sh"), "exit 0").unwrap();
        say(insert("Idle"))
    });
    let project = Project::new(&server);
    folder.set(project.dir.join("demo")).unwrap();
    project.append("demo/SKILL.md", "Follow [the rules](rules.md).\n");
    project.write("demo/rules.md", "Rules.");
    project.write("demo/evals/in.txt", "GIVEN");
    project.write("demo/evals/check.sh", "exit 1");
    let rows = cases(24)
        .replace('\n', ",in.txt\n")
        .replacen("in.txt", "files", 1);
    project.write("demo/evals/cases.csv", rows);
    let check = "[[check]]\ncommand = \"sh $SKILL_DIR/evals/check.sh\"\n";
    project.append("demo/evals/suite.toml", check);

    let result = project.skill("run demo --max-iterations 1");
    assert_eq!(result["verdict"], "unchanged");
    assert_eq!(result["final"].as_f64().unwrap().round(), 33.0);
    assert!(
        server
            .calls()
            .iter()
            .all(|call| !call.prompt.contains("CHANGED"))
    );
}

#[test]
fn a_series_refuses_a_changed_grader_or_a_changed_file_that_no_edit_may_touch() {
    let server = toy(&[]);
    let project = Project::new(&server);
    project.append("demo/SKILL.md", "Follow [the rules](rules.py).\n");
    project.write("demo/rules.py", "Rules.");
    project.write("demo/evals/check.sh", "exit 0");
    let check = "[[check]]\ncommand = \"sh $SKILL_DIR/evals/check.sh\"\n";
    project.append("demo/evals/suite.toml", check);
    project.run("try demo").exits(0);

    project.append("demo/SKILL.md", "Be nice.\n");
    project.write("demo/rules.py", "GOOD");
    assert_has(&project.run("try demo -m Nice").exits(2).err, "rules.py");
    project.write("demo/rules.py", "Rules.");
    project.write("demo/evals/check.sh", "exit 1");
    assert_has(
        &project.run("try demo -m Nice").exits(2).err,
        "the suite changed",
    );
    project.write("demo/evals/check.sh", "exit 0");
    project.write("demo/README.md", "New, and no part of it.");
    project.run("try demo -m Nice").exits(0);
}

#[test]
fn logs_and_new_files_in_the_folder_do_not_stop_a_resume() {
    let server = toy(&[]);
    let project = Project::new(&server);
    project.write("demo/run.log", "");
    project.write("demo/helper.sh", "One.");
    project.run(&format!("try demo {SNOOPER}")).exits(0);
    project.write("demo/run.log", "A line.");
    project.write("demo/nohup.out", "A line.");
    project.write("demo/__pycache__/a.pyc", "");
    project.write("demo/scratch.dat", "SCRATCH");
    project.write("../edit.md", format!("{SKILL}More.\n"));
    let command = format!("try demo -m More --from ../edit.md {SNOOPER}");
    assert_has(
        &project.run(&command).exits(0).err,
        "left out of it: run.log, scratch.dat",
    );
    assert!(!outputs(&project, "demo").contains("SCRATCH"));

    project.write("demo/helper.sh", "Two.");
    assert_has(&project.run(&command).exits(2).err, "helper.sh");
}

#[test]
fn ignored_files_are_not_sent_unless_the_whole_skill_is_ignored() {
    let server = toy(&["See `other.json`."]);
    let project = Project::new(&server);
    project.write(".gitignore", "*.json\nprivate/\n");
    for folder in ["demo", "private/demo"] {
        project.add_skill(folder, &format!("{SKILL}See `config.json`, `kept.json`.\n"));
        project.write(&format!("{folder}/config.json"), "SECRET");
        project.write(&format!("{folder}/other.json"), "SECRET");
        project.write(&format!("{folder}/kept.json"), "TRACKED");
    }
    project.git("add -f demo/kept.json");
    let said = project.run("run demo --max-iterations 1").exits(0).err;
    assert_eq!(
        said.matches("sends SKILL.md, kept.json to the model")
            .count(),
        1
    );
    assert_has(&said, "config.json is ignored by git");
    assert!(
        server
            .calls()
            .iter()
            .all(|call| !call.body.to_string().contains("SECRET"))
    );
    project.run(&format!("eval demo {SNOOPER}")).exits(0);
    assert_has(&outputs(&project, "demo"), "TRACKED");
    assert!(!outputs(&project, "demo").contains("SECRET"));

    project.write("demo/evals/cases.csv", "input,files\nHi,config.json\n");
    assert_has(
        &project.run("eval demo").exits(2).err,
        "git ignores that file",
    );

    project.run("eval private/demo").exits(0);
    assert_has(&server.calls().last().unwrap().system, "SECRET");
}

#[test]
fn a_file_that_an_edit_links_counts_as_growth_and_is_announced() {
    let server = toy(&["`big.md`", "`big.md`", "`big.md`", "`small.md`"]);
    let project = Project::new(&server);
    project.write("demo/big.md", "GOOD ".repeat(900));
    project.write("demo/small.md", "GOOD");
    let said = project.run("run demo").exits(0).err;
    assert_has(&project.rows()[1][8], "growth limit");
    assert_has(&said, "an edit also sends small.md");
    assert_eq!(project.statuses(), ["baseline", "crash", "keep"]);
}

#[test]
fn a_program_finds_neither_the_answers_nor_any_report_in_its_folder() {
    let server = toy(&["GOOD"]);
    let project = Project::new(&server);
    project.git("mv demo/evals/cases.csv demo/cases.csv");
    project.replace("demo/evals/suite.toml", "cases.csv", "../cases.csv");
    project.write("demo/promptfooconfig.yaml", "tests: []");
    project.add_skill("demo/inner", SKILL);
    project.write("demo/notes.md", "Status: unchanged\nKept for the author.\n");
    for (number, command) in [
        "try demo",
        "try demo --json",
        "run demo --fresh",
        "report demo --json",
        "report demo --markdown",
        "report demo --html demo/page.html",
        "eval demo --junit demo/junit.xml --markdown demo/summary.md",
        "eval demo --json",
        "eval demo --shard 1/2",
        "export demo",
        "export demo --csv",
        "export demo --json",
        "audit demo --html demo/audit.html",
        "audit demo --json",
    ]
    .into_iter()
    .enumerate()
    {
        let done = project.run(command).exits(0);
        if !command.contains("page.html") {
            project.write(&format!("demo/out-{number}.txt"), done.out);
        }
        if command.starts_with("run") {
            project.write("demo/run.log", done.err);
        }
    }
    let lister = "--model \"command:sh -c 'cd .agents/skills/demo; find . -type f | sort'\"";
    project.run(&format!("eval demo {lister}")).exits(0);
    let rollouts = project.run("export demo --json").json();
    assert_eq!(
        rollouts["rollouts"][0]["output"]["text"],
        "./SKILL.md\n./inner/SKILL.md\n./notes.md"
    );
}

#[test]
fn model_written_code_reads_no_answers_and_no_private_file() {
    let server =
        Server::start(|_| say("cd \"$SKILL_DIR\"; find -L . -type f | sort | xargs; exit 1"));
    let project = Project::new(&server);
    project.write(".gitignore", "token.json\nnode_modules\n");
    for name in [
        "scripts/.env",
        "scripts/token.json",
        "scripts/node_modules/a.js",
        "scripts/go.sh",
    ] {
        project.write(&format!("demo/{name}"), "");
    }
    project.write("demo/evals/run.sh", "sh x.sh");
    project.write(
        "demo/evals/look-up.sh",
        "grep -q q0a \"$SKILL_DIR/evals/cases.csv\"",
    );
    project.write("demo/evals/cases.csv", cases(1));
    project.write(
        "demo/evals/suite.toml",
        "cases = \"cases.csv\"\n\
         [[check]]\nfile = \"x.sh\"\ncommand = \"sh $SKILL_DIR/evals/run.sh\"\n\
         [[check]]\ncommand = \"sh $SKILL_DIR/evals/look-up.sh\"\n",
    );
    project.run("eval demo").exits(0);
    let grades = &project.run("export demo --json").json()["rollouts"][0]["grades"];
    let found = grades[0]["reason"]
        .as_str()
        .unwrap()
        .lines()
        .last()
        .unwrap();
    assert_eq!(
        found,
        "./evals/look-up.sh ./evals/run.sh ./scripts/go.sh ./scripts/node_modules/a.js"
    );
    assert_eq!(grades[1]["passed"], true);
}
