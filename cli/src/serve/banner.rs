//! What `myelin serve` says when it starts.

use std::{
    io::IsTerminal,
    net::{Ipv4Addr, SocketAddr},
    path::Path,
};

use myelin_domain::{config::Config, providers::Api};

use crate::{api::LocalServer, output::safe};

const NO_REAL_MODEL: &str = "
`scripted` is no real model: it repeats your message, and runs a line such as `/bash ls` in the sandbox.
To attach a real one, start again with ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY,
DEEPSEEK_API_KEY or OPENROUTER_API_KEY set, with --model-url for a server of your own, or with --config.
";

/// An address that a client on this machine can dial.
pub fn origin(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("http://{address}")
}

fn quoted(text: &str) -> String {
    if text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
    {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// The key is shown on the first start and to a person at a terminal, but not again to a log.
pub fn text(
    config: &Config,
    server: &LocalServer,
    server_file: &Path,
    sandbox_problem: Option<String>,
    is_first_start: bool,
) -> String {
    let models: Vec<_> = config
        .models
        .iter()
        .map(|model| model.id.as_str())
        .collect();
    let sandbox = sandbox_problem.map_or("ready".to_owned(), |why| {
        format!("none, so the agent has no shell, files or skills: {why}")
    });
    let mut text = format!(
        "\nModels:   {}\nSandbox:  {sandbox}\nConsole:  {}console/\n",
        models.join(", "),
        server.api.trim_end_matches("v1")
    );
    for model in config.models.iter().filter(|model| !model.takes_tools()) {
        text += &format!(
            "Warning:  {} takes no tools, so it has no shell and cannot open attachments.\n",
            model.id
        );
    }
    if config.models.iter().all(|model| model.api == Api::Scripted) {
        text.push_str(NO_REAL_MODEL);
    }
    if is_first_start || std::io::stdout().is_terminal() {
        let program = std::env::current_exe()
            .map_or("myelin".to_owned(), |path| quoted(&path.to_string_lossy()));
        let session = quoted(&serde_json::json!({"model_id": config.default_model()}).to_string());
        text += &format!(
            "\nIn another terminal:\n\n  export MYELIN_API={}\n  export MYELIN_KEY={}\n  {program} chat \"Hello\"\n  \
             curl -s \"$MYELIN_API/sessions\" -H \"Authorization: Bearer $MYELIN_KEY\" -d {session}\n",
            server.api, server.key
        );
    }
    safe(&format!(
        "{text}\nThe key and the admin key are in {}",
        server_file.display()
    ))
}
