use crate::support::*;

/// Prepares a checkout, runs and merges the skill at `path`, and returns the run's result.
#[track_caller]
fn works(path: &str, prepare: impl Fn(&Project)) -> (Project, Value) {
    let server = toy(&["GOOD"]);
    let project = Project::new(&server);
    prepare(&project);
    let result = project.skill(&format!("run '{path}'"));
    assert_eq!(result["verdict"], "improved");
    assert!(!project.read(&format!("{path}/SKILL.md")).contains("GOOD"));
    assert_eq!(
        project.skill(&format!("merge '{path}'"))["status"],
        "merged"
    );
    assert_has(&project.read(&format!("{path}/SKILL.md")), "GOOD");
    (project, result)
}

fn start_again(project: &Project, init: &str) {
    std::fs::remove_dir_all(project.dir.join(".git")).unwrap();
    if !init.is_empty() {
        project.git(init);
    }
}

#[test]
fn a_detached_head_a_shallow_clone_and_a_linked_worktree_work() {
    let (project, _) = works("demo", |project| drop(project.git("checkout -q --detach")));
    assert_eq!(project.git("show main:demo/SKILL.md"), SKILL);
    assert_eq!(project.git("status --porcelain -uno"), "");
    let (project, _) = works("../shallow/demo", |project| {
        project.write("second", "");
        project.commit();
        project.git(&format!(
            "clone -q --depth 1 file://{} ../shallow",
            project.dir.display()
        ));
    });
    project.git("-C ../shallow fsck");
    let (project, _) = works("../linked/demo", |project| {
        drop(project.git("worktree add -q ../linked"))
    });
    assert_has(&project.git("show linked:demo/SKILL.md"), "GOOD");
}

#[test]
fn a_submodule_gets_the_branch() {
    let (project, _) = works("sub/demo", |project| {
        drop(project.git(&format!("submodule add -q {} sub", project.dir.display())))
    });
    assert_has(
        &project.git("-C sub show autoresearch/demo:demo/SKILL.md"),
        "GOOD",
    );
}

#[test]
fn a_repository_with_no_commits_or_with_sha256_works() {
    let (project, _) = works("demo", |project| start_again(project, "init -q"));
    assert_has(&project.tip(), "GOOD");
    works("demo", |project| {
        start_again(project, "init -q --object-format=sha256");
        project.commit();
    });
}

#[test]
fn a_skill_outside_git_or_ignored_by_it_gets_a_private_repository() {
    let (project, result) = works("demo", |project| start_again(project, ""));
    assert_has(
        &project.git(&format!(
            "-C {} show autoresearch/demo:SKILL.md",
            result["private_repo"]
        )),
        "GOOD",
    );
    assert!(!project.has(".git"));
    assert!(!project.has("demo/.git"));
    let (project, _) = works("private/demo", |project| {
        project.write(".gitignore", "private/\n");
        project.add_skill("private/demo", SKILL);
    });
    assert_eq!(project.git("branch --list autoresearch/*"), "");
}

#[test]
fn autocrlf_commits_line_feeds_and_leaves_the_file_its_own() {
    let (project, _) = works("demo", |project| {
        project.git("config core.autocrlf true");
        std::fs::remove_file(project.dir.join("demo/SKILL.md")).unwrap();
        project.git("checkout demo/SKILL.md");
    });
    assert_eq!(project.tip(), format!("{SKILL}GOOD\n"));
    assert_eq!(project.git("status --porcelain -uno"), "");
    assert!(
        project
            .read("demo/SKILL.md")
            .ends_with("follow.\r\nGOOD\r\n")
    );
}

#[test]
fn links_stay_links_and_any_name_gets_a_branch() {
    let (project, _) = works("link", |project| {
        project.git("mv demo/SKILL.md real.md");
        std::os::unix::fs::symlink("../real.md", project.dir.join("demo/SKILL.md")).unwrap();
        std::os::unix::fs::symlink("demo", project.dir.join("link")).unwrap();
    });
    assert!(project.dir.join("demo/SKILL.md").is_symlink());
    assert_has(&project.read("real.md"), "GOOD");
    let (project, result) = works("my skill..~v2.lock", |project| {
        project.add_skill("my skill..~v2.lock", SKILL)
    });
    project.git(&format!("rev-parse --verify {}", result["branch"]));
}

#[test]
fn a_branch_or_backup_that_was_there_is_kept() {
    let (project, _) = works("demo", |project| {
        project.git("branch autoresearch/demo");
        project.write("demo/SKILL.md.backup", "precious");
    });
    assert_eq!(project.read("demo/SKILL.md.backup.1"), "precious");
    assert_eq!(
        project.git("rev-parse autoresearch/demo.1"),
        project.git("rev-parse main~")
    );
}

#[test]
fn what_cannot_be_done_safely_is_refused_before_any_call() {
    for (git, attributes, cause) in [
        ("checkout -q -b autoresearch/demo", "", "checked out"),
        (
            "worktree add -q ../other -b autoresearch/demo",
            "",
            "checked out",
        ),
        ("branch autoresearch", "", "rename it"),
        ("status", "*.md filter=git-crypt", "git filter"),
    ] {
        let server = toy(&[]);
        let project = Project::new(&server);
        project.git(git);
        project.write(".gitattributes", attributes);
        assert_has(&project.run("run demo").exits(2).err, cause);
        assert_eq!(server.count(), 0, "{git}");
        assert!(!project.has("demo/SKILL.md.backup"), "{git}");
    }
}

#[test]
fn a_split_index_is_refused_with_a_remedy_that_works() {
    let server = toy(&["GOOD"]);
    let project = Project::new(&server);
    project.git("update-index --split-index");
    assert_has(&project.run("run demo").exits(2).err, "--no-split-index");
    assert_eq!(server.count(), 0);
    project.git("update-index --no-split-index");
    project.run("run demo").exits(0);
    project.run("merge demo").exits(0);
    assert_eq!(project.git("ls-files").lines().count(), 4);
}
