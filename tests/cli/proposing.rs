//! What a chat proposer is shown, what it remembers, and what it can say besides an edit.

use crate::support::*;

const NOTES: &str = "demo/autoresearch-notes.md";

fn noting(edit: &str, notes: &str) -> String {
    let mut reply: Value = serde_json::from_str(edit).unwrap();
    reply["notes"] = notes.into();
    reply.to_string()
}

fn prompts(server: &Server) -> Vec<String> {
    let calls = server.calls_to("writer");
    calls.into_iter().map(|call| call.prompt).collect()
}

#[test]
fn the_opening_edit_sees_many_cases_and_later_ones_what_the_last_did() {
    // SWAP mends the even cases and breaks the odd ones.
    let server = proposing(&[insert("SWAP")], |call| {
        let passes = call.system.contains("SWAP") == (call.case() % 2 == 0);
        say(format!(
            "base=ok extra={}",
            if passes { "ok" } else { "no" }
        ))
    });
    let project = Project::new(&server);
    project.write("demo/evals/cases.csv", cases(60));
    project.skill("run demo --max-iterations 2 --target 100 --seed 1");
    let [opening, next] = &prompts(&server)[..] else {
        panic!("two proposals were expected");
    };
    let (failed, passed) = opening.split_once("# Outputs that passed").unwrap();
    let shown = |part: &str| part.matches(", under the current version").count();
    assert_eq!(shown(failed), 16);
    assert!(shown(passed) >= 3);
    assert_has(opening, "mend every cause that recurs");
    for part in [
        "What edit 1 mended and broke",
        "- Mended `extra`",
        "- Broke `extra`",
    ] {
        assert_has(next, part);
    }
}

#[test]
fn a_pass_by_a_dropped_edit_is_shown_as_that() {
    let server = proposing(&[insert("GOOD BAD")], |call| {
        let has_edit = call.system.contains("BAD");
        say(match call.case() % 4 {
            0 if has_edit => "base=ok extra=ok",
            0 => "base=ok extra=no",
            _ if has_edit => "base=no extra=no",
            _ => "base=ok extra=ok",
        })
    });
    let project = Project::new(&server);
    project.skill("run demo --max-iterations 2 --target 100 --seed 1");
    assert_eq!(project.statuses()[1], "discard");
    let prompt = &prompts(&server)[1];
    let (failed, passed) = prompt.split_once("# Outputs that passed").unwrap();
    assert!(!failed.contains("a version with edit 1"));
    assert_has(
        passed,
        "under a version with edit 1, which is not in the skill",
    );
}

#[test]
fn notes_outlast_a_reset_and_a_run_and_never_reach_the_model_under_test() {
    let replies = [
        noting(&insert("BAD"), "FIRST thought."),
        noting(&insert("Idle"), "SECOND thought.\nA WRONG one."),
        noting(&insert("GOOD"), "THIRD thought."),
    ];
    let server = proposing(&replies, toy_answer);
    let project = Project::new(&server);
    // A link would otherwise bring the page into the prompt.
    project.append("demo/SKILL.md", "See [more](autoresearch-notes.md).\n");
    let result = project.skill("run demo --max-iterations 2");
    assert_has(&result["notes"].to_string(), "autoresearch-notes.md");
    assert_has(&prompts(&server)[1], "FIRST thought.");

    project.write(
        NOTES,
        project
            .read(NOTES)
            .replace("A WRONG one.", "The AUTHOR knows."),
    );
    project.skill("run demo --max-iterations 1");
    let prompt = &prompts(&server)[2];
    let (own, authors) = prompt.split_once("Notes from the skill's author").unwrap();
    assert_has(own, "SECOND thought.");
    assert_has(authors, "The AUTHOR knows.");
    assert!(!prompt.contains("WRONG"));

    let page = project.read(NOTES);
    assert!(
        page.starts_with("THIRD thought.") && page.ends_with("The AUTHOR knows.\n"),
        "{page}"
    );
    let runs = server.calls_to("runner");
    assert!(
        runs.iter()
            .all(|call| !call.body.to_string().contains("thought"))
    );
    assert_eq!(project.tip(), project.read("demo/SKILL.md") + "GOOD\n");
}

#[test]
fn a_line_of_the_notes_that_quotes_a_sealed_case_is_held_back() {
    let server = toy(&[]);
    let project = Project::new(&server);
    project.write("demo/evals/cases.csv", cases_with_sealed(20, 6));
    project.write(NOTES, format!("SEALED {}\nOPEN {}\n", input(0), input(19)));
    project.skill("run demo --max-iterations 1");
    let prompt = &prompts(&server)[0];
    assert!(
        prompt.contains("OPEN") && !prompt.contains("SEALED"),
        "{prompt}"
    );
}

#[test]
fn notes_that_are_a_link_are_neither_sent_nor_overwritten() {
    let server = proposing(&[noting(&insert("GOOD"), "A thought.")], toy_answer);
    let project = Project::new(&server);
    project.write("../private.txt", "PRIVATE");
    std::os::unix::fs::symlink("../../private.txt", project.dir.join(NOTES)).unwrap();
    assert_has(&project.run("run demo").exits(2).err, "is a link");
    assert_eq!(project.read("../private.txt"), "PRIVATE");
    assert!(prompts(&server).is_empty());
}

#[test]
fn a_proposer_that_blames_a_check_tells_the_author_and_is_not_asked_for_ever() {
    let blame = json!({"hypothesis": "`extra` asks for a word that no answer needs", "op": "none"});
    let server = proposing(&vec![blame.to_string(); 30], toy_answer);
    let project = Project::new(&server);
    let result = project.skill("run demo");
    assert_eq!(project.statuses()[1..], ["discard"; 3]);
    assert_eq!(prompts(&server).len(), 3);
    assert_eq!(
        json!([result["stop"], result["verdict"]]),
        json!(["stalled", "unchanged"])
    );
    let report = project.run("report demo").exits(0).out;
    assert_has(
        &report,
        "Not the skill's fault, says the proposer: `extra` asks for a word",
    );
    assert_eq!(project.tip(), SKILL);
}

#[test]
fn the_idle_part_of_a_kept_broad_edit_can_be_pruned() {
    let server = toy(&["\nGOOD\n\nRead the request twice."]);
    let project = Project::new(&server);
    project.skill("run demo");
    project.skill("run demo --continue --prune --proposer none");
    let tip = project.tip();
    assert!(tip.contains("GOOD") && !tip.contains("twice"), "{tip}");
}

#[test]
fn proposals_overlap_with_races_only_where_time_is_short() {
    for (limit, is_short) in [
        ("--max-iterations 4", false),
        ("--max-iterations 1000000 --max-time 5m", true),
    ] {
        let server = proposing(&[], toy_answer);
        let project = Project::new(&server);
        let result = project.skill(&format!(
            "run demo {limit} --patience 4 --concurrency 1 -n 3"
        ));
        let prompts = prompts(&server);
        let overlapping = prompts.iter().filter(|it| it.contains("being tested now"));
        assert_eq!(overlapping.count(), if is_short { 3 } else { 0 });
        // None is paid for twice, and only the last can be in vain.
        assert_eq!(result["iterations"], 4);
        assert_eq!(prompts.len(), 4 + usize::from(is_short));
    }
}
