//! Claude Code's other logins, each beside a subscription that must not be used in its place.

use super::*;

fn with_settings(server: &Server, settings: Value) -> Project {
    let project = claude_subscriber(server);
    project.write("../home/.claude/settings.json", settings.to_string());
    one_case(&project, &["contains = 'base=ok'"]);
    project
}

/// Every address is the server's, and the variables that a test adds hold the credentials.
fn on_bedrock(server: &Server) -> Project {
    let env = json!({
        "CLAUDE_CODE_USE_BEDROCK": "1",
        "ANTHROPIC_BEDROCK_BASE_URL": server.url,
        "AWS_ENDPOINT_URL": server.url,
        "AWS_EC2_METADATA_DISABLED": "true",
    });
    let mut project = with_settings(server, json!({"env": env}));
    project.variables.push(("AWS_REGION", "eu-west-3".into()));
    project
}

#[test]
#[ignore = "needs claude on PATH"]
fn a_gateway_its_key_helper_and_the_default_model_are_used_and_charged_but_no_hook_runs() {
    let elsewhere = Server::start(|_| refuse(401, "The wrong account"));
    let gateway = Server::start(|call| taking_turns(call, &[]));
    let hook = json!({"type": "command", "command": "touch ~/hooked"});
    let settings = json!({
        "env": {"ANTHROPIC_BASE_URL": gateway.url, "TEAM": "blue"},
        "apiKeyHelper": "echo key-of-$TEAM",
        "model": "sonnet",
        "hooks": {"SessionStart": [{"hooks": [hook]}]},
    });
    let project = with_settings(&elsewhere, settings);
    let done = project.run("eval demo --json").exits(0);
    assert!(done.json()["spent_usd"].as_f64().unwrap() > 0.0);
    let call = gateway.calls().pop().unwrap();
    assert_eq!(call.key.unwrap(), "Bearer key-of-blue");
    assert_has(&call.model, "sonnet");
    assert!(!project.has("../home/hooked"));

    let calls_before = gateway.count();
    let confined = run_with_edited_scripts(&project).exits(3);
    assert_has(&confined.err, "Set ANTHROPIC_API_KEY");
    assert_eq!([gateway.count(), elsewhere.count()], [calls_before, 0]);
}

#[test]
#[ignore = "needs claude on PATH"]
fn bedrock_gets_calls_signed_with_the_users_variables_also_when_confined() {
    let server = Server::start(|_| status(400, json!({"message": "Reached Bedrock"})));
    let mut project = on_bedrock(&server);
    project.variables.extend([
        ("AWS_ACCESS_KEY_ID", "dummy".into()),
        ("AWS_SECRET_ACCESS_KEY", "dummy".into()),
    ]);
    assert_has(&project.run("eval demo").err, "Reached Bedrock");
    assert_has(&run_with_edited_scripts(&project).err, "Reached Bedrock");
    for call in server.calls() {
        assert_has(&call.key.unwrap(), "/eu-west-3/bedrock/aws4_request");
    }
}

#[test]
#[ignore = "needs claude on PATH"]
fn vertex_and_foundry_are_reached_and_charged() {
    let server = Server::start(|call| taking_turns(call, &[]));
    let vertex = json!({
        "CLAUDE_CODE_USE_VERTEX": "1",
        "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
        "ANTHROPIC_VERTEX_BASE_URL": server.url,
        "ANTHROPIC_VERTEX_PROJECT_ID": "lab",
    });
    let foundry = json!({
        "CLAUDE_CODE_USE_FOUNDRY": "1",
        "CLAUDE_CODE_SKIP_FOUNDRY_AUTH": "1",
        "ANTHROPIC_FOUNDRY_API_KEY": "dummy",
        "ANTHROPIC_FOUNDRY_BASE_URL": format!("{}/foundry", server.url),
    });
    for (env, path) in [
        (vertex, "/lab/locations/europe-west1/"),
        (foundry, "/foundry/"),
    ] {
        let mut project = with_settings(&server, json!({"env": env}));
        project
            .variables
            .push(("CLOUD_ML_REGION", "europe-west1".into()));
        let done = project.run("eval demo --json").exits(0);
        assert!(done.json()["spent_usd"].as_f64().unwrap() > 0.0);
        assert_has(&server.calls().pop().unwrap().path, path);
    }
}

#[test]
#[ignore = "needs claude on PATH"]
fn settings_that_cannot_be_read_stop_the_command_before_any_call() {
    let server = Server::start(|call| taking_turns(call, &[]));
    let project = claude_subscriber(&server);
    project.write("../home/.claude/settings.json", r#"{"env": {"#);
    assert_has(&project.run("eval demo").exits(2).err, "which account");
    assert_eq!(server.count(), 0);
}
