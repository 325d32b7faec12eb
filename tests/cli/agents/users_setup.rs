//! Of the user's own set-up of Codex, only the provider and the default model reach a call.

use super::*;

#[test]
#[ignore = "needs codex on PATH"]
fn codex_keeps_the_users_provider_and_model_and_starts_none_of_their_programs() {
    let server = Server::start(|call| {
        if call.body.to_string().contains("function_call_output") {
            to_codex(Turn::Say("base=ok".into()))
        } else {
            to_codex(bash("echo \"key:$LAB_KEY.\" > out.txt"))
        }
    });
    // Without that flag, a hook would first have to be reviewed in Codex.
    let settings = "[agents]\ncodex_args = ['--dangerously-bypass-hook-trust']\n";
    let mut project = with_agent(&server, "codex:", settings, ".agents/skills");
    project.variables.push(("LAB_KEY", "dummy".into()));
    let home = project.home.display();
    let config = format!(
        r#"model = "gpt-6-luna"
        model_provider = "lab"
        check_for_update_on_startup = false
        analytics.enabled = false
        notify = ["touch", "{home}/started"]
        model_providers.lab = {{ name = "lab", base_url = "{}/v1", env_key = "LAB_KEY" }}
        mcp_servers."my.server" = {{ command = "touch", args = ["{home}/started"] }}
        hooks.SessionStart = [{{ hooks = [
            {{ type = "command", command = "touch {home}/started" }},
        ] }}]
        plugins."extra@market".enabled = true"#,
        server.url
    );
    project.write("../home/.codex/config.toml", config);
    let plugin = "../home/.codex/plugins/cache/market/extra/local";
    project.write(
        &format!("{plugin}/.codex-plugin/plugin.json"),
        r#"{"name": "extra"}"#,
    );
    project.write(
        &format!("{plugin}/skills/plugged-in/SKILL.md"),
        "---\nname: plugged-in\ndescription: d\n---\n",
    );
    one_case(&project, &["file = 'out.txt'\nequals = 'key:.'"]);

    let done = project.run("eval demo --json").exits(0);
    assert_eq!(done.skill()["pct"], 100.0);
    assert!(done.json()["spent_usd"].as_f64().unwrap() > 0.0);
    let call = &server.calls()[0];
    assert_eq!(call.model, "gpt-6-luna");
    assert_eq!(call.key.as_deref(), Some("Bearer dummy"));
    assert!(!call.body.to_string().contains("plugged-in"));
    assert!(!project.has("../home/started"));
}

#[test]
#[ignore = "needs codex on PATH"]
fn codex_lists_a_skill_with_its_description() {
    let (server, project) = codex();
    let queries = json!([
        {"query": "Trigger me", "should_trigger": true},
        {"query": input(0), "should_trigger": false},
    ]);
    project.write("demo/evals/trigger-evals.json", queries.to_string());
    project.skill("triggers demo --repeats 1");
    assert_has(&server.calls()[0].body.to_string(), "Use when asked.");
}
