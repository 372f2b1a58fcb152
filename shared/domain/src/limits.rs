//! The fixed limits of the API. Lengths count characters unless they say bytes.

use std::time::Duration;

pub const MIB: usize = 1 << 20;

/// Holds 100,000 characters even when each is escaped as a surrogate pair.
pub const BODY_BYTES: usize = 2 * MIB;
/// A page ends early at this size, which leaves room under Lambda's 6 MB reply for the escaping of its envelope.
pub const PAGE_BYTES: usize = 2 * MIB;
/// The parser stops at 128 levels, and what is stored lies a few levels inside a record.
pub const JSON_DEPTH: usize = 64;
/// In one body. Parsed, each takes up to 400 bytes however short its text is.
pub const JSON_VALUES: usize = 200_000;
/// In what a model writes or an MCP server sends: a typed answer, a reply's arguments, a message.
pub const RECEIVED_VALUES: usize = 100_000;
/// In the schemas of a session's client tools, and again in those of its MCP tools. As a prompt that
/// is some 200,000 tokens.
pub const SCHEMA_VALUES: usize = 50_000;
pub const PAGE_ITEMS: usize = 100;
pub const DEFAULT_PAGE_ITEMS: usize = 20;

pub const TEXT_CHARS: usize = 100_000;
pub const TITLE_CHARS: usize = 1_000;
pub const TAG_CHARS: usize = 256;
pub const NAME_CHARS: usize = 128;
pub const METADATA_PAIRS: usize = 16;
pub const METADATA_PATCH_KEYS: usize = 32;
pub const METADATA_KEY_CHARS: usize = 64;
pub const METADATA_VALUE_CHARS: usize = 512;
pub const SESSION_MCP_SERVERS: usize = 10;
pub const SESSION_TOOLS: usize = 64;
pub const SESSION_CREDENTIALS: usize = 20;
pub const ALLOWED_HOSTS: usize = 100;
pub const ENV_VARIABLES: usize = 64;
pub const ENV_BYTES: usize = 32 * 1024;
pub const HEADER_BYTES: usize = 8192;
pub const AGENT_BYTES: usize = 350_000;
pub const EXTERNAL_ID_CHARS: usize = 256;
pub const IMPORTED_TURNS: usize = 1_000;
/// Files whose bytes are inside one request.
pub const INLINE_FILES: usize = 100;
pub const REASON_CHARS: usize = 10_000;
pub const USER_CHARS: usize = 128;
pub const USER_NOTES: usize = 100;
pub const NOTE_NAME_CHARS: usize = 64;
pub const NOTE_BYTES: usize = 16 * 1024;
pub const SCHEDULE_BYTES: usize = 64 * 1024;
pub const MESSAGE_FILES: usize = 20;
pub const MESSAGE_SKILLS: usize = 10;
pub const PENDING_MESSAGES: usize = 20;
/// A session's pending messages together, as JSON. One event may have to give them all back.
pub const PENDING_BYTES: usize = MIB;
/// Model requests and tool calls that one turn has under way.
pub const CALLS_AT_ONCE: usize = 8;
/// Of those, calls to MCP servers. A reply is parsed before its size is known, into many times that.
pub const MCP_CALLS_AT_ONCE: usize = 4;
pub const PROJECT_WEBHOOKS: usize = 10;

pub const MULTIPART_BYTES: usize = 4 * MIB;
pub const FILE_BYTES: u64 = 100 * MIB as u64;
pub const DELIVERED_FILES: usize = 100;
pub const SKILL_ENTRIES: usize = 500;
pub const SKILL_INFLATED_BYTES: u64 = 32 * MIB as u64;
pub const MODEL_REPLY_BYTES: usize = 8 * MIB;
/// Of that, its calls' arguments, which a waiting session shows in one reply.
pub const ARGUMENTS_BYTES: usize = 2 * MIB;
/// A request's images and PDFs together, as base64.
pub const PROMPT_MEDIA_BYTES: usize = 12 * MIB;
/// The largest files that a model is shown. An image is scaled down first.
pub const IMAGE_FILE_BYTES: usize = 20 * MIB;
pub const PDF_BYTES: usize = 8 * MIB;
pub const OUTPUT_SCHEMA_BYTES: usize = 64 * 1024;
pub const MCP_REPLY_BYTES: usize = 4 * MIB;

pub const DAY: Duration = Duration::from_secs(86_400);
