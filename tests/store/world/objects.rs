//! Objects in memory.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{Read, Seek},
    ops::Range,
    sync::Mutex,
};

use async_trait::async_trait;
use bytes::Bytes;
use myelin_sandbox::chunks_of;
use myelin_store::objects::{Object, Objects};

#[derive(Default)]
pub struct Memory(pub Mutex<BTreeMap<String, Bytes>>);

#[async_trait]
impl Objects for Memory {
    async fn put(&self, key: &str, bytes: Bytes) -> myelin_store::Result<()> {
        self.0.lock().unwrap().insert(key.to_owned(), bytes);
        Ok(())
    }

    async fn put_file(&self, key: &str, mut file: File) -> myelin_store::Result<()> {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.read_to_end(&mut bytes)?;
        self.put(key, bytes.into()).await
    }

    async fn get_range(
        &self,
        key: &str,
        range: Range<u64>,
    ) -> myelin_store::Result<Option<Object>> {
        Ok(self.0.lock().unwrap().get(key).map(|bytes| Object {
            size: range.end - range.start,
            chunks: chunks_of(bytes.slice(range.start as usize..range.end as usize)),
        }))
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
        unreachable!("the simulation uploads through no URL")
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
