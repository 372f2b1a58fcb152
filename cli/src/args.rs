//! The command line's grammar.

mod common;
mod product;

use std::{net::IpAddr, path::PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum};
use myelin_domain::hosts::HostRule;

pub use self::{
    common::{Common, List},
    product::{Agents, Notes, Schedules, Users},
};

const AFTER_HELP: &str = "\
Client commands read MYELIN_API, MYELIN_KEY and MYELIN_ADMIN_KEY. Beside a local server they need none of them.

Exit codes: 0 done, 1 error, 2 usage, 3 the turn failed, 4 server unreachable, 5 key refused, 130 cancelled.";

/// A serverless agent-session API: run it locally, or talk to any deployment.
#[derive(Parser)]
#[command(name = "myelin", version, after_help = AFTER_HELP)]
pub struct Cli {
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the whole service in this process
    Serve(Serve),
    /// Send a message, or hold a conversation
    Chat(Chat),
    /// Manage sessions
    #[command(subcommand)]
    Sessions(Sessions),
    /// Show a session's events
    Events {
        session: String,
        /// Then go on with the turn that is running, until it ends or waits
        #[arg(long, short)]
        follow: bool,
    },
    /// Manage saved agents
    #[command(subcommand)]
    Agents(Agents),
    /// Rank, export, erase and adopt end users
    #[command(subcommand)]
    Users(Users),
    /// Manage a user's notes
    Notes {
        /// Whose they are; required
        #[arg(long, global = true)]
        user: Option<String>,
        #[command(subcommand)]
        command: Notes,
    },
    /// Manage schedules
    #[command(subcommand)]
    Schedules(Schedules),
    /// Manage files
    #[command(subcommand)]
    Files(Files),
    /// Manage skills
    #[command(subcommand)]
    Skills(Skills),
    /// Manage MCP servers
    #[command(subcommand)]
    McpServers(McpServers),
    /// Manage the headers that are added to sandboxes' requests
    #[command(subcommand)]
    Credentials(Credentials),
    /// Manage webhooks
    #[command(subcommand)]
    Webhooks(Webhooks),
    /// List the models on offer
    Models,
    /// Show turns and tokens by day and model
    Usage {
        /// The first day, as YYYY-MM-DD
        #[arg(long)]
        from: Option<String>,
        /// The last day
        #[arg(long)]
        to: Option<String>,
        /// Only this end user's
        #[arg(long)]
        user: Option<String>,
    },
    /// Manage projects, with the admin key
    #[command(subcommand)]
    Projects(Projects),
    /// Manage a project's keys, with the admin key
    Keys {
        /// The project; it may be left out if there is only one
        #[arg(long, global = true)]
        project: Option<String>,
        #[command(subcommand)]
        command: Keys,
    },
    /// Check, push or show the configuration
    #[command(subcommand)]
    Config(Config),
    /// Check a deployment from outside, and remove what the check made
    Verify(Verify),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the OpenAPI document
    Openapi,
    /// Serve the embedded DynamoDB to the functions under LocalStack
    #[command(hide = true)]
    Dynamodb(Dynamodb),
}

#[derive(Args)]
pub struct Serve {
    #[arg(long, default_value = "127.0.0.1")]
    pub host: IpAddr,
    /// 0 picks a free one
    #[arg(long, default_value_t = 8080)]
    pub port: u16,
    /// Where sessions, files and keys are kept [default: ~/.myelin]
    #[arg(long, env = "MYELIN_DATA")]
    pub data: Option<PathBuf>,
    /// A TOML configuration. Without one, models come from --model-url or from providers' keys in the environment
    #[arg(long, conflicts_with = "model_url")]
    pub config: Option<PathBuf>,
    /// A host that sessions may name: host, *.host, host:port or *
    #[arg(long, value_name = "HOST")]
    pub allow_host: Vec<HostRule>,
    /// Poll for events and cancels, as the functions do on Lambda
    #[arg(long)]
    pub polled: bool,
    /// The base URL of a model server, such as http://127.0.0.1:11434/v1
    #[arg(long)]
    pub model_url: Option<url::Url>,
    /// That server's wire format [default: a known provider's own, or else chat-completions]
    #[arg(long, requires = "model_url")]
    pub model_api: Option<ModelApi>,
    /// The model to offer from it [default: all that it lists]
    #[arg(long, requires = "model_url")]
    pub model: Option<String>,
    /// That model's context window, in tokens
    #[arg(long, requires = "model_url")]
    pub context_window: Option<u32>,
    /// That model sees images [default: what a llama.cpp server says, or else no]
    #[arg(long, requires = "model_url")]
    pub vision: bool,
    /// That model reads PDFs
    #[arg(long, requires = "model_url")]
    pub pdf: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ModelApi {
    ChatCompletions,
    AnthropicMessages,
    OpenaiResponses,
}

#[derive(Args)]
pub struct Dynamodb {
    #[arg(long, required_unless_present = "schema")]
    pub data: Option<PathBuf>,
    #[arg(long, default_value_t = 0)]
    pub port: u16,
    /// Print the table's definition instead
    #[arg(long)]
    pub schema: bool,
}

#[derive(Args, Default)]
#[group(id = "setup")]
pub struct Setup {
    /// A saved agent, whose settings those given here override
    #[arg(long, value_name = "ID")]
    pub agent: Option<String>,
    /// Keep to this version of it [default: each turn takes the newest]
    #[arg(long, value_name = "N", requires = "agent")]
    pub agent_version: Option<u32>,
    /// The end user whose session it is
    #[arg(long)]
    pub user: Option<String>,
    /// Give the agent its notes on that user
    #[arg(long, requires = "user")]
    pub memory: bool,
    /// [default: the deployment's default]
    #[arg(long)]
    pub model: Option<String>,
    /// Added to the system prompt
    #[arg(long)]
    pub instruction: Option<String>,
    #[arg(long)]
    pub no_thinking: bool,
    #[arg(long, value_parser = ["low", "medium", "high"], conflicts_with = "no_thinking")]
    pub reasoning_effort: Option<String>,
    /// A JSON Schema that each answer must match
    #[arg(long, value_name = "FILE", value_parser = json_file)]
    pub output_schema: Option<serde_json::Value>,
    #[arg(long, value_name = "ID")]
    pub mcp_server: Vec<String>,
    /// A host that the sandbox and web_fetch may reach
    #[arg(long, value_name = "HOST")]
    pub allow_host: Vec<HostRule>,
    #[arg(long, value_name = "ID")]
    pub credential: Vec<String>,
    /// Ask before each call of this tool
    #[arg(long, value_name = "TOOL")]
    pub require_approval: Vec<String>,
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub metadata: Vec<(String, String)>,
}

fn json_file(path: &str) -> Result<serde_json::Value, String> {
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("it is not JSON: {error}"))
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or("expected KEY=VALUE")
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once([':', '='])
        .ok_or("expected 'Name: value'")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

#[derive(Args)]
pub struct Chat {
    /// Without one, each line of standard input is a message
    pub message: Option<String>,
    /// Continue this session
    #[arg(long, conflicts_with = "setup")]
    pub session: Option<String>,
    #[command(flatten)]
    pub setup: Setup,
    /// Attach a file to the first message
    #[arg(long, value_name = "PATH")]
    pub file: Vec<PathBuf>,
    #[arg(long, value_name = "ID")]
    pub skill: Vec<String>,
    /// Where delivered files are saved. None is ever overwritten
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub output: PathBuf,
}

#[derive(Args)]
pub struct Verify {
    /// Also check what this model can do. The deployment itself is checked with `scripted` if that
    /// is offered, or else with this model or the default one
    #[arg(long)]
    pub model: Option<String>,
    /// Skip the sandbox's checks, for a deployment that has none
    #[arg(long)]
    pub no_sandbox: bool,
}

#[derive(Subcommand)]
pub enum Sessions {
    /// Newest first
    List {
        #[command(flatten)]
        list: List,
        /// Only those with this pair
        #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
        metadata: Vec<(String, String)>,
        #[arg(long)]
        user: Option<String>,
        #[arg(long, value_name = "ID")]
        agent: Option<String>,
        /// idle, running, complete, cancelled or failed
        #[arg(long)]
        status: Option<String>,
        /// Only those whose turn waits for a client
        #[arg(long)]
        waiting: bool,
        #[arg(long, value_parser = ["created", "updated"])]
        order: Option<String>,
    },
    /// Write a session's saved workspace into a new or empty folder
    Workspace { id: String, folder: PathBuf },
    /// Create one without sending a message
    Create(Setup),
    /// Set a session's title
    Rename { id: String, title: String },
    /// Copy a session's history and workspace
    Fork {
        id: String,
        /// The last event to copy
        #[arg(long, value_name = "EVENT")]
        up_to: Option<String>,
        #[arg(long)]
        model: Option<String>,
    },
    /// Stop the running turn
    Cancel { id: String },
    #[command(flatten)]
    Common(Common),
}

#[derive(Subcommand)]
pub enum Files {
    /// Newest first
    List {
        #[command(flatten)]
        list: List,
        /// Only what this session delivered
        #[arg(long)]
        session: Option<String>,
        #[arg(long, conflicts_with = "session")]
        user: Option<String>,
    },
    /// Upload a file of up to 100 MiB
    Upload {
        path: PathBuf,
        /// The end user whose file it is
        #[arg(long)]
        user: Option<String>,
    },
    /// Save a file
    Download {
        id: String,
        /// A file to write, or a folder to save it in under its own name
        #[arg(long, short, default_value = ".")]
        output: PathBuf,
    },
    #[command(flatten)]
    Common(Common),
}

#[derive(Subcommand)]
pub enum Skills {
    /// Newest first
    List(List),
    /// Upload a zip, or a bare SKILL.md
    Upload { path: PathBuf },
    #[command(flatten)]
    Common(Common),
}

#[derive(Subcommand)]
pub enum McpServers {
    /// Newest first
    List(List),
    /// Register a Streamable HTTP server
    Create {
        name: String,
        url: String,
        #[arg(long, value_name = "'NAME: VALUE'", value_parser = header)]
        header: Vec<(String, String)>,
    },
    /// Replace all of a server's headers
    Update {
        id: String,
        #[arg(long, value_name = "'NAME: VALUE'", value_parser = header, required = true)]
        header: Vec<(String, String)>,
        #[arg(long)]
        url: Option<String>,
    },
    #[command(flatten)]
    Common(Common),
}

#[derive(Subcommand)]
pub enum Credentials {
    /// Newest first
    List(List),
    /// Create one, with the value from standard input
    Create {
        name: String,
        #[arg(long)]
        host: String,
        #[arg(long, default_value = "Authorization")]
        header: String,
    },
    /// Give one a new value, from standard input
    Update { id: String },
    #[command(flatten)]
    Common(Common),
}

#[derive(Subcommand)]
pub enum Webhooks {
    /// Newest first
    List(List),
    /// Create one, and show its secret once
    Create {
        url: String,
        /// [default: all four]
        #[arg(long, value_name = "TYPE")]
        event: Vec<String>,
    },
    /// Show recent deliveries
    Deliveries {
        id: String,
        #[command(flatten)]
        list: List,
    },
    #[command(flatten)]
    Common(Common),
}

#[derive(Args, serde::Serialize)]
#[group(skip)]
pub struct ProjectSettings {
    #[arg(long)]
    pub max_running_turns: Option<u32>,
    #[arg(long)]
    pub writes_per_minute: Option<u32>,
    #[arg(long)]
    pub max_open_streams: Option<u32>,
    #[arg(long, value_delimiter = ',', value_name = "MODELS")]
    pub allowed_models: Option<Vec<String>>,
    #[arg(long)]
    pub monthly_token_limit: Option<u64>,
    /// The same for each end user
    #[arg(long)]
    pub monthly_token_limit_per_user: Option<u64>,
    /// Delete its sessions, files and notes once they are this old
    #[arg(long)]
    pub retention_days: Option<u32>,
    /// Hosts that its sessions may name
    #[arg(long, value_delimiter = ',', num_args = 0.., value_name = "HOSTS")]
    pub allow_hosts: Option<Vec<HostRule>>,
    /// Private ranges that its MCP servers, webhooks and hosts may be in
    #[arg(long, value_delimiter = ',', num_args = 0.., value_name = "RANGES")]
    pub outbound_allow: Option<Vec<String>>,
    #[arg(long)]
    pub disabled: Option<bool>,
}

#[derive(Subcommand)]
pub enum Projects {
    /// Newest first
    List(List),
    /// Show one
    Get { id: String },
    /// Create one
    Create {
        name: String,
        #[command(flatten)]
        settings: ProjectSettings,
    },
    /// Change the settings that are given
    Update {
        id: String,
        #[arg(long)]
        name: Option<String>,
        /// Lift a limit
        #[arg(long, value_parser = ["allowed-models", "monthly-token-limit", "monthly-token-limit-per-user", "retention-days"])]
        clear: Vec<String>,
        #[command(flatten)]
        settings: ProjectSettings,
    },
}

#[derive(Subcommand)]
pub enum Keys {
    /// Newest first
    List(List),
    /// Create one, and show it once
    Create {
        #[arg(long)]
        name: Option<String>,
        /// Such as sessions:read [default: all]
        #[arg(long, value_delimiter = ',')]
        scope: Option<Vec<String>>,
    },
    /// Delete one
    Delete { id: String },
}

#[derive(Subcommand)]
pub enum Config {
    /// Check a file, and show what it sets
    Check { file: PathBuf },
    /// Make a file the configuration of a deployed stack, with the admin key
    Push { file: PathBuf },
    /// Show what was pushed, with the admin key
    Show,
}
