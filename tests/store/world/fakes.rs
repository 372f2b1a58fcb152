//! Objects in memory, and sandboxes that only write down what they were told to run.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use bytes::Bytes;
use myelin_domain::{config, id::SessionKey};
use myelin_sandbox::{
    Chunks, Ending, Launcher, Opened, Ran, Sandbox, Scan, chunks_of, collect, protocol::WORKSPACE,
};
use myelin_store::objects::{Object, Objects};

#[derive(Default)]
pub struct Memory(pub Mutex<BTreeMap<String, Bytes>>);

#[async_trait]
impl Objects for Memory {
    async fn put(&self, key: &str, bytes: Bytes) -> myelin_store::Result<()> {
        self.0.lock().unwrap().insert(key.to_owned(), bytes);
        Ok(())
    }

    async fn put_file(&self, key: &str, path: &Path) -> myelin_store::Result<()> {
        self.put(key, std::fs::read(path)?.into()).await
    }

    async fn get(&self, key: &str) -> myelin_store::Result<Option<Object>> {
        Ok(self.0.lock().unwrap().get(key).map(|bytes| Object {
            size: bytes.len() as u64,
            chunks: chunks_of(bytes.clone()),
        }))
    }

    async fn size(&self, key: &str) -> myelin_store::Result<Option<u64>> {
        Ok(self.get(key).await?.map(|object| object.size))
    }

    async fn copy(&self, from: &str, to: &str) -> myelin_store::Result<bool> {
        let mut objects = self.0.lock().unwrap();
        Ok(objects
            .get(from)
            .cloned()
            .map(|bytes| objects.insert(to.to_owned(), bytes))
            .is_some())
    }

    async fn delete(&self, key: &str) -> myelin_store::Result<()> {
        self.0.lock().unwrap().remove(key);
        Ok(())
    }

    async fn delete_prefix(&self, prefix: &str) -> myelin_store::Result<()> {
        self.0
            .lock()
            .unwrap()
            .retain(|key, _| !key.starts_with(prefix));
        Ok(())
    }

    async fn upload_url(&self, _: &str, _: u64) -> myelin_store::Result<String> {
        unreachable!("the simulation uploads no files")
    }

    async fn download_url(
        &self,
        _: &str,
        _: &str,
        _: &str,
    ) -> myelin_store::Result<Option<String>> {
        Ok(None)
    }
}

/// Every command that any sandbox has run.
#[derive(Default)]
pub struct Sandboxes(pub Arc<Mutex<Vec<String>>>);

/// Its workspace is the commands that have run in it, one to a line.
struct Ledger {
    everywhere: Arc<Mutex<Vec<String>>>,
    workspace: Mutex<String>,
}

#[async_trait]
impl Launcher for Sandboxes {
    async fn inventory(&self) -> Result<String, String> {
        Ok(String::new())
    }

    async fn open(
        &self,
        _: SessionKey,
        _: Option<&str>,
        _: u64,
        _: &config::Sandbox,
    ) -> myelin_sandbox::Result<Opened> {
        Ok(Opened {
            sandbox: Arc::new(Ledger {
                everywhere: self.0.clone(),
                workspace: Mutex::default(),
            }),
            handle: None,
        })
    }

    async fn end(&self, _: SessionKey, _: Option<&str>) -> myelin_sandbox::Result<()> {
        Ok(())
    }
}

#[async_trait]
impl Sandbox for Ledger {
    async fn run(&self, command: &str, _: u32) -> myelin_sandbox::Result<Ran> {
        self.everywhere.lock().unwrap().push(command.to_owned());
        self.workspace
            .lock()
            .unwrap()
            .push_str(&format!("{command}\n"));
        // Now and then longer than a lease.
        tokio::time::sleep(super::millis(
            0..if super::chance(0.03) { 15_000 } else { 300 },
        ))
        .await;
        Ok(Ran {
            output: format!("ran {command}"),
            ending: Ending::Exit(0),
        })
    }

    async fn kill(&self) -> myelin_sandbox::Result<()> {
        Ok(())
    }

    async fn read(&self, _: &str) -> myelin_sandbox::Result<Chunks> {
        unreachable!("the simulation's commands leave no outputs")
    }

    async fn write(&self, _: &str, _: Chunks) -> myelin_sandbox::Result<()> {
        Ok(())
    }

    async fn pack(&self) -> myelin_sandbox::Result<Chunks> {
        Ok(chunks_of(self.workspace.lock().unwrap().clone()))
    }

    async fn unpack(&self, folder: &str, archive: Chunks) -> myelin_sandbox::Result<()> {
        let content = String::from_utf8(collect(archive, usize::MAX).await?.unwrap()).unwrap();
        if folder == WORKSPACE {
            *self.workspace.lock().unwrap() = content;
        }
        Ok(())
    }

    async fn scan(&self, _: bool) -> myelin_sandbox::Result<Scan> {
        let workspace = self.workspace.lock().unwrap();
        Ok(Scan {
            fingerprint: workspace.len().to_string(),
            is_empty: workspace.is_empty(),
            ..Scan::default()
        })
    }

    async fn mark(&self, _: &str) -> myelin_sandbox::Result<()> {
        Ok(())
    }
}
