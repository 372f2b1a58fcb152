//! Which objects hold a session's workspace, and what is known of its sandbox.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::limits::MIB;

/// Each is some 30 bytes of a state that is written often, and two requests of a restore.
const MOST_LAYERS: usize = 8;
/// More than an entry of an index usually takes.
const ENTRY_BYTES: u64 = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Workspace {
    /// The name of format 1's `.tar.gz`, which becomes a layer when a sandbox next needs it.
    Tarball(String),
    Layers(Chain),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    /// Oldest first.
    pub layers: Vec<Layer>,
    /// The room that it takes once restored.
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(String, u64, u64)", into = "(String, u64, u64)")]
pub struct Layer {
    pub name: String,
    /// Content comes before this, and the index after.
    pub index_at: u64,
    pub bytes: u64,
}

impl From<(String, u64, u64)> for Layer {
    fn from((name, index_at, bytes): (String, u64, u64)) -> Self {
        Self {
            name,
            index_at,
            bytes,
        }
    }
}

impl From<Layer> for (String, u64, u64) {
    fn from(layer: Layer) -> Self {
        (layer.name, layer.index_at, layer.bytes)
    }
}

impl Layer {
    pub fn new_name() -> String {
        hex::encode(&crate::random_secret()[..7])
    }

    pub fn object(&self) -> String {
        format!("{}.layer", self.name)
    }
}

impl Workspace {
    /// The names of its objects.
    pub fn objects(&self) -> Vec<String> {
        match self {
            Self::Tarball(name) => vec![format!("{name}.tar.gz")],
            Self::Layers(chain) => chain.layers.iter().map(Layer::object).collect(),
        }
    }
}

impl Chain {
    /// Where a restore's bytes come from, in order: each layer's index, and then each one's content.
    pub fn sections(&self) -> impl Iterator<Item = (&Layer, Range<u64>)> {
        let indexes = self
            .layers
            .iter()
            .map(|layer| (layer, layer.index_at..layer.bytes));
        indexes.chain(self.layers.iter().map(|layer| (layer, 0..layer.index_at)))
    }

    pub fn head(&self) -> Option<String> {
        self.layers.last().map(|layer| layer.name.clone())
    }

    /// How many of its oldest layers stay as they are. The rest are folded into one: all of them once
    /// they hold twice what is needed, or else as few as keep the chain short without folding the
    /// same bytes at every save.
    pub fn layers_to_keep(&self, entries: u64) -> usize {
        let stored = |layers: &[Layer]| layers.iter().map(|layer| layer.bytes).sum::<u64>();
        if stored(&self.layers) > 2 * (self.bytes + entries * ENTRY_BYTES) + MIB as u64 {
            return 0;
        }
        if self.layers.len() <= MOST_LAYERS {
            return self.layers.len().saturating_sub(1);
        }
        let mut kept = MOST_LAYERS - 1;
        while kept > 0 && self.layers[kept - 1].bytes <= stored(&self.layers[kept..]) {
            kept -= 1;
        }
        kept
    }
}

/// What the log knows of the sandbox.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SandboxState {
    /// The mark of a worker that left it in good order, until another takes it up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_as: Option<String>,
    #[serde(skip_serializing_if = "crate::is_default")]
    pub processes: Processes,
    /// What the turn has sent and received over the network.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub traffic_bytes: u64,
}

/// Background processes, by how long they may live.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Processes {
    #[default]
    None,
    ForTheTurn,
    Lasting,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thousand_saves_keep_the_chain_short_and_leave_its_base_alone() {
        let layer = |bytes| Layer::from((String::new(), 0, bytes));
        let mut chain = Chain {
            layers: vec![layer(300_000_000)],
            bytes: 300_000_000,
        };
        let mut uploaded = 0;
        for _ in 0..1000 {
            chain.layers.push(layer(100_000));
            let folded = chain.layers.split_off(chain.layers_to_keep(10));
            let bytes = folded.iter().map(|layer| layer.bytes).sum();
            chain.layers.push(layer(bytes));
            uploaded += bytes;
            assert!(chain.layers.len() <= MOST_LAYERS && chain.layers[0].bytes == 300_000_000);
        }
        assert!(uploaded < 6 * 1000 * 100_000, "{uploaded}");
        chain.bytes = 1000;
        assert_eq!(chain.layers_to_keep(10), 0);
    }
}
