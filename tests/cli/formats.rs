use crate::support::*;

/// Runs the suite in these files on a model that echoes, and returns each input with its
/// results, and the notes.
#[track_caller]
fn read_as(files: &[(&str, &[u8])]) -> (Vec<(String, Vec<bool>)>, String) {
    let server = Server::start(|call| {
        say(if call.model == "judge" {
            verdicts(&vec![
                true;
                call.prompt
                    .split("## Questions\n")
                    .nth(1)
                    .unwrap()
                    .lines()
                    .count()
            ])
        } else {
            call.prompt.clone()
        })
    });
    let project = Project::without_git(&server);
    std::fs::remove_dir_all(project.dir.join("demo/evals")).unwrap();
    for (name, bytes) in files {
        project.write(&format!("demo/evals/{name}"), bytes);
    }
    let notes = project.run("eval demo").exits(0).err;
    let mut rollouts = project.run("export demo --json").json()["rollouts"]
        .as_array()
        .unwrap()
        .clone();
    rollouts.sort_by_key(|rollout| rollout["case"].as_u64());
    let results = |rollout: &Value| {
        rollout["grades"]
            .as_array()
            .unwrap()
            .iter()
            .map(|grade| grade["passed"] == true)
            .collect()
    };
    (
        rollouts
            .iter()
            .map(|rollout| {
                (
                    rollout["input"].as_str().unwrap().to_owned(),
                    results(rollout),
                )
            })
            .collect(),
        notes,
    )
}

fn table(bytes: &[u8]) -> Vec<(String, Vec<bool>)> {
    read_as(&[
        (
            "suite.toml",
            b"cases = \"c.csv\"\n[[check]]\ncontains = \"{{expected}}\"\n",
        ),
        ("c.csv", bytes),
    ])
    .0
}

#[test]
fn a_table_reads_the_same_however_a_spreadsheet_saved_it() {
    let clean = "input,expected\n\"Café, 5\"\" wide\",5\n\"two\nlines\",x\n";
    let wanted = [
        ("Café, 5\" wide".to_owned(), vec![true]),
        ("two\nlines".to_owned(), vec![false]),
    ];
    let utf16: Vec<u8> = format!("\u{feff}{clean}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(table(&utf16), wanted);
    for saved in [
        clean.to_owned(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        "My cases;\n\nInput ;EXPECTED;\nCafé, 5\" wide;5;\n;;\n\n\"two\nlines\";x;\n".into(),
        "sep=\t\ninput\texpected\nCafé, 5\" wide\t5\n\"two\nlines\"\tx".into(),
    ] {
        assert_eq!(table(saved.as_bytes()), wanted, "{saved}");
    }
    assert_eq!(
        table(b"input,expected\n\"Hi\" she said,Hi\n")[0].0,
        "\"Hi\" she said"
    );
}

#[test]
fn an_ambiguous_table_names_its_line_and_cause() {
    for (bytes, message) in [
        (
            &b"input,expected\na,b\none, two,three\n"[..],
            "cases.csv:3: this row has 3 cells",
        ),
        (b"input\ncaf\xe9\n", "cases.csv:2: this is not UTF-8"),
        (
            b"input,expected,,\nHello, world,good,\n",
            "cases.csv:2: this row has 3 cells",
        ),
        (
            b"input,expected\n\"Hi, you\" she said\n",
            "cases.csv:2: a quote here",
        ),
        (
            b"input,contains\nHello,Hi\n",
            "`contains` here is only a variable",
        ),
        (
            b"input,expected\na,\"b\nc,d\n",
            "cases.csv:2: a quote here is never closed",
        ),
        (b"question\nWhy?\n", "no column is named `input`"),
    ] {
        let project = Project::without_git(&toy(&[]));
        project.write("demo/evals/cases.csv", bytes);
        assert_has(&project.run("eval demo").exits(2).err, message);
    }
}

#[test]
fn skill_creators_variants_are_read_as_they_stand() {
    let evals = json!({"skill_name": "demo", "evals": [
        {"id": 0, "prompt": "A", "expectations": ["Uses {{braces}}", "Two"]},
        {"id": 1, "prompt": "B", "assertions": [
            {"id": "x", "text": "One"}, {"name": "y", "description": "Two"}, {"type": "odd"},
        ]},
        {"id": 2, "prompt": "C", "expected_behavior": "One"},
        {"id": 3, "prompt": "D", "expected_output": "A good answer"},
    ]});
    let (cases, notes) = read_as(&[("evals.json", evals.to_string().as_bytes())]);
    assert_eq!(
        cases.iter().map(|case| case.1.len()).collect::<Vec<_>>(),
        [2, 2, 1, 1]
    );
    assert_has(&notes, "has no `text` to judge");
}

#[test]
fn plugin_eval_folders_are_read_and_what_cannot_be_carried_is_named() {
    let (cases, notes) = read_as(&[
        ("one/prompt.md", b"---\nruns: 3\n---\nSay HELLO\n"),
        (
            "one/graders/greets.md",
            b"---\ntype: regex\npattern: hello\nflags: i\n---\n",
        ),
        ("one/graders/kind.md", b"---\ntype: llm\n---\nIt is kind.\n"),
        (
            "two/case.yaml",
            b"execution:\n  prompt: Say bye\ngraders:\n\
            - {name: a, type: regex, pattern: bye, match: not_contains}\n\
            - {name: old, type: baseline}\n",
        ),
    ]);
    assert_eq!(
        cases,
        [
            ("Say HELLO".into(), vec![true, true]),
            ("Say bye".into(), vec![false])
        ]
    );
    assert_has(&notes, "the grader `old`");
}

#[test]
fn promptfoo_variables_and_filters_all_reach_the_model() {
    let (cases, _) = read_as(&[
        ("suite.toml", b"cases = \"t.csv\""),
        (
            "t.csv",
            b"question,context,answer,__prefix,__expected\n\
            Who?,Ann did,ANN,Hi ,contains: {{Answer | title}}\n",
        ),
    ]);
    assert_eq!(
        cases,
        [("Hi question: Who?\ncontext: Ann did".into(), vec![true])]
    );
    let yaml = b"
prompts: ['{{ doc.title | upper }}']
tests:
- vars: {doc: {title: a}}
  assert: [{type: equals, value: A, weight: 2}, {type: starts-with, value: '{{typo}}'}]
";
    let (cases, notes) = read_as(&[("promptfooconfig.yaml", yaml)]);
    assert_eq!(cases, [("A".into(), vec![true])]);
    for part in ["`weight`", "`starts-with`"] {
        assert_has(&notes, part);
    }
}

#[test]
fn promptfoo_tests_are_imported_from_yaml_and_csv() {
    let yaml = b"
prompts: ['Say {{word}}']
defaultTest:
  assert: [{type: not-icontains, value: RUDE}]
tests:
  - vars: {word: no}
    assert:
      - {type: contains-all, value: [Say, '{{word}}']}
      - {type: javascript, value: 'true'}
  - file://more.csv
";
    let (cases, notes) = read_as(&[
        ("promptfooconfig.yaml", yaml),
        (
            "more.csv",
            b"word,__expected1,__expected2\nrude,Say rude,\"contains-any: x,Say\"\nb,Note: b,\n",
        ),
    ]);
    assert_eq!(
        cases,
        [
            ("Say no".into(), vec![true, true]),
            ("Say rude".into(), vec![false, true, true]),
            ("Say b".into(), vec![true, false])
        ]
    );
    assert_has(&notes, "`javascript` has no counterpart");
}
