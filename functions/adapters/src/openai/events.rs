//! A response's numbered events.

use myelin_domain::log::Channel;
use myelin_http::sse;
use serde::Serialize;
use serde_json::Value;

use super::items::{Item, Kind, Part};

/// What differs between a message and reasoning.
pub struct Words {
    pub id: &'static str,
    pub item: fn(Vec<Part>) -> Kind,
    pub part: fn(String) -> Part,
    pub index: Index,
    pub part_added: &'static str,
    pub delta: &'static str,
    pub text_done: &'static str,
    pub part_done: &'static str,
}

impl Words {
    pub fn of(channel: Channel) -> Self {
        match channel {
            Channel::Message => Self {
                id: "msg",
                item: |content| Kind::Message {
                    role: "assistant",
                    content,
                    phase: None,
                },
                part: Part::output,
                index: Index::ContentIndex(0),
                part_added: "response.content_part.added",
                delta: "response.output_text.delta",
                text_done: "response.output_text.done",
                part_done: "response.content_part.done",
            },
            Channel::Thinking => Self {
                id: "rs",
                item: |summary| Kind::Reasoning { summary },
                part: |text| Part::SummaryText { text },
                index: Index::SummaryIndex(0),
                part_added: "response.reasoning_summary_part.added",
                delta: "response.reasoning_summary_text.delta",
                text_done: "response.reasoning_summary_text.done",
                part_done: "response.reasoning_summary_part.done",
            },
        }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Event<'a> {
    Whole {
        response: &'a Value,
    },
    Item {
        output_index: usize,
        item: &'a Item,
    },
    Inside {
        item_id: &'a str,
        output_index: usize,
        #[serde(flatten)]
        index: Option<Index>,
        #[serde(flatten)]
        detail: Detail<'a>,
    },
    /// Some clients read the fields of an error from the event, and others from its `error`.
    Error {
        code: &'a str,
        message: &'a str,
        param: (),
        error: Value,
    },
}

/// An item has one part, so this is always 0.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Index {
    ContentIndex(usize),
    SummaryIndex(usize),
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Detail<'a> {
    Part { part: &'a Part },
    Delta { delta: &'a str, logprobs: [(); 0] },
    Text { text: &'a str, logprobs: [(); 0] },
    Arguments { name: &'a str, arguments: &'a str },
}

#[derive(Serialize)]
struct Numbered<'a> {
    r#type: &'a str,
    sequence_number: u64,
    #[serde(flatten)]
    event: Event<'a>,
}

pub struct Events {
    /// The first that is written. `None` writes none.
    first: Option<u64>,
    next: u64,
    pub out: String,
}

impl Events {
    pub fn from(first: Option<u64>) -> Self {
        Self {
            first,
            next: 0,
            out: String::new(),
        }
    }

    pub fn are_written(&self) -> bool {
        self.first.is_some()
    }

    pub fn add(&mut self, name: &str, event: Event) {
        if self.first.is_some_and(|first| first <= self.next) {
            sse::push_frame(
                &mut self.out,
                name,
                &Numbered {
                    r#type: name,
                    sequence_number: self.next,
                    event,
                },
            );
        }
        self.next += 1;
    }
}
