//! Sandboxes whose workspace is a map, and whose commands only write down that they ran.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use myelin_domain::{config, id::SessionKey, sha256_hex, text::fit_file_name, to_json};
use myelin_sandbox::{
    Chunks, Command, Ending, Launcher, Opened, Printed, Ran, Result, Sandbox, Scan, chunks_of,
    collect,
    protocol::{Output, WORKSPACE},
};
use tokio::sync::Notify;

use super::chance::{chance, millis};

/// Contents by path below `/workspace`. Its archive is its JSON.
pub type Files = BTreeMap<String, String>;

/// The file that lists the commands that have run in a workspace, one to a line.
pub const LEDGER: &str = "ledger";

/// `output NAME` makes one output, and `outputs NAME` more than a turn delivers.
pub fn outputs_of(command: &str) -> Vec<String> {
    match command.split_once(' ') {
        Some(("output", name)) => vec![format!("{name}/result.txt")],
        Some(("outputs", name)) => (0..105)
            .map(|number| format!("{name}/{number}.txt"))
            .collect(),
        _ => Vec::new(),
    }
}

/// Every command that any sandbox has run.
#[derive(Default)]
pub struct Sandboxes(pub Arc<Mutex<Vec<String>>>);

struct Fake {
    everywhere: Arc<Mutex<Vec<String>>>,
    files: Mutex<Files>,
    killed: Notify,
}

async fn text_of(chunks: Chunks) -> Result<String> {
    Ok(String::from_utf8(collect(chunks, usize::MAX).await?.unwrap()).unwrap())
}

#[async_trait]
impl Launcher for Sandboxes {
    async fn inventory(&self) -> std::result::Result<String, String> {
        Ok(String::new())
    }

    async fn open(
        &self,
        _: SessionKey,
        _: Option<&str>,
        _: u64,
        _: &config::Sandbox,
    ) -> Result<Opened> {
        tokio::time::sleep(millis(0..200)).await;
        let sandbox = Fake {
            everywhere: self.0.clone(),
            files: Mutex::default(),
            killed: Notify::new(),
        };
        Ok(Opened {
            sandbox: Arc::new(sandbox),
            handle: None,
        })
    }

    async fn end(&self, _: SessionKey, _: Option<&str>) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
impl Sandbox for Fake {
    async fn run(&self, command: Command, printed: &Printed<'_>) -> Result<Ran> {
        let command = command.script.as_str();
        printed("ran ");
        self.everywhere.lock().unwrap().push(command.to_owned());
        {
            let mut files = self.files.lock().unwrap();
            files
                .entry(LEDGER.to_owned())
                .or_default()
                .push_str(&format!("{command}\n"));
            files.extend(
                outputs_of(command)
                    .into_iter()
                    .map(|path| (format!("outputs/{path}"), path)),
            );
        }
        // Now and then longer than a lease.
        let takes = millis(0..if chance(0.03) { 15_000 } else { 300 });
        let was_killed = tokio::time::timeout(takes, self.killed.notified())
            .await
            .is_ok();
        let ending = if was_killed {
            Ending::Signal(9)
        } else {
            Ending::Exit(0)
        };
        Ok(Ran {
            output: format!("ran {command}"),
            ending,
            has_overflowed: false,
        })
    }

    async fn kill(&self) -> Result<()> {
        self.killed.notify_waiters();
        Ok(())
    }

    async fn read(&self, path: &str) -> Result<Chunks> {
        Ok(chunks_of(
            self.files.lock().unwrap()[&path[WORKSPACE.len() + 1..]].clone(),
        ))
    }

    async fn write(&self, _: &str, _: Chunks) -> Result<()> {
        Ok(())
    }

    async fn place_input(&self, name: &str, content: Chunks) -> Result<String> {
        let content = text_of(content).await?;
        let mut files = self.files.lock().unwrap();
        let numbered = (2..).map(|number| fit_file_name(name, &format!(" ({number})")));
        let mut names = [name.to_owned()].into_iter().chain(numbered);
        Ok(names
            .find(|name| {
                *files
                    .entry(format!("inputs/{name}"))
                    .or_insert(content.clone())
                    == content
            })
            .unwrap())
    }

    async fn pack(&self) -> Result<Chunks> {
        Ok(chunks_of(to_json(&*self.files.lock().unwrap())))
    }

    async fn unpack(&self, folder: &str, archive: Chunks) -> Result<()> {
        let json = text_of(archive).await?;
        if folder == WORKSPACE {
            *self.files.lock().unwrap() = serde_json::from_str(&json).unwrap_or_default();
        }
        Ok(())
    }

    async fn scan(&self, _: bool) -> Result<Scan> {
        let files = self.files.lock().unwrap();
        let output = |(path, content): (&String, &String)| {
            let output = Output {
                bytes: content.len() as u64,
                stamp: content.clone(),
                modified: 0,
            };
            Some((path.strip_prefix("outputs/")?.to_owned(), output))
        };
        let input = |(path, content): (&String, &String)| {
            Some((
                path.strip_prefix("inputs/")?.to_owned(),
                content.len() as u64,
            ))
        };
        Ok(Scan {
            inputs: Some(files.iter().filter_map(input).collect()),
            fingerprint: sha256_hex(to_json(&*files)),
            is_empty: files.is_empty(),
            outputs: files.iter().filter_map(output).collect(),
            ..Scan::default()
        })
    }

    async fn mark(&self, _: &str) -> Result<()> {
        Ok(())
    }
}
