//! `scripted`: a deterministic stand-in for a model, for trying Myelin and testing clients without spending tokens.
//!
//! Lines of the user's message direct it: `/bash COMMAND`, `/tool NAME {json}`, `/say TEXT` and
//! `/sleep MILLISECONDS`. Each call is a step of its own, unless it is written as `/also bash COMMAND`
//! or `/also tool NAME {json}`, which joins the step before.

use std::time::Duration;

use myelin_domain::{
    content::{Block, Call},
    text::clip,
    turn::{StopReason, Usage},
};
use serde_json::json;

use crate::{CallResult, Error, Message, Reply, Request, Sink};

/// Totals the last numeric column by `region`, or by the first column of text.
/// It runs in single quotes, so it holds none, under LC_ALL=C, in mawk or gawk.
const TOTALS: &str = include_str!("totals.awk");

struct Script {
    /// The name and arguments of each call, by step.
    steps: Vec<Vec<(String, String)>>,
    pace: Duration,
    answer: Option<String>,
}

fn bash(command: &str) -> (String, String) {
    ("bash".to_owned(), json!({ "command": command }).to_string())
}

fn call_of(line: &str) -> Option<(String, String)> {
    match line.trim().split_once(' ')? {
        ("/bash", command) => Some(bash(command)),
        ("/tool", call) => {
            let (name, arguments) = call.trim().split_once(' ').unwrap_or((call.trim(), "{}"));
            Some((name.to_owned(), arguments.to_owned()))
        }
        _ => None,
    }
}

impl Script {
    /// The calls to make once so many have their results.
    fn step_after(&self, mut results: usize) -> Option<&[(String, String)]> {
        for step in &self.steps {
            if results < step.len() {
                return Some(step);
            }
            results -= step.len();
        }
        None
    }
}

fn read_script(message: &str, note: &str) -> Script {
    let mut script = Script {
        steps: Vec::new(),
        pace: Duration::ZERO,
        answer: None,
    };
    for line in message.lines() {
        match line.trim().split_once(' ') {
            Some(("/also", rest)) => match (
                call_of(&format!("/{}", rest.trim())),
                script.steps.last_mut(),
            ) {
                (Some(call), Some(step)) => step.push(call),
                (call, _) => script.steps.extend(call.map(|call| vec![call])),
            },
            Some(("/say", text)) => script.answer = Some(text.to_owned()),
            Some(("/sleep", pace)) => {
                script.pace = Duration::from_millis(pace.trim().parse().unwrap_or(0).min(60_000))
            }
            _ => script.steps.extend(call_of(line).map(|call| vec![call])),
        }
    }
    // The note on attachments has a line for each: a dash, then its path as a JSON string.
    let quoted_path = |line: &str| {
        serde_json::Deserializer::from_str(line.strip_prefix("- ")?)
            .into_iter::<String>()
            .next()?
            .ok()
    };
    let is_csv = |path: &String| {
        path.starts_with("/workspace/inputs/") && path.to_lowercase().ends_with(".csv")
    };
    let csv = note.lines().filter_map(quoted_path).find(is_csv);
    if let Some(path) = csv.filter(|_| script.steps.is_empty()) {
        let input = path.replace('\'', r"'\''");
        let deliver = "mv /tmp/summary.csv outputs/summary.csv && cat outputs/summary.csv";
        script.steps.push(vec![bash(&format!(
            "LC_ALL=C awk -F, '{TOTALS}' '{input}' > /tmp/summary.csv && {deliver}"
        ))]);
    }
    script
}

pub(crate) async fn answer(
    request: Request<'_>,
    reply: &mut Reply,
    sink: &mut Sink<'_>,
) -> Result<(), Error> {
    let mut prompts = 0;
    let mut latest = "";
    let mut notes = String::new();
    let mut results = Vec::<&CallResult>::new();
    let mut read = request.system.len();
    for message in request.messages {
        match message {
            Message::User(text) => {
                notes = String::new();
                prompts += 1;
                latest = text;
                results = Vec::new();
                read += text.len();
            }
            Message::Results(more) => results.extend(more),
            Message::Note(text) => notes.push_str(text),
            Message::Quoted(_) | Message::Attached(_) | Message::Assistant { .. } => {}
        }
    }

    let script = read_script(latest, &notes);

    let mut say = async |block: Block, text: &str, pace: Duration| {
        let position = reply.open(block);
        for word in text.split_inclusive(' ') {
            if !pace.is_zero() {
                tokio::time::sleep(pace).await;
            }
            reply.extend(position, word, sink);
        }
        text.len()
    };
    let mut written = 0;
    if request.thinking {
        let thought = "I am a script, not a model, so I do as the message directs.";
        written += say(
            Block::Thinking {
                text: String::new(),
                signature: None,
            },
            thought,
            Duration::ZERO,
        )
        .await;
    }
    match script.step_after(results.len()) {
        Some(step) => {
            for (name, arguments) in step {
                let call = Call {
                    name: name.clone(),
                    ..Call::default()
                };
                written += say(Block::Call(call), arguments, Duration::ZERO).await;
            }
        }
        None => {
            let outputs: Vec<_> = results
                .iter()
                .map(|result| result.text.trim_end())
                .collect();
            let text = match (prompts, outputs.is_empty()) {
                (0, _) => "The scripted model keeps no summary.".to_owned(),
                (_, true) => format!("Scripted reply {prompts}: {}", latest.trim_end()),
                (_, false) => format!(
                    "Scripted reply {prompts}:\n\n```\n{}\n```",
                    clip(&outputs.join("\n"), 100_000)
                ),
            };
            let text = script.answer.unwrap_or(text);
            written += say(
                Block::Text {
                    text: String::new(),
                },
                &text,
                script.pace,
            )
            .await;
        }
    }
    let tokens = |bytes: usize| bytes.div_ceil(4) as u64;
    reply.usage = Usage {
        input_tokens: tokens(read),
        output_tokens: tokens(written),
        ..Usage::default()
    };
    reply.stop = Some(StopReason::EndTurn);
    Ok(())
}
