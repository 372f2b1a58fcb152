//! What this process knows of each project's open streams, by the names of their permits.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use myelin_domain::id::ProjectId;

use crate::cache::Cache;

pub(crate) struct OpenStreams {
    /// Begins the name of each permit that this process gives out.
    pub process: String,
    pub here: Mutex<HashMap<ProjectId, HashSet<String>>>,
    pub elsewhere: Cache<ProjectId, Arc<[String]>>,
}

impl Default for OpenStreams {
    fn default() -> Self {
        Self {
            process: format!("{:016x}", fastrand::u64(..)),
            here: Mutex::default(),
            elsewhere: Cache::default(),
        }
    }
}
