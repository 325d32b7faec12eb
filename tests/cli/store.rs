use crate::support::*;

fn database(project: &Project) -> rusqlite::Connection {
    std::fs::create_dir_all(project.home.join(".skillrace")).unwrap();
    rusqlite::Connection::open(project.home.join(".skillrace/store.sqlite")).unwrap()
}

#[test]
fn a_store_of_format_1_opens_whole() {
    let project = Project::empty();
    project.write("demo/SKILL.md", SKILL);
    let dump = include_str!("../store-format-1.sql")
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

#[test]
fn a_store_from_a_newer_version_is_left_alone() {
    let project = Project::empty();
    database(&project)
        .pragma_update(None, "user_version", 99)
        .unwrap();
    assert_has(&project.run("status").exits(2).err, "upgrade skillrace");
}
