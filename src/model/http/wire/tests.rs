use std::time::Duration;

use super::*;
use crate::model::file::File;
use crate::model::tools::{RequestedCall, Tool, ToolResult};
use crate::settings::Settings;

fn wire_for(api: &str) -> Wire {
    let settings = format!("[providers.vllm]\napi = '{api}'\nreasoning_effort = 'low'");
    let settings: Settings = toml::from_str(&settings).unwrap();
    let sampling = Sampling {
        max_tokens: 100,
        temperature: Some(0.0),
        timeout: Duration::from_secs(1),
    };
    Wire::new(
        settings.provider("vllm").unwrap(),
        "small",
        Price::default(),
        sampling,
    )
}

fn fault_after(wire: &mut Wire, complaint: &str) -> Fault {
    let refusal = Refusal {
        status: 400,
        body: complaint.into(),
        retry_after: None,
    };
    let sent = wire.encode(&Request::default(), None);
    wire.classify(&refusal, &sent).fault
}

/// A response in each format that reasons, speaks and calls a tool, for 100 tokens in (60 of them
/// read from the cache, and 30 written) and 9 out.
fn calling_a_tool(api: &str) -> Value {
    let arguments = r#"{"id":"7"}"#;
    let details = json!({"cached_tokens": 60, "cache_write_tokens": 30});
    match api {
        "chat" => json!({
            "choices": [{"finish_reason": "tool_calls", "message": {
                "role": "assistant", "content": "Looking.", "reasoning_content": "Hm.",
                "tool_calls": [{"id": "c1", "type": "function", "function": {"name": "find", "arguments": arguments}}],
            }}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 9, "prompt_tokens_details": details},
        }),
        "anthropic" => json!({
            "stop_reason": "tool_use",
            "content": [
                {"type": "thinking", "thinking": "Hm.", "signature": "signed"},
                {"type": "text", "text": "Looking."},
                {"type": "tool_use", "id": "c1", "name": "find", "input": {"id": "7"}},
            ],
            "usage": {"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30, "output_tokens": 9},
        }),
        _ => json!({
            "status": "completed", "error": null,
            "output": [
                {"type": "reasoning", "summary": [], "encrypted_content": "signed"},
                {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
                {"type": "function_call", "call_id": "c1", "name": "find", "arguments": arguments},
            ],
            "usage": {"input_tokens": 100, "output_tokens": 9, "input_tokens_details": details},
        }),
    }
}

#[test]
fn each_format_carries_a_tool_call_there_and_back_with_its_usage() {
    for api in ["chat", "anthropic", "responses"] {
        let mut wire = wire_for(api);
        let object = json!({"type": "object"});
        let mut request = Request {
            system: "Be brief.".into(),
            prompt: "Where is it?".into(),
            images: vec![File {
                name: "a.png".into(),
                bytes: b"\x89PNG".to_vec(),
            }],
            schema: Some(object.clone()),
            tools: vec![Tool {
                name: "find".into(),
                description: "Finds an order.".into(),
                parameters: object,
            }],
            ..Request::default()
        };
        let reply = wire.decode(&calling_a_tool(api), &request, 100).unwrap();
        assert_eq!(reply.text, "Looking.");
        let usage = reply.usage.unwrap();
        assert_eq!(
            [usage.input, usage.cached, usage.cache_written, usage.output],
            [100, 60, 30, 9]
        );
        let mut waiting = reply.waiting.unwrap();
        let call = RequestedCall {
            id: "c1".into(),
            name: "find".into(),
            input: json!({"id": "7"}),
        };
        assert_eq!(waiting.calls, [call]);

        let result = ToolResult {
            call_id: "c1".into(),
            text: "Shipped".into(),
        };
        waiting.results.push(result);
        request.rounds.push(waiting);
        insta::assert_snapshot!(api, format!("{:#}", wire.encode(&request, None).body));
    }
}

#[test]
fn each_format_tells_a_cut_from_a_filter() {
    let ending = |api: &str, response: Value| {
        let decoded = wire_for(api).decode(&response, &Request::default(), 100);
        decoded
            .map(|reply| reply.is_cut_off)
            .map_err(|failure| failure.fault)
    };
    let messages = |reason: &str| json!({"content": [], "stop_reason": reason});
    assert_eq!(ending("anthropic", messages("max_tokens")), Ok(true));
    assert_eq!(
        ending("anthropic", messages("refusal")),
        Err(Fault::Rejected)
    );
    let response = |reason: &str| json!({"output": [], "status": "incomplete", "incomplete_details": {"reason": reason}});
    assert_eq!(ending("responses", response("max_output_tokens")), Ok(true));
    assert_eq!(
        ending("responses", response("content_filter")),
        Err(Fault::Rejected)
    );
    for api in ["chat", "anthropic", "responses"] {
        assert_eq!(
            ending(api, json!({})),
            Err(Fault::Unavailable(None)),
            "{api}"
        );
    }
}

#[test]
fn a_refused_temperature_is_dropped_once_and_no_longer_counts_as_applied() {
    let mut wire = wire_for("chat");
    let complaint = "`temperature` is deprecated";
    assert_eq!(fault_after(&mut wire, complaint), Fault::Adjusted);
    assert_eq!(wire.temperature(), None);
    assert_eq!(fault_after(&mut wire, complaint), Fault::Rejected);
}

#[test]
fn a_refused_cap_is_sent_under_its_other_name_and_never_left_out() {
    let mut wire = wire_for("chat");
    let complaint = "max_tokens and max_completion_tokens are unsupported";
    assert_eq!(fault_after(&mut wire, complaint), Fault::Adjusted);
    assert_eq!(fault_after(&mut wire, complaint), Fault::Rejected);
    assert_ne!(wire.token_field, wire.provider.token_field);
}

#[test]
fn a_response_gives_its_answer_its_ending_and_its_hidden_reasoning_tokens() {
    let response = json!({
        "choices": [{"message": {"content": "Hi"}, "finish_reason": "length"}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 40},
    });
    let reply = wire_for("chat")
        .decode(&response, &Request::default(), 100)
        .unwrap();
    assert_eq!(reply.text, "Hi");
    assert!(reply.is_cut_off);
    assert_eq!(reply.usage.unwrap().output, 30);
}
