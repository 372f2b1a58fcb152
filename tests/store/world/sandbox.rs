//! Sandboxes whose workspace is a map, and whose commands only write down that they ran.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{TryStreamExt, executor::block_on};
use myelin_domain::{config, id::SessionKey, text::fit_file_name, to_json};
use myelin_layers::{Change, Encoder, Kind, Node, Section, frames};
use myelin_sandbox::{
    Chunks, Command, Ending, Io, Launcher, Opened, Printed, Ran, Result, Sandbox, Scan, chunks_of,
    collect,
    protocol::{
        Found, Open, Output, Outputs, Overflow, Ready, RestoreAt, Save, Saved, Trust, WORKSPACE,
    },
};
use tokio::sync::Notify;

use super::chance::{chance, millis};

/// Contents by path below `/workspace`.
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
    /// The files as of each layer that it has been given or has sent.
    saves: Mutex<BTreeMap<Option<String>, Files>>,
    restored: Mutex<Option<Files>>,
    killed: Notify,
}

/// Each file is kept as a link whose target is its content, so that a layer is only an index.
pub fn files_in(layers: Vec<u8>) -> Files {
    let frames: Vec<_> = block_on(frames(chunks_of(layers)).try_collect()).unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let file = |change: Change| match change.node.unwrap().kind {
        Kind::Symlink(content) => (text(change.path), text(content)),
        other => panic!("{other:?}"),
    };
    frames
        .iter()
        .flat_map(|frame| frame.changes().unwrap())
        .map(file)
        .collect()
}

fn scan_of(files: &Files) -> Scan {
    let output = |(path, content): (&String, &String)| {
        let output = Output {
            bytes: content.len() as u64,
            stamp: content.clone(),
            rank: 0,
        };
        Some((path.strip_prefix("outputs/")?.to_owned(), output))
    };
    let input = |(path, content): (&String, &String)| {
        Some((
            path.strip_prefix("inputs/")?.to_owned(),
            content.len() as u64,
        ))
    };
    Scan {
        inputs: Some(files.iter().filter_map(input).collect()),
        outputs: Some(Outputs {
            files: files.iter().filter_map(output).collect(),
            ..Outputs::default()
        }),
        ..Scan::default()
    }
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
            saves: Mutex::default(),
            restored: Mutex::default(),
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
            overflow: Overflow::Nothing,
            has_shed_processes: false,
        })
    }

    async fn stop(&self) -> Result<()> {
        self.kill().await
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

    async fn read_output(&self, name: &str) -> Result<Chunks> {
        self.read(&format!("{WORKSPACE}/outputs/{name}")).await
    }

    async fn open(&self, open: &Open) -> Result<Found> {
        let files = match self.restored.lock().unwrap().take() {
            None if open.head.is_some() => return Ok(Found::Behind { received: 0 }),
            restored => restored.unwrap_or_default(),
        };
        let scan = scan_of(&files);
        self.saves
            .lock()
            .unwrap()
            .insert(open.head.clone(), files.clone());
        *self.files.lock().unwrap() = files;
        Ok(Found::Ready(Box::new(Ready {
            scan,
            ..Ready::default()
        })))
    }

    async fn restore(&self, at: RestoreAt, bytes: Bytes) -> Result<()> {
        assert!(at.is_last);
        *self.restored.lock().unwrap() = Some(files_in(bytes.into()));
        Ok(())
    }

    async fn save(&self, save: &Save) -> Result<Chunks> {
        let files = self.files.lock().unwrap().clone();
        let mut saves = self.saves.lock().unwrap();
        let mut scan = scan_of(&files);
        let mut answer = Vec::new();
        let mut index = Encoder::new(Section::Index, &mut answer);
        for (path, content) in &files {
            if saves[&save.head].get(path) != Some(content) {
                let kind = Kind::Symlink(content.clone().into());
                let node = Some(Node {
                    mode: 0,
                    modified: (0, 0),
                    kind,
                });
                index
                    .push(&Change {
                        path: path.clone().into(),
                        node,
                    })
                    .unwrap();
                scan.saved = Saved::Layer {
                    bytes: 0,
                    entries: files.len() as u64,
                };
            }
        }
        index.finish().unwrap();
        saves.insert(Some(save.name.clone()), files);
        Encoder::trailer(&mut answer, to_json(&Ok::<_, String>(scan)).into()).unwrap();
        Ok(chunks_of(answer))
    }

    async fn place_skill(&self, _: &str, _: Chunks) -> Result<()> {
        Ok(())
    }

    async fn note_set_up(&self) -> Result<()> {
        Ok(())
    }

    async fn trust(&self, _: &Trust) -> Result<()> {
        unreachable!("no simulated session has a network")
    }

    async fn tunnel(&self) -> Result<Box<dyn Io>> {
        unreachable!("no simulated session has a network")
    }
}
