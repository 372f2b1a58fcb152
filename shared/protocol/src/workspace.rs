//! How a worker takes a sandbox up, restores it, saves it and leaves it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A worker's first request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Open {
    /// The newest layer of the published workspace.
    pub head: Option<String>,
    /// The mark of the last `Closing` that the log knows of. A sandbox that has it is taken as it
    /// is. Any other loses its processes, and must hold exactly what is published.
    pub left_as: Option<String>,
    /// Whether the processes of a sandbox that is taken as it is may live on.
    pub keeps_processes: bool,
    pub env: BTreeMap<String, String>,
    pub has_network: bool,
    /// Of the setup command. Under another than before, the sandbox is not set up.
    pub setup_digest: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Found {
    Ready(Box<Ready>),
    /// The workspace is to be restored, and this much of that has arrived.
    Behind {
        received: u64,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ready {
    /// Whether it was taken as the last worker left it.
    pub is_as_left: bool,
    pub is_set_up: bool,
    pub has_trust: bool,
    /// As `Trust` gave it.
    pub authority: Option<String>,
    pub scan: Scan,
}

/// The certificates that commands trust.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trust {
    pub pem: String,
    /// The sealed key of the sandbox's own authority, for the next worker.
    pub authority: Option<String>,
}

/// Where a request's bytes lie in a restore: each layer's index, and then each one's content.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RestoreAt {
    pub offset: u64,
    pub is_last: bool,
}

/// It is answered with a layer's frames, and a `Scan` as their trailer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Save {
    pub head: Option<String>,
    /// The new layer's. The guest learns that it was published when it is next given as `head`.
    pub name: String,
    pub limit_bytes: u64,
    /// The save is put off unless the files that have changed are smaller than this.
    pub put_off_from: u64,
    /// The `digest` of the outputs that the worker knows already.
    pub known_outputs: String,
    pub closing: Option<Closing>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Closing {
    pub mark: String,
    pub keeps_processes: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Saved {
    #[default]
    Unchanged,
    PutOff {
        bytes: u64,
    },
    /// With the size of the whole workspace.
    Layer {
        bytes: u64,
        entries: u64,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scan {
    pub saved: Saved,
    /// How many paths could not be saved, and the first few.
    pub left_out: (usize, Vec<String>),
    /// `None` if the worker knows them.
    pub outputs: Option<Outputs>,
    /// The names and sizes of what `inputs` holds. `None` if that is more than `LISTED_INPUTS`.
    pub inputs: Option<BTreeMap<String, u64>>,
    /// Before any that a `Closing` killed.
    pub has_processes: bool,
    /// As in `Ran`.
    pub has_shed_processes: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outputs {
    /// The newest regular files under `outputs`, by path from there.
    pub files: BTreeMap<String, Output>,
    /// How many more there are.
    pub unlisted: usize,
    pub digest: String,
}

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct Output {
    pub bytes: u64,
    /// Changes with the file, and survives a restore.
    pub stamp: String,
    /// How many outputs are newer.
    pub rank: usize,
}
