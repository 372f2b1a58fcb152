//! Turning a source's entries into a fork's, one at a time: new ids and places, no sub-agents, no
//! usage, and a last turn that is closed unless its wait is wanted.

use std::collections::HashMap;

use myelin_domain::{
    content::Block,
    fold::Fold,
    id::{EventId, SessionId, TurnId},
    log::{Body, Entry, Head, Record, Reply, Sequel, Withheld},
    session::State,
    time::Time,
    turn::{Budget, Outcome, PendingCall, Usage},
};

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Everything,
    UpTo(EventId),
    /// The cut was at a turn's final answer, which leaves nothing of that turn out.
    RestOfTurn,
    Done,
}

pub(super) struct Copier {
    fork: SessionId,
    extent: Extent,
    /// The last of the source's entries that was read, and whether the cut was inside it.
    source_seq: u64,
    cut_inside_entry: bool,
    head: Head,
    /// The fork's id for the turn that has not ended yet.
    open_turn: Option<TurnId>,
    /// The fork's id for each of the source's turns.
    turns: HashMap<TurnId, TurnId>,
    /// The fold of that turn alone, in the source.
    fold: Fold,
    copies: Vec<Entry>,
    /// Set if a wait at the end is to be kept: what that turn may still spend.
    budget: Option<Budget>,
    /// The calls that the latest record waits for.
    waiting: Option<Vec<PendingCall>>,
}

impl Copier {
    pub fn new(fork: SessionId, up_to: Option<EventId>, budget: Option<Budget>) -> Self {
        Self {
            fork,
            extent: up_to.map_or(Extent::Everything, Extent::UpTo),
            source_seq: 0,
            cut_inside_entry: false,
            head: Head::after_permanent(0),
            open_turn: None,
            turns: HashMap::new(),
            fold: Fold::default(),
            copies: Vec::new(),
            budget,
            waiting: None,
        }
    }

    pub fn is_done(&self) -> bool {
        self.extent == Extent::Done
    }

    pub fn unreached_cut(&self) -> Option<EventId> {
        if let Extent::UpTo(event) = self.extent {
            Some(event)
        } else {
            None
        }
    }

    pub fn held(&self) -> usize {
        self.copies.len()
    }

    /// All but the newest copy, which `finish` may still add to.
    pub fn take_finished(&mut self) -> Vec<Entry> {
        self.copies
            .drain(..self.copies.len().saturating_sub(1))
            .collect()
    }

    pub fn add(&mut self, mut entry: Entry) {
        self.source_seq = entry.seq;
        self.cut(&mut entry.records);
        if self.extent == Extent::RestOfTurn && entry.ends_turn() {
            self.extent = Extent::Done;
        }
        entry
            .records
            .iter()
            .for_each(|record| self.fold.apply(record));
        self.waiting = None;
        for record in &mut entry.records {
            match (&mut record.body, self.budget) {
                (Body::Prompt(prompt), Some(budget)) => prompt.budget = budget,
                (Body::Waiting { calls }, Some(_)) => self.waiting = Some(calls.clone()),
                _ => {}
            }
        }
        self.push(entry.at, entry.records);
        if let Some(copy) = self.copies.last() {
            self.turns.entry(entry.turn).or_insert(copy.turn);
        }
    }

    fn cut(&mut self, records: &mut Vec<Record>) {
        let Extent::UpTo(event) = self.extent else {
            return;
        };
        let Some(position) = records.iter().position(|record| record.id == event) else {
            return;
        };
        if is_final_answer(records, position) {
            self.extent = Extent::RestOfTurn;
            return;
        }
        // What the entry says of attachments and of a save stays true of the workspace that is copied.
        let is_kept = |record: &Record| {
            matches!(
                record.body,
                Body::InputExamined { .. }
                    | Body::InputsListed(_)
                    | Body::InputPlaced { .. }
                    | Body::WorkspaceSaved
                    | Body::InputsLeftOver(_)
                    | Body::Outputs(_)
            )
        };
        let (kept, dropped): (Vec<_>, Vec<_>) = records.drain(position + 1..).partition(is_kept);
        records.extend(kept);
        self.cut_inside_entry = !dropped.is_empty();
        self.extent = Extent::Done;
    }

    fn push(&mut self, at: Time, records: Vec<Record>) {
        let own = records.into_iter().filter(|record| record.parent.is_none());
        let records: Vec<_> = own
            .filter_map(|record| copy(record, self.fork, &self.turns))
            .collect();
        if records.is_empty() {
            return;
        }
        let turn = self
            .open_turn
            .get_or_insert_with(|| TurnId::starting_at(self.head.seq));
        let entry = self.head.entry(0, *turn, at, records);
        self.head = Head::after(&entry);
        if entry.ends_turn() {
            self.open_turn = None;
            self.fold = Fold::default();
        }
        self.copies.push(entry);
    }

    /// The copies that are left. `source` is the state whose workspace the fork has.
    pub fn finish(mut self, source: &State) -> Vec<Entry> {
        let is_newer = match source.workspace_seq {
            Some(saved_at) => saved_at > self.source_seq,
            None => {
                source.workspace.is_some()
                    && (self.cut_inside_entry || source.tail > self.source_seq)
            }
        };
        let newer = is_newer.then(|| Record::new(Body::WorkspaceNewer));
        let Some(last) = self.copies.last_mut() else {
            return Vec::new();
        };
        if self.open_turn.is_none() {
            let end = last.records.pop();
            last.records.extend(newer.into_iter().chain(end));
            return self.copies;
        }
        // Sub-agents are not copied, so nothing can wait inside one.
        let has_sub_agent = self.fold.open_calls().any(|(parent, _)| parent.is_some());
        if let Some(calls) = self.waiting.take_if(|_| !has_sub_agent) {
            last.records.extend(
                newer
                    .into_iter()
                    .chain([Record::new(Body::Waiting { calls })]),
            );
            return self.copies;
        }
        let at = last.at;
        newer.iter().for_each(|record| self.fold.apply(record));
        let mut closing = Vec::from_iter(newer);
        closing.extend(self.fold.loose_ends());
        closing.extend(
            self.fold
                .has_unsaved_changes
                .then(|| Record::new(Body::rolled_back())),
        );
        closing.push(Record::new(Body::End {
            outcome: Outcome::Cancelled,
            usage: None,
            output: None,
            sequel: Sequel::default(),
        }));
        self.push(at, closing);
        self.copies
    }
}

/// Whether the record is text that ends a reply with no calls. A reply is always in one entry.
fn is_final_answer(records: &[Record], position: usize) -> bool {
    fn block(record: &Record) -> Option<&Block> {
        if let Body::Block { block, .. } = &record.body {
            Some(block)
        } else {
            None
        }
    }
    let mut reply_so_far = records[..position].iter().rev().map_while(block);
    block(&records[position])
        .and_then(Block::text)
        .is_some_and(|text| !text.trim().is_empty())
        && records.get(position + 1).and_then(block).is_none()
        && reply_so_far.all(|block| block.call().is_none())
}

/// The source has paid for its tokens, so a sum over both sessions counts them once.
fn copy(record: Record, fork: SessionId, turns: &HashMap<TurnId, TurnId>) -> Option<Record> {
    let in_fork = |ids: Vec<EventId>| ids.into_iter().map(|id| id.in_fork(fork)).collect();
    let body = match record.body {
        Body::Resumed
        | Body::Retrying(_)
        | Body::Delta { .. }
        | Body::ToolDelta(_)
        | Body::Waiting { .. }
        | Body::Answered(_) => {
            return None;
        }
        Body::Prompt(mut prompt) => {
            if let Some(replaced) = &mut prompt.replaces {
                for turn in [&mut replaced.turn, &mut replaced.back_to] {
                    *turn = *turns.get(turn).unwrap_or(turn);
                }
                replaced.message = replaced.message.in_fork(fork);
            }
            Body::Prompt(prompt)
        }
        Body::Reply(reply) => Body::Reply(Reply {
            usage: Usage::default(),
            ..reply
        }),
        Body::Compacted { summary, .. } => Body::Compacted {
            summary,
            usage: Usage::default(),
        },
        Body::End {
            outcome,
            usage,
            output,
            ..
        } => Body::End {
            outcome,
            output,
            sequel: Sequel::default(),
            usage: usage.map(|_| Usage::default()),
        },
        Body::Block {
            block,
            partial,
            hidden,
            ..
        } => Body::Block {
            block,
            streamed: 0,
            partial,
            hidden,
        },
        Body::Withheld(Withheld { whole, media }) => Body::Withheld(Withheld {
            whole: in_fork(whole),
            media: in_fork(media),
        }),
        body @ (Body::Steer(_)
        | Body::Started
        | Body::StartedAs { .. }
        | Body::ToolStarted { .. }
        | Body::ToolResult(_)
        | Body::InputExamined { .. }
        | Body::InputsListed(_)
        | Body::Repair { .. }
        | Body::InputPlaced { .. }
        | Body::WorkspaceSaved
        | Body::InputsLeftOver(_)
        | Body::WorkspaceNewer
        | Body::Sandbox(_)
        | Body::Outputs(_)
        | Body::File { .. }
        | Body::Notice { .. }
        | Body::Warning { .. }) => body,
    };
    Some(Record {
        id: record.id.in_fork(fork),
        parent: None,
        body,
    })
}
