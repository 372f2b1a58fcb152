//! What a turn's conversations share. Several may be under way, but only one has the desk at a time:
//! it gives it up while it waits for a model or a tool. So what one stages is never split by another's
//! write, and no result is recorded in the middle of a save.

use std::collections::{HashMap, HashSet};

use myelin_domain::{
    fold::Conversation,
    log::{Body, Record},
    turn::Answer,
};
use tokio::sync::{Mutex, MutexGuard};

use crate::Host;

/// Which conversation is meant: the session's own, or a sub-agent's.
#[derive(Clone, Copy, Default)]
pub(crate) struct Level<'a> {
    /// The `task` call that began it.
    pub parent: Option<&'a str>,
    pub depth: u32,
}

pub struct SharedDesk<'a>(Mutex<Desk<'a>>);

pub(crate) struct Desk<'a> {
    pub host: &'a mut dyn Host,
    /// Replies with calls for the client. It may answer a call as soon as it sees it, so they must be
    /// stored together with the wait.
    pub held: Vec<Record>,
    /// What the client said to the calls that the turn last waited on.
    pub answers: HashMap<String, Answer>,
    /// The `parent` of each conversation that is waiting for its model.
    asking: HashSet<Option<String>>,
}

impl<'a> SharedDesk<'a> {
    pub fn new(host: &'a mut dyn Host) -> Self {
        Self(Mutex::new(Desk {
            host,
            held: Vec::new(),
            answers: HashMap::new(),
            asking: HashSet::new(),
        }))
    }

    pub(crate) async fn take(&self) -> MutexGuard<'_, Desk<'a>> {
        self.0.lock().await
    }
}

impl Desk<'_> {
    pub fn conversation(&self, level: Level) -> &Conversation {
        let conversation = self.host.fold().conversation_under(level.parent);
        conversation.expect("a sub-agent's conversation lasts from its call's start to its result")
    }

    pub fn stage(&mut self, level: Level, body: Body) {
        self.host.stage(Record::under(level.parent, body));
    }

    /// Counts a step that has no reply yet, so that others leave room for it.
    pub fn begin_asking(&mut self, level: Level) {
        self.asking.insert(level.parent.map(str::to_owned));
    }

    pub fn end_asking(&mut self, level: Level) {
        self.asking.remove(&level.parent.map(str::to_owned));
    }

    /// The turn's steps and tokens, with those that its fold does not have yet, but for this
    /// conversation's own request.
    pub fn spent(&self, level: Level) -> (u32, u64) {
        let turn = &self.host.fold().turn;
        let others = self
            .asking
            .iter()
            .filter(|parent| parent.as_deref() != level.parent);
        let mut steps = turn.steps + others.count() as u32;
        let mut tokens = turn.usage.total();
        for record in &self.held {
            if let Body::Reply(reply) = &record.body {
                steps += 1;
                tokens += reply.usage.total();
            }
        }
        (steps, tokens)
    }

    /// The ids that a new call must not have.
    pub fn call_ids(&self) -> HashSet<String> {
        let held = self.held.iter().filter_map(|record| match &record.body {
            Body::Block { block, .. } => block.call().map(|call| call.id.as_str()),
            _ => None,
        });
        self.host
            .fold()
            .call_ids()
            .chain(held)
            .map(str::to_owned)
            .collect()
    }
}
