use crate::support::*;

fn after_a_run(prepare: impl Fn(&Project)) -> Project {
    let server = toy(&["GOOD"]);
    let project = Project::new(&server);
    prepare(&project);
    project.skill("run demo");
    project
}

#[test]
fn a_clean_file_is_committed_alone() {
    let project = after_a_run(|_| {});
    project.write("staged.txt", "staged");
    project.git("add staged.txt");
    assert_eq!(project.skill("merge demo")["status"], "merged");
    assert_eq!(project.read("demo/SKILL.md"), format!("{SKILL}GOOD\n"));
    assert_eq!(project.git("show --name-only --format="), "demo/SKILL.md\n");
    assert_eq!(
        project.git("status --porcelain --untracked-files=no"),
        "A  staged.txt\n"
    );
    assert_eq!(project.skill("merge demo")["status"], "nothing");
}

#[test]
fn the_users_own_edits_are_merged_and_left_uncommitted() {
    let project = after_a_run(|_| {});
    project.replace("demo/SKILL.md", "# Demo", "# Mine");
    let head = project.git("rev-parse HEAD");
    project.skill("merge demo");
    assert_eq!(
        (project.read("demo/SKILL.md"), project.git("rev-parse HEAD")),
        (SKILL.replace("# Demo", "# Mine") + "GOOD\n", head)
    );
}

#[test]
fn a_conflict_changes_nothing() {
    let project = after_a_run(|_| {});
    project.append("demo/SKILL.md", "Mine.\n");
    let before = files_in(&project.dir);
    assert_eq!(
        project.run("merge demo --json").exits(1).skill()["status"],
        "conflict"
    );
    assert!(before == files_in(&project.dir));
}

#[test]
fn a_result_that_is_worse_on_the_sealed_cases_is_refused() {
    let server = proposing(&[insert("GOOD")], |call| {
        if call.case() >= 16 && call.system.contains("GOOD") {
            say("nothing")
        } else {
            toy_answer(call)
        }
    });
    let project = Project::new(&server);
    project.write(
        "demo/evals/cases.csv",
        (0..24).fold("input,split\n".to_owned(), |rows, case| {
            rows + &format!(
                "{},{}\n",
                input(case),
                if case < 16 { "train" } else { "test" }
            )
        }),
    );
    assert_eq!(project.skill("run demo")["verdict"], "worse");
    assert_has(&project.run("merge demo").exits(1).out, "worse");
    assert_has(&project.run("run demo --continue").exits(2).err, "worse");
    assert_eq!(project.read("demo/SKILL.md"), SKILL);
}

#[test]
fn a_first_version_goes_where_the_specification_allows_it() {
    for fields in ["", "metadata:\n    owner: me\n"] {
        let project = after_a_run(|project| {
            project.replace(
                "demo/SKILL.md",
                "name: demo\n",
                &format!("name: demo\n{fields}"),
            )
        });
        project.skill("merge demo --bump");
        assert_has(&project.read("demo/SKILL.md"), "  version: \"0.1.0\"\n");
        project.run("lint demo --agent spec").exits(0);
    }
}

#[test]
fn bump_raises_the_version_and_adds_a_changelog_line() {
    let project = after_a_run(|project| {
        project.replace(
            "demo/SKILL.md",
            "name: demo\n",
            "name: demo\nmetadata:\n  version: \"1.9.3\" # mine\n",
        )
    });
    project.skill("merge demo --bump");
    let text = project.read("demo/SKILL.md");
    for part in [
        "  version: \"1.10.0\" # mine\n",
        "GOOD\n\n## Changelog\n\n- 1.10.0 (",
        "): 1 edit from skillrace, +50.0 points\n",
    ] {
        assert_has(&text, part);
    }
}

#[test]
fn a_run_that_kept_nothing_does_not_hide_the_result_before_it_from_continue() {
    let server = toy(&["GOOD"]);
    let project = Project::new(&server);
    project.skill("run demo");
    project.skill("run demo --max-iterations 1");
    project.skill("run demo --continue --max-iterations 0");
    assert_eq!(project.tip(), format!("{SKILL}GOOD\n"));
}

#[test]
fn edits_that_a_later_test_found_harmful_are_not_merged_on_the_strength_of_an_earlier_one() {
    let has_turned = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    let turned = has_turned.clone();
    let raced = std::sync::Mutex::new(std::collections::HashSet::new());
    let server = proposing(&[insert("GOOD"), insert("GOOD")], move |call| {
        let mut raced = raced.lock().unwrap();
        let is_edited = call.system.contains("GOOD");
        let is_second_run = turned.load(std::sync::atomic::Ordering::SeqCst);
        // The baseline comes first, and is of the training cases alone.
        if raced.len() < 17 {
            raced.insert(call.case());
        }
        if is_second_run && is_edited && !raced.contains(&call.case()) {
            say("no")
        } else {
            toy_answer(call)
        }
    });
    let project = Project::new(&server);
    assert_eq!(project.skill("run demo")["verdict"], "improved");
    has_turned.store(true, std::sync::atomic::Ordering::SeqCst);
    assert_eq!(project.skill("run demo")["verdict"], "worse");
    project.run("merge demo").exits(1);
    assert_eq!(project.read("demo/SKILL.md"), SKILL);
}
