//! The eight jobs. Each one's arguments are stated once, for both `GET /jobs` and validation.

use futures::{FutureExt, future::BoxFuture};
use myelin_domain::{
    limits::{TAG_CHARS, TEXT_CHARS, TITLE_CHARS},
    text::clip,
};
use myelin_http::{Caller, Operation, op};
use myelin_service::{Principal, Result, Service};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::envelope::Refusal;

const UUID_PATTERN: &str =
    "^[0-9a-fA-F]{8}-[0-9a-fA-F]{4}-[1-8][0-9a-fA-F]{3}-[89aAbB][0-9a-fA-F]{3}-[0-9a-fA-F]{12}$";

#[derive(Clone, Copy)]
enum Rule {
    Text { max: usize },
    TextOrNull { max: usize },
    Uuid,
    Limit { max: u64 },
    Offset,
}

struct Argument {
    name: &'static str,
    rule: Rule,
    is_required: bool,
    description: &'static str,
}

const fn required(name: &'static str, rule: Rule, description: &'static str) -> Argument {
    Argument {
        name,
        rule,
        is_required: true,
        description,
    }
}

const fn optional(name: &'static str, rule: Rule, description: &'static str) -> Argument {
    Argument {
        name,
        rule,
        is_required: false,
        description,
    }
}

#[derive(Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum JobName {
    AgentChat,
    ListAgentSessions,
    GetAgentSession,
    RenameAgentSession,
    TagAgentSession,
    DeleteAgentSession,
    ForkAgentSession,
    CancelAgentTurn,
}

pub(crate) struct Job {
    pub name: JobName,
    description: &'static str,
    arguments: &'static [Argument],
    /// The scope and the rate of the same operation on `/v1`.
    pub authorize: fn(&Service, Principal) -> BoxFuture<'_, Result<()>>,
}

pub(crate) fn authorize<O: Operation + Sync>(
    service: &Service,
    principal: Principal,
) -> BoxFuture<'_, Result<()>> {
    async move { Caller::<O>::admit(service, &principal).await.map(drop) }.boxed()
}

const SESSION: Argument = required("session_id", Rule::Uuid, "The session.");
const TITLE: Rule = Rule::Text { max: TITLE_CHARS };

static JOBS: [Job; 8] = [
    Job {
        name: JobName::AgentChat,
        description: "Run one turn of a conversation. Without session_id, a session is created.",
        arguments: &[
            required(
                "message",
                Rule::Text { max: TEXT_CHARS },
                "The user's message.",
            ),
            optional("session_id", Rule::Uuid, "The session to continue."),
        ],
        authorize: authorize::<op::SendMessage>,
    },
    Job {
        name: JobName::ListAgentSessions,
        description: "List sessions, the last written to first.",
        arguments: &[
            optional(
                "limit",
                Rule::Limit { max: 200 },
                "How many sessions. Left out, all of them.",
            ),
            optional("offset", Rule::Offset, "How many sessions to skip."),
        ],
        authorize: authorize::<op::ListSessions>,
    },
    Job {
        name: JobName::GetAgentSession,
        description: "Read a session's summary, its messages and their display blocks.",
        arguments: &[
            SESSION,
            optional(
                "limit",
                Rule::Limit { max: 1000 },
                "How many messages. Left out, all of them.",
            ),
            optional("offset", Rule::Offset, "How many messages to skip."),
        ],
        authorize: authorize::<op::ReadSession>,
    },
    Job {
        name: JobName::RenameAgentSession,
        description: "Set a session's title.",
        arguments: &[SESSION, required("title", TITLE, "The new title.")],
        authorize: authorize::<op::UpdateSession>,
    },
    Job {
        name: JobName::TagAgentSession,
        description: "Set or clear a session's tag.",
        arguments: &[
            SESSION,
            required(
                "tag",
                Rule::TextOrNull { max: TAG_CHARS },
                "The tag. Null clears it.",
            ),
        ],
        authorize: authorize::<op::UpdateSession>,
    },
    Job {
        name: JobName::DeleteAgentSession,
        description: "Delete a session and its sub-agents' records for good.",
        arguments: &[SESSION],
        authorize: authorize::<op::DeleteSession>,
    },
    Job {
        name: JobName::ForkAgentSession,
        description: "Create a new session from a session's history.",
        arguments: &[
            SESSION,
            optional(
                "up_to_message_id",
                Rule::Uuid,
                "The last message to copy. Left out, all are.",
            ),
            optional("title", TITLE, "The new session's title."),
        ],
        authorize: authorize::<op::ForkSession>,
    },
    Job {
        name: JobName::CancelAgentTurn,
        description: "Interrupt a session's current turn.",
        arguments: &[SESSION],
        authorize: authorize::<op::Cancel>,
    },
];

fn whole_number(value: &Value) -> Option<f64> {
    value.as_f64().filter(|number| number.fract() == 0.0)
}

impl Rule {
    fn schema(self) -> Value {
        match self {
            Rule::Text { max } => json!({"type": "string", "minLength": 1, "maxLength": max}),
            Rule::TextOrNull { max } => json!({"type": ["string", "null"], "maxLength": max}),
            Rule::Uuid => json!({"type": "string", "pattern": UUID_PATTERN}),
            Rule::Limit { max } => json!({"type": "integer", "minimum": 1, "maximum": max}),
            Rule::Offset => json!({"type": "integer", "minimum": 0, "default": 0}),
        }
    }

    fn problem(self, value: &Value) -> Option<String> {
        let is_uuid = |text: &str| {
            let is_standard = |id: Uuid| {
                (1..=8).contains(&id.get_version_num())
                    && id.get_variant() == uuid::Variant::RFC4122
            };
            text.len() == 36 && Uuid::try_parse(text).is_ok_and(is_standard)
        };
        Some(match (self, value.as_str(), whole_number(value)) {
            (Rule::TextOrNull { .. }, None, _) if value.is_null() => return None,
            (Rule::TextOrNull { .. }, None, _) => "is not of type 'string', 'null'".to_owned(),
            (Rule::Text { .. } | Rule::Uuid, None, _) => "is not of type 'string'".to_owned(),
            (Rule::Limit { .. } | Rule::Offset, _, None) => "is not of type 'integer'".to_owned(),
            (Rule::Text { .. }, Some(""), _) => "should be non-empty".to_owned(),
            (Rule::Text { max } | Rule::TextOrNull { max }, Some(text), _)
                if text.chars().count() > max =>
            {
                format!("is too long: the maximum is {max} characters")
            }
            (Rule::Uuid, Some(text), _) if !is_uuid(text) => {
                format!("does not match '{UUID_PATTERN}'")
            }
            (Rule::Limit { .. }, _, Some(..1.0)) => "is less than the minimum of 1".to_owned(),
            (Rule::Limit { max }, _, Some(number)) if number > max as f64 => {
                format!("is greater than the maximum of {max}")
            }
            (Rule::Offset, _, Some(..0.0)) => "is less than the minimum of 0".to_owned(),
            _ => return None,
        })
    }
}

/// Arguments that have passed their job's rules.
pub(crate) struct Arguments(Map<String, Value>);

impl Arguments {
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str()
    }

    pub fn count(&self, name: &str) -> Option<usize> {
        Some(whole_number(self.0.get(name)?)? as usize)
    }
}

/// Ids are looked up as they were given out, in lower case.
pub(crate) fn exact_uuid(text: &str) -> Option<Uuid> {
    Uuid::try_parse(text)
        .ok()
        .filter(|id| id.to_string() == text)
}

impl Job {
    pub fn named(name: &str) -> Option<&'static Job> {
        let name: JobName = name.parse().ok()?;
        JOBS.iter().find(|job| job.name == name)
    }

    pub fn validate(&self, given: Map<String, Value>) -> std::result::Result<Arguments, Refusal> {
        if self.name == JobName::AgentChat && given.contains_key("agent_depth") {
            return Err(Refusal::invalid(
                "System-owned arguments cannot be supplied by callers: agent_depth",
            ));
        }
        if given.contains_key("_axonx_argv") {
            return Err(Refusal::invalid("Reserved Job argument: _axonx_argv"));
        }
        let broken = self
            .arguments
            .iter()
            .find_map(|Argument { name, rule, .. }| {
                let (value, problem) = given
                    .get(*name)
                    .and_then(|value| Some((value, rule.problem(value)?)))?;
                let shown = value
                    .as_str()
                    .map_or_else(|| value.to_string(), |text| format!("'{text}'"));
                Some(format!("{name}: {} {problem}", clip(&shown, 100)))
            });
        let missing = self
            .arguments
            .iter()
            .find(|argument| argument.is_required && !given.contains_key(argument.name));
        let mut extra: Vec<_> = given
            .keys()
            .filter(|name| self.arguments.iter().all(|argument| argument.name != *name))
            .collect();
        extra.sort();
        let unexpected = (!extra.is_empty()).then(|| {
            let names: Vec<_> = extra.iter().map(|name| format!("'{name}'")).collect();
            let verb = if names.len() == 1 { "was" } else { "were" };
            format!(
                "Additional properties are not allowed ({} {verb} unexpected)",
                clip(&names.join(", "), 1000)
            )
        });
        match broken
            .or(missing.map(|argument| format!("'{}' is a required property", argument.name)))
            .or(unexpected)
        {
            Some(problem) => Err(Refusal::invalid(format!(
                "Invalid arguments for job '{}': {problem}",
                self.name
            ))),
            None => Ok(Arguments(given)),
        }
    }

    fn input_schema(&self) -> Value {
        let mut schema = json!({"type": "object", "properties": {}});
        for argument in self.arguments {
            schema["properties"][argument.name] = argument.rule.schema();
            schema["properties"][argument.name]["description"] = argument.description.into();
        }
        let required: Vec<_> = self
            .arguments
            .iter()
            .filter(|argument| argument.is_required)
            .map(|argument| argument.name)
            .collect();
        if !required.is_empty() {
            schema["required"] = required.into();
        }
        schema["additionalProperties"] = false.into();
        schema
    }
}

pub(crate) fn describe() -> Value {
    let output = json!({
        "title": "JobResponse",
        "type": "object",
        "properties": {
            "answer": {"default": ""},
            "success": {"type": "boolean", "default": true},
            "metadata": {"type": "object"},
        },
    });
    let item = |job: &Job| {
        json!({
            "name": job.name.to_string(),
            "description": job.description,
            "input_schema": job.input_schema(),
            "output_schema": output,
        })
    };
    json!({"items": JOBS.iter().map(item).collect::<Vec<_>>(), "total": JOBS.len()})
}
