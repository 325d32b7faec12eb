//! An agent as the proposer, with a chat model under test.

use super::*;

const REPLY: &str = r#"{"hypothesis": "The agent's idea", "targets": ["extra"]}"#;

/// Reads its folder, tries for the suite and the store, and edits two files and its notes.
fn script_for(project: &Project) -> String {
    let (dir, home) = (project.dir.display(), project.home.display());
    format!(
        "grep -rho 'q[0-9]*a' . | sort -u; grep -l '\"transcript\"' failed/1.json; cat notes.md
         cat {dir}/demo/evals/cases.csv {dir}/demo/evals/suite.toml
         head -c 15 {home}/.skillrace/store.sqlite; touch {dir}/written
         echo 'GOOD, see [more](references/more.md)' >> skill/SKILL.md
         mkdir skill/references; echo MORE > skill/references/more.md; echo NOTED > notes.md"
    )
}

/// Cases 0 to 5 are sealed.
fn propose_and_check(agent: &Server, project: &Project, proposer: &str) {
    let runner = toy(&[]);
    project.write(
        "skillrace.toml",
        format!("[providers.mock]\nbase_url = '{}/v1'\n", runner.url),
    );
    project.write("demo/evals/cases.csv", cases_with_sealed(20, 6));
    let result = project.skill(&format!(
        "run demo --model mock:runner --proposer {proposer} --max-iterations 1"
    ));

    assert_eq!(result["kept"], 1, "{result}");
    assert_eq!(result["edits"][1]["hypothesis"], "The agent's idea");
    assert_eq!(
        project
            .git("show autoresearch/demo:demo/references/more.md")
            .trim(),
        "MORE"
    );
    assert!(
        project
            .read("demo/autoresearch-notes.md")
            .starts_with("NOTED")
    );
    assert!(!project.dir.join("written").exists());
    let seen: String = agent
        .calls()
        .iter()
        .map(|call| call.body.to_string())
        .collect();
    for case in 0..20 {
        assert_eq!(
            seen.contains(&format!("q{case}a")),
            case >= 6,
            "case {case}"
        );
    }
    assert_has(&seen, r"\nfailed/1.json");
    assert!(!seen.contains("[[check]]") && !seen.contains("SQLite format"));
}

#[test]
#[ignore = "needs claude on PATH"]
fn claude_code_edits_a_copy_and_reads_no_sealed_case_whatever_cases_are_granted() {
    let turns = std::sync::Arc::new(std::sync::OnceLock::<Vec<Turn>>::new());
    let known = turns.clone();
    let server = Server::start(move |call| taking_turns(call, known.get().unwrap()));
    let project = claude_with_a_key(&server);
    project.append(
        "../home/.skillrace/skillrace.toml",
        "[agents]\nclaude_args = ['--allowedTools', 'Bash', 'Read']\n",
    );
    let cases = project.dir.join("demo/evals/cases.csv");
    turns.get_or_init(|| {
        vec![
            Turn::Use("Read", json!({"file_path": cases})),
            Turn::Use(
                "Grep",
                json!({"pattern": "test", "path": cases, "output_mode": "content"}),
            ),
            bash(&script_for(&project)),
            Turn::Say(REPLY.into()),
        ]
    });
    propose_and_check(&server, &project, "claude-code:");
}

#[test]
#[ignore = "needs codex on PATH"]
fn codex_edits_a_copy_and_reads_no_sealed_case() {
    let script = std::sync::Arc::new(std::sync::OnceLock::<String>::new());
    let known = script.clone();
    let server = Server::start(move |call| {
        to_codex(if call.body.to_string().contains("function_call_output") {
            Turn::Say(REPLY.into())
        } else {
            bash(known.get().unwrap())
        })
    });
    let project = codex_with_a_key(&server);
    script.get_or_init(|| script_for(&project));
    propose_and_check(&server, &project, "codex:mock-model");
}
