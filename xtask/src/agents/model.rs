//! A mock of a model's server. It asks the agent to run one command, and keeps what the command printed.
//!
//! It listens on loopback, and speaks as much of each agent's protocol as that takes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, Sender, channel};

use anyhow::Result;
use serde_json::{Value, json};

/// Codex stops waiting for a command after this long. It accepts no more than 30 s.
const CODEX_WAIT_MS: u64 = 30_000;

/// A running mock server.
pub struct Model {
    pub port: u16,
    pub printed: Receiver<String>,
}

impl Model {
    pub fn asking_for(command: &str) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let (sender, printed) = channel();
        let port = listener.local_addr()?.port();
        let command = command.to_owned();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (command, sender) = (command.clone(), sender.clone());
                std::thread::spawn(move || answer(&stream, &command, &sender));
            }
        });
        Ok(Self { port, printed })
    }
}

fn answer(mut stream: &TcpStream, command: &str, printed: &Sender<String>) -> Result<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length =
        head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length:")?.trim().parse().ok());
    let request: Value = serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default();
    let events = match head.first() {
        Some(line) if line.contains("/messages") => events_for_claude(&request, command, printed),
        Some(line) if line.contains("/responses") => events_for_codex(&request, command, printed),
        _ => Vec::new(),
    };
    let event =
        |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default());
    let status = if events.is_empty() { "404 Not Found" } else { "200 OK" };
    let body: String = events.iter().map(event).collect();
    let headers =
        format!("content-type: text/event-stream\r\ncontent-length: {}\r\nconnection: close", body.len());
    Ok(write!(stream, "HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}")?)
}

fn events_for_claude(request: &Value, command: &str, printed: &Sender<String>) -> Vec<Value> {
    let mut parts = items(&request["messages"]).flat_map(|message| items(&message["content"]));
    let result = parts.find(|part| part["type"] == "tool_result");
    if let Some(result) = result {
        let _ = printed.send(text(&result["content"]));
    }
    let (block, delta, reason) = if result.is_none()
        && items(&request["tools"]).any(|tool| tool["name"] == "Bash")
    {
        let input = json!({ "command": command }).to_string();
        let block = json!({ "type": "tool_use", "id": "call", "name": "Bash", "input": {} });
        (block, json!({ "type": "input_json_delta", "partial_json": input }), "tool_use")
    } else {
        (json!({ "type": "text", "text": "" }), json!({ "type": "text_delta", "text": "done" }), "end_turn")
    };
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    let message = json!({ "id": "m", "type": "message", "role": "assistant", "model": "mock", "content": [], "usage": usage });
    vec![
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]
}

fn events_for_codex(request: &Value, command: &str, printed: &Sender<String>) -> Vec<Value> {
    let item = match items(&request["input"]).find(|item| item["type"] == "function_call_output") {
        Some(result) => {
            let _ = printed.send(text(&result["output"]));
            json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": "done" }] })
        }
        None => {
            let arguments = json!({ "cmd": command, "yield_time_ms": CODEX_WAIT_MS }).to_string();
            json!({ "type": "function_call", "call_id": "call", "name": "exec_command", "arguments": arguments })
        }
    };
    vec![
        json!({ "type": "response.created", "response": { "id": "r" } }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": "r" } }),
    ]
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
