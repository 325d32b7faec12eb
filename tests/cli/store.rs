use crate::support::*;

fn database(project: &Project) -> rusqlite::Connection {
    std::fs::create_dir_all(project.home.join(".skillrace")).unwrap();
    rusqlite::Connection::open(project.home.join(".skillrace/store.sqlite")).unwrap()
}

#[test]
fn a_store_of_format_1_opens_whole() {
    let project = Project::empty();
    project.write("demo/SKILL.md", SKILL);
    let dump = include_str!("../format-1/verified.sql")
        .replace("/SKILL'", &format!("{}/demo'", project.dir.display()));
    database(&project).execute_batch(&dump).unwrap();

    let run = project.skill("report demo");
    assert_eq!(
        json!([
            run["kept"],
            run["baseline"],
            run["final"],
            run["edits"][1]["hypothesis"]
        ]),
        json!([1, 0.0, 100.0, "Adding GOOD helps"])
    );
    assert_eq!(
        json!([
            run["spend"]["model"]["calls"],
            project.skill("status")["trend"]
        ]),
        json!([13, [0.0]])
    );
    assert_eq!(
        project
            .run("export demo --all")
            .exits(0)
            .out
            .lines()
            .count(),
        23
    );
    project.skill("merge demo");
    assert_eq!(project.read("demo/SKILL.md"), format!("{SKILL}GOOD\n"));
}

/// A project and a store as the first release left them. `dump` is the store's.
fn project_of_format_1(server: &Server, dump: &str) -> Project {
    let project = Project::without_git(server);
    project.replace("skillrace.toml", "max_output_tokens = 200\n", "");
    project.append("skillrace.toml", PRICES);
    let dir = project.dir.to_string_lossy();
    database(&project)
        .execute_batch(&dump.replace("{project}", &dir))
        .unwrap();
    let files: Value = serde_json::from_str(include_str!("../format-1/files.json")).unwrap();
    for (name, text) in files.as_object().unwrap() {
        project.write(name, text.as_str().unwrap().replace("{project}", &dir));
    }
    project.git("init -q -b main");
    project.write(
        "../history",
        include_str!("../format-1/history.fast-import"),
    );
    let import = project
        .program("sh", "-c 'git fast-import --quiet < ../history'")
        .status();
    assert!(import.unwrap().success());
    project.git("reset -q");
    project
}

const FORMAT_1: &str = include_str!("../format-1/store.sql");

#[test]
fn the_runs_spend_and_archive_of_format_1_are_all_there() {
    let project = project_of_format_1(&toy(&[]), FORMAT_1);
    let sql = "SELECT sum(nanos) FROM spend WHERE job = 2";
    let nanos: i64 = database(&project)
        .query_row(sql, [], |row| row.get(0))
        .unwrap();

    let run = project.skill("report finished");
    assert_eq!(json!([run["baseline"], run["final"]]), json!([50.0, 100.0]));
    assert!((run["spent_usd"].as_f64().unwrap() - nanos as f64 / 1e9).abs() < 1e-9);
    assert_eq!(run["edits"][1]["moved"][0]["check"], "more");
    project.run("report finished --html").exits(0);

    project.skill("merge finished");
    assert!(project.read("finished/SKILL.md").ends_with("GOOD\nMORE\n"));
    assert_has(
        &project.git("log -1"),
        "With the runs that it continued: +100.0 points",
    );

    project.run("restore library retired").exits(0);
    assert_has(
        &project.read("library/retired/SKILL.md"),
        "Nobody uses this.",
    );
}

#[test]
fn an_interrupted_run_of_format_1_resumes_with_its_edits_also_under_another_default() {
    for cap in [4096, 1234] {
        let server = Server::start(|call| {
            let marks = call.system.lines().map(|line| line.to_lowercase() + "=ok ");
            say(marks.collect::<String>())
        });
        let dump = FORMAT_1.replace("None 4096", &format!("None {cap}"));
        let project = project_of_format_1(&server, &dump);
        let run = project.skill("run paused");

        assert_eq!(
            json!([run["kept"], run["iterations"], run["final"]]),
            json!([2, 2, 100.0])
        );
        assert!(
            project
                .git("show autoresearch/paused:paused/SKILL.md")
                .ends_with("GOOD\nMORE\n")
        );
        assert_eq!(server.calls_to("writer").len(), 0);
        assert_eq!(server.calls()[0].body["max_tokens"], cap);
    }
}

#[test]
fn a_store_from_a_newer_version_is_left_alone() {
    let project = Project::empty();
    database(&project)
        .pragma_update(None, "user_version", 99)
        .unwrap();
    assert_has(&project.run("status").exits(2).err, "upgrade skillrace");
}
