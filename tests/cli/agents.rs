//! The two real CLIs run against a scripted model, with an empty home, a cleared environment and a
//! dummy key.

mod logins;
mod money;
mod proposing;
mod shell;
mod users_setup;

use crate::support::*;

fn one_case(project: &Project, checks: &[&str]) {
    let checks: String = checks
        .iter()
        .map(|check| format!("[[check]]\n{check}\n"))
        .collect();
    project.write(
        "demo/evals/suite.toml",
        checks + "[[case]]\ninput = \"Do the job\"\nfiles = [\"in.txt\"]\n",
    );
    project.write("demo/evals/in.txt", "GIVEN");
}

#[test]
fn a_command_gets_a_fresh_folder_with_the_skill_but_no_evals_or_keys() {
    let mut project = Project::new(&toy(&[]));
    project.variables.push(("OPENAI_API_KEY", "private".into()));
    let tools = json!([{"name": "Read"}, {"name": "Bash", "input": {"command": "make"}}]);
    let report = json!({"skillrace": {"text": "Done", "cost_usd": 0.25, "tools": tools}});
    let look = r#"(cat - in.txt "$SKILLRACE_REQUEST"; find .agents -type f; env) > seen.txt"#;
    project.write("agent.sh", format!("{look}; echo '{report}'"));
    for name in ["scripts/run.sh", "SKILL.md.backup", ".env"] {
        project.write(&format!("demo/{name}"), "");
    }
    one_case(
        &project,
        &[
            "equals = \"Done\"",
            "file = \"seen.txt\"\n\
             regex = '(?s)with care.*Do the job.*GIVEN.*\"seed\".*skills/demo/scripts/run.sh'",
            "file = \"seen.txt\"\nregex = 'evals|backup|\\.env|private'\nnot = true",
            "file_exists = \"in.txt\"\nnot = true",
            "tool_used = \"Bash\"\ntool_input = \"make\"",
            "tool_order = [\"Read\", \"Bash\"]",
            "command = \"grep -q GIVEN seen.txt\"",
        ],
    );
    let done = project
        .run("eval demo --model 'command:sh ./agent.sh' --json")
        .exits(0);
    assert_eq!(
        json!([done.skill()["pct"], done.json()["spent_usd"]]),
        json!([100.0, 0.25]),
        "{}",
        project.run("export demo").out
    );
}

#[test]
fn versions_that_differ_only_in_a_script_are_told_apart() {
    let project = Project::new(&toy(&[]));
    project.write("demo/scripts/say", "nothing");
    project.commit();
    project.write("demo/scripts/say", "base=ok extra=ok");
    let suites = "demo/evals/suite.toml,demo/evals/suite.toml";
    let model = "--model 'command:cat .agents/skills/demo/scripts/say'";
    let compare = format!("compare demo --versions main,current --suites {suites} {model} --json");
    let result = project.run(&compare).exits(0).json();
    assert_eq!(
        [0, 1, 2, 3].map(|cell| result["cells"][cell]["score"]["value"].clone()),
        [0.0, 100.0, 0.0, 100.0]
    );
}

#[test]
fn a_time_out_ends_the_whole_process_tree() {
    let project = Project::new(&toy(&[]));
    project.set("timeout = \"2s\"");
    let escape = if cfg!(target_os = "linux") {
        "setsid"
    } else {
        ""
    };
    project.write(
        "agent.sh",
        format!(
            "({escape} sh -c 'echo $$ > {}/pid; exec sleep 600' &); sleep 600",
            project.dir.display()
        ),
    );
    one_case(&project, &["contains = \"x\""]);
    assert_has(
        &project
            .run("eval demo --model 'command:sh ./agent.sh'")
            .exits(3)
            .err,
        "timeout",
    );
    let state = || {
        Done::from(
            project
                .program("ps", &format!("-o stat= -p {}", project.read("pid")))
                .output()
                .unwrap(),
        )
        .out
    };
    wait_until(|| state().is_empty() || state().starts_with('Z'));
}

fn events(list: &[Value]) -> Response {
    let stream: String = list
        .iter()
        .map(|event| {
            format!(
                "event: {}\ndata: {event}\n\n",
                event["type"].as_str().unwrap()
            )
        })
        .collect();
    status(200, stream.into()).header("content-type", "text/event-stream")
}

/// What the scripted model does: as a judge or proposer it answers; in a case it first calls one
/// tool.
fn script(call: &Call, has_called: bool) -> Option<String> {
    let all = call.body.to_string();
    match () {
        () if all.contains("You grade an assistant") => Some(verdicts(&[all.contains("WRITTEN")])),
        () if all.contains("You improve an agent skill") => Some(insert("GOOD")),
        () => (has_called || all.contains("q0a")).then(|| {
            format!(
                "base=ok extra={}",
                if all.contains("GOOD") { "ok" } else { "no" }
            )
        }),
    }
}

/// One message of the scripted model.
#[derive(Clone)]
enum Turn {
    Say(String),
    Use(&'static str, Value),
}

fn bash(command: &str) -> Turn {
    Turn::Use("Bash", json!({"command": command}))
}

fn to_claude(call: &Call, turn: Turn) -> Response {
    let id = format!("toolu_{}", call.number);
    let (block, delta, stop) = match turn {
        Turn::Say(text) => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": text}),
            "end_turn",
        ),
        Turn::Use(name, input) => (
            json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        ),
    };
    let message = json!({
        "id": format!("m{}", call.number),
        "role": "assistant",
        "model": call.model,
        "content": [],
        "usage": {"input_tokens": 1000, "output_tokens": 1},
    });
    events(&[
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({
            "type": "message_delta",
            "delta": {"stop_reason": stop},
            "usage": {"output_tokens": 50},
        }),
        json!({"type": "message_stop"}),
    ])
}

/// Takes these turns in a session of Claude Code, and then passes the toy checks.
fn taking_turns(call: &Call, turns: &[Turn]) -> Response {
    let taken = call
        .body
        .to_string()
        .matches(r#""type":"tool_result""#)
        .count();
    let last = Turn::Say("base=ok extra=ok".into());
    to_claude(call, turns.get(taken).cloned().unwrap_or(last))
}

fn claude() -> (Server, Project) {
    let server = Server::start(|call| {
        let all = call.body.to_string();
        let turn = match script(call, all.contains("\"tool_result\"")) {
            _ if all.contains("Crash me") => return refuse(400, "Broken"),
            Some(text) => Turn::Say(text),
            None if all.contains("Trigger me") => Turn::Use("Skill", json!({"skill": "demo"})),
            None => bash("echo WRITTEN > out.txt"),
        };
        to_claude(call, turn)
    });
    let project = claude_with_a_key(&server);
    (server, project)
}

/// Its address is the server's, so that no mistake about logins can send a call elsewhere.
fn claude_logged_out(server: &Server) -> Project {
    let mut project = with_agent(server, "claude-code:", "", ".claude/skills");
    project
        .variables
        .push(("ANTHROPIC_BASE_URL", server.url.clone()));
    project.variables.extend(
        [
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "DISABLE_TELEMETRY",
            "DISABLE_ERROR_REPORTING",
            "DISABLE_AUTOUPDATER",
        ]
        .map(|name| (name, "1".into())),
    );
    project
}

fn claude_with_a_key(server: &Server) -> Project {
    let mut project = claude_logged_out(server);
    project
        .variables
        .push(("ANTHROPIC_API_KEY", "dummy".into()));
    project
}

/// With the login stored as `/login` leaves it.
fn claude_subscriber(server: &Server) -> Project {
    let project = claude_logged_out(server);
    let login = json!({"claudeAiOauth": {
        "accessToken": "subscribers-dummy-1",
        "expiresAt": 4_000_000_000_000_u64,
        "scopes": ["user:inference"],
        "subscriptionType": "max",
    }});
    project.write("../home/.claude/.credentials.json", login.to_string());
    project
}

/// Adds the headers with which a subscription's limit is reported.
fn on_plan(response: Response, status: &str) -> Response {
    response
        .header("anthropic-ratelimit-unified-status", status)
        .header("anthropic-ratelimit-unified-reset", "4000000000")
        .header(
            "anthropic-ratelimit-unified-representative-claim",
            "five_hour",
        )
}

/// Starts a run that may edit scripts, which confines every case.
fn run_with_edited_scripts(project: &Project) -> Done {
    project.write("demo/scripts/edited.sh", "true\n");
    project.write(
        "demo/evals/suite.toml",
        format!("cases = 'cases.csv'\n{CHECKS}"),
    );
    project.commit();
    project.run("run demo --edit 'scripts/*' --rule classic -n 3 --max-calls 16")
}

fn to_codex(turn: Turn) -> Response {
    let item = match turn {
        Turn::Say(text) => json!({
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": text}],
        }),
        Turn::Use(_, input) => json!({
            "type": "function_call",
            "call_id": "c1",
            "name": "exec_command",
            "arguments": json!({"cmd": input["command"]}).to_string(),
        }),
    };
    let usage = json!({"input_tokens": 1000, "output_tokens": 50, "total_tokens": 1050});
    events(&[
        json!({"type": "response.created", "response": {"id": "r"}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": "r", "usage": usage}}),
    ])
}

fn codex() -> (Server, Project) {
    let server = Server::start(|call| {
        let all = call.body.to_string();
        to_codex(match script(call, all.contains("function_call_output")) {
            _ if all.contains("Crash me") => return refuse(400, "Broken"),
            Some(text) => Turn::Say(text),
            None if all.contains("Trigger me") => bash("cat .agents/skills/demo/SKILL.md"),
            None => bash("echo WRITTEN > out.txt"),
        })
    });
    let project = codex_with_a_key(&server);
    (server, project)
}

fn codex_with_a_key(server: &Server) -> Project {
    let provider = format!(
        "model_providers.mock={{name=\"mock\",base_url=\"{}/v1\",\
         env_key=\"CODEX_DUMMY\",wire_api=\"responses\"}}",
        server.url
    );
    let options = [
        "model_provider=mock",
        &provider,
        "analytics.enabled=false",
        "feedback.enabled=false",
        "check_for_update_on_startup=false",
    ];
    let settings = format!(
        "[agents]\ncodex_args = {}\n[prices.\"codex:mock-model\"]\ninput = 1\noutput = 2\n",
        json!(options.map(|option| ["-c", option]).concat())
    );
    let mut project = with_agent(server, "codex:mock-model", &settings, ".agents/skills");
    project.variables.push(("CODEX_DUMMY", "dummy".into()));
    project.write(
        "../home/.codex/skills/demo/SKILL.md",
        project.read("../home/.agents/skills/demo/SKILL.md"),
    );
    project
}

fn with_agent(server: &Server, model: &str, settings: &str, users_skills: &str) -> Project {
    let project = Project::new(server);
    project.write("skillrace.toml", "");
    project.write(
        "../home/.skillrace/skillrace.toml",
        format!("model = \"{model}\"\ntimeout = \"2m\"\n{settings}"),
    );
    project.write(
        &format!("../home/{users_skills}/demo/SKILL.md"),
        "---\nname: demo\ndescription: INSTALLED\n---\nINSTALLED\n",
    );
    project
}

fn runs_cases_judges_proposes_and_triggers((server, project): (Server, Project)) {
    one_case(
        &project,
        &[
            "contains = \"base=ok\"",
            "file = \"out.txt\"\nequals = \"WRITTEN\"",
            "tool_used = \"Bash\"",
            "judge = \"Written?\"",
        ],
    );
    let done = project.run("eval demo --without-skill --json").exits(0);
    assert_eq!(
        done.skill()["pct"],
        100.0,
        "{}",
        project.run("export demo").out
    );
    assert!(
        done.json()["spent_usd"]
            .as_f64()
            .is_some_and(|usd| usd > 0.0 && usd < 0.5),
        "{}",
        done.out
    );
    let bodies: Vec<String> = server
        .calls()
        .iter()
        .map(|call| call.body.to_string())
        .collect();
    assert!(
        !bodies.iter().any(|body| body.contains("INSTALLED")
            || body.contains("home/.agents/skills")
            || body.contains("home/.codex/skills/demo")),
        "the user's own copy leaked"
    );
    assert_eq!(
        bodies
            .iter()
            .filter(|body| body.contains("with care"))
            .count(),
        2,
        "only the run with the skill may see it"
    );

    let queries = |other: &str| {
        json!([
            {"query": "Trigger me", "should_trigger": true},
            {"query": other, "should_trigger": false},
        ])
        .to_string()
    };
    project.write("demo/evals/trigger-evals.json", queries(&input(0)));
    let result = project.skill("triggers demo --repeats 1");
    assert_eq!(
        json!([result["precision"]["value"], result["recall"]["value"]]),
        json!([100.0, 100.0])
    );
    project.write("demo/evals/trigger-evals.json", queries("Crash me"));
    project.run("triggers demo --repeats 1").exits(3);

    project.write(
        "demo/evals/suite.toml",
        format!("{CHECKS}[[case]]\ninput = \"{}\"\n", input(0)),
    );
    assert_eq!(
        project.skill("run demo --rule classic -n 3 --max-calls 16")["kept"],
        1
    );
}

#[test]
#[ignore = "needs claude on PATH"]
fn claude_code_runs_cases_judges_proposes_and_triggers() {
    runs_cases_judges_proposes_and_triggers(claude());
}

#[test]
#[ignore = "needs codex on PATH"]
fn codex_runs_cases_judges_proposes_and_triggers() {
    runs_cases_judges_proposes_and_triggers(codex());
}

#[test]
fn a_command_is_told_the_reasoning_effort() {
    let project = Project::new(&toy(&[]));
    project.set("reasoning_effort = 'low'");
    project.write("agent.sh", r#"cat "$SKILLRACE_REQUEST""#);
    one_case(&project, &[r#"contains = '"reasoning_effort":"low"'"#]);
    let result = project.skill("eval demo --model 'command:sh ./agent.sh'");
    assert_eq!(result["pct"], 100.0);
}

#[test]
fn a_file_on_path_that_is_not_executable_is_passed_over() {
    let mut project = Project::new(&toy(&[]));
    project.write("bin/echo", "not a program");
    let path = format!("{}/bin:/usr/bin:/bin", project.dir.display());
    project.variables.push(("PATH", path));
    let result = project.skill("eval demo --model 'command:echo base=ok'");
    assert_eq!(result["pct"], 50.0);
}

#[test]
fn a_commands_report_is_graded_without_its_reasoning() {
    let project = Project::new(&toy(&[]));
    let report = json!({"skillrace": {"text": "analysisIs extra=ok?assistantfinalbase=ok"}});
    project.write("report.json", report.to_string());
    let result = project.skill("eval demo --model 'command:cat ./report.json'");
    assert_eq!(result["pct"], 50.0);
}

#[test]
fn a_judge_is_told_which_file_a_case_asks_about() {
    let server = Server::start(|_| say(verdicts(&[true])));
    let project = Project::new(&server);
    let check = "[[check]]\njudge = \"Good?\"\nfile = \"{{input}}.md\"\n";
    let case = "[[case]]\ninput = \"notes\"\n";
    project.write("demo/evals/suite.toml", format!("{check}{case}"));
    project.skill("eval demo --model 'command:touch notes.md'");
    assert_has(&server.calls()[0].prompt, "(About the file notes.md.)");
}

#[test]
fn a_subscription_that_one_role_has_shown_makes_every_role_free() {
    let mut project = Project::new(&toy(&[]));
    let start = json!({"subtype": "init", "apiKeySource": "none", "skills": ["demo"]});
    let result = json!({"type": "result", "result": "base=ok", "total_cost_usd": 0.3});
    project.write(
        "bin/claude",
        format!("#!/bin/sh\necho '{start}'\necho '{result}'"),
    );
    project.program("chmod", "+x bin/claude").status().unwrap();
    let path = format!("{}/bin:/usr/bin:/bin", project.dir.display());
    project.variables.push(("PATH", path));
    let models = "--model claude-code: --proposer claude-code:";
    let done = project.run(&format!("run demo {models} --max-iterations 1"));
    assert_has(&done.err, "expected cost: about $0.00");
}

fn first_rollout(project: &Project, subject: &str) -> Value {
    project.run(&format!("export {subject} --json")).json()["rollouts"][0].clone()
}

fn results(rollout: &Value) -> Value {
    let grades = rollout["grades"].as_array().unwrap();
    grades.iter().map(|it| it["passed"].clone()).collect()
}

#[test]
fn a_commands_transcript_reaches_the_checks_the_judge_and_the_export() {
    let server = Server::start(|_| say(verdicts(&[true])));
    let project = Project::new(&server);
    let tools = json!([
        {"said": "First a look.", "name": "Read", "result": "CONTENTS"},
        {"name": "Bash", "input": "make", "denied": true},
    ]);
    let report = json!({"skillrace": {"text": "Done", "tools": tools}});
    project.write("agent.sh", format!("mv in.txt new.txt; echo '{report}'"));
    let checks = [
        "command = 'test ! -e in.txt'",
        "command = 'test -e in.txt'",
        "judge = 'Good?'",
    ];
    one_case(&project, &checks);
    project.skill("eval demo --model 'command:sh ./agent.sh'");

    let rollout = first_rollout(&project, "demo");
    assert_eq!(results(&rollout), json!([true, false, true]));
    let transcript = json!([
        {"type": "user", "text": "Do the job"},
        {"type": "assistant", "text": "First a look."},
        {"type": "tool_call", "name": "Read", "input": null, "result": "CONTENTS", "status": "ok"},
        {"type": "tool_call", "name": "Bash", "input": "make", "result": null, "status": "denied"},
        {"type": "assistant", "text": "Done"},
        {"type": "file_written", "name": "new.txt"},
        {"type": "file_deleted", "name": "in.txt"},
    ]);
    let output = &rollout["output"];
    assert_eq!(output["transcript"], transcript);
    assert_eq!(output["tools"][1], json!({"name": "Bash", "input": "make"}));
    assert_eq!(output["files"][0]["name"], "new.txt");
    assert_has(&project.run("export demo --csv").out, "file_deleted");
    for shown in ["CONTENTS", "DENIED", "it deleted\n```\nin.txt"] {
        assert_has(&server.calls()[0].prompt, shown);
    }
}

#[test]
fn a_chat_models_transcript_has_both_messages() {
    let server = Server::start(|_| say("base=ok"));
    let project = Project::new(&server);
    project.write("demo/evals/cases.csv", "input\nHello\n");
    project.skill("eval demo");
    assert_eq!(
        first_rollout(&project, "demo")["output"]["transcript"],
        json!([{"type": "user", "text": "Hello"}, {"type": "assistant", "text": "base=ok"}])
    );
}

#[test]
fn a_file_too_large_to_collect_is_an_error_only_for_checks_of_its_contents() {
    let project = Project::new(&toy(&[]));
    project.write(
        "agent.sh",
        "head -c 22000000 /dev/zero > in.txt; echo a > z.txt",
    );
    let checks = [
        "file = 'in.txt'\ncontains = 'secret'\nnot = true",
        "command = 'test ! -s in.txt'",
        "file_exists = 'in.txt'",
        "command = 'test -s z.txt && test $(ls | wc -l) = 2'",
    ];
    one_case(&project, &checks);
    project.run("eval demo --model 'command:sh ./agent.sh'");
    let rollout = first_rollout(&project, "demo");
    assert_eq!(results(&rollout), json!([null, null, true, true]));
}

/// Makes `name` a subject, with a suite that fails if any Markdown file counts as written.
fn instruction_file(project: &Project, name: &str, check: &str) {
    project.write(&format!("rules/{name}"), "Follow the HOUSE-RULES.\n");
    let unwritten = "[[check]]\nfile_exists = '*.md'\nnot = true\n";
    let suite = format!("{unwritten}[[check]]\n{check}\n[[case]]\ninput = 'Do the job'\n");
    project.write("rules/evals/suite.toml", suite);
}

#[test]
fn a_command_gets_an_instruction_file_on_stdin_and_in_its_folder() {
    let project = Project::new(&toy(&[]));
    instruction_file(
        &project,
        "AGENTS.md",
        "regex = '(?s)HOUSE-RULES.*Do the job.*HOUSE-RULES'",
    );
    let result = project.skill("eval rules/AGENTS.md --model 'command:cat - AGENTS.md'");
    assert_eq!(result["pct"], 100.0);
}

/// `own_file` is the file that the agent reads in a project, and `system_at` points at the part of
/// its request that holds the system prompt.
fn loads_instruction_files(server: &Server, mut project: Project, own_file: &str, system_at: &str) {
    for users_own in [
        ".claude/CLAUDE.md",
        "CLAUDE.md",
        ".codex/AGENTS.md",
        "AGENTS.md",
    ] {
        project.write(&format!("../home/{users_own}"), "USERS-OWN");
    }
    project.write(
        "../home/.codex/config.toml",
        "developer_instructions = 'USERS-OWN'",
    );
    // An agent that looks in the folders above its own then comes upon the user's files.
    project.write("../home/tmp/.keep", "");
    let temp = project.home.join("tmp").display().to_string();
    project.variables.push(("TMPDIR", temp));

    for name in ["AGENTS.md", "CLAUDE.md", "system.md"] {
        instruction_file(&project, name, "contains = 'base=ok'");
        let first_call = server.count();
        assert_eq!(project.skill(&format!("eval rules/{name}"))["pct"], 100.0);
        let body = &server.calls()[first_call].body;
        let all = body.to_string();
        assert_eq!(all.matches("HOUSE-RULES").count(), 1, "{name}");
        assert!(
            !all.contains("USERS-OWN") && !all.contains("INSTALLED"),
            "{name}"
        );
        let is_system_prompt = body
            .pointer(system_at)
            .unwrap()
            .to_string()
            .contains("HOUSE-RULES");
        assert_eq!(is_system_prompt, name == "system.md", "{name}");
        if !is_system_prompt {
            assert_has(&all, own_file);
        }
    }
}

#[test]
#[ignore = "needs claude on PATH"]
fn claude_code_loads_instruction_files_and_not_the_users_own() {
    let (server, project) = claude();
    loads_instruction_files(&server, project, "work/CLAUDE.md", "/system");
}

#[test]
#[ignore = "needs codex on PATH"]
fn codex_loads_instruction_files_and_not_the_users_own() {
    let (server, project) = codex();
    loads_instruction_files(&server, project, "AGENTS.md instructions for", "/input/0");
}

/// Runs one judged case with a temperature, a cap and an effort, and returns stderr.
fn eval_with_sampling(project: &Project) -> String {
    project.set("temperature = 0.0\nmax_output_tokens = 777\nreasoning_effort = 'low'");
    one_case(project, &["judge = 'Written?'"]);
    project.run("eval demo").exits(0).err
}

#[test]
#[ignore = "needs claude on PATH"]
fn claude_code_takes_the_cap_and_the_schema_but_no_temperature() {
    let (server, project) = claude();
    let said = eval_with_sampling(&project);
    assert_eq!(said.matches("not apply").count(), 1, "{said}");
    let judges = server.calls().pop().unwrap().body;
    assert_eq!(judges["max_tokens"], 777);
    assert_eq!(judges["output_config"]["effort"], "low");
    assert_has(&judges["tools"].to_string(), r#""required":["verdicts"]"#);
}

#[test]
#[ignore = "needs codex on PATH"]
fn codex_takes_the_schema_and_says_once_what_it_does_not_take() {
    let (server, project) = codex();
    let said = eval_with_sampling(&project);
    assert_eq!(said.matches("not apply").count(), 2, "{said}");
    let judges = server.calls().pop().unwrap().body;
    assert_eq!(judges["reasoning"]["effort"], "low");
    assert_eq!(
        judges["text"]["format"]["schema"]["required"][0],
        "verdicts"
    );
}
