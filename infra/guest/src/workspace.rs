//! What the guest knows of its workspace: which save it holds, and how a worker left it.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    path::Path,
};

use myelin_layers::{Doubt, Mirror, Offer, Restore, Survey};
use myelin_protocol::{LISTED_INPUTS, RestoreAt, Save, Saved, Scan, WORKSPACE, clip};

use crate::{
    folders::{self, Skills},
    outputs::{Listing, readable},
};

const NAMED_PATHS: usize = 10;

#[derive(Default)]
pub(crate) struct Workspace {
    /// The layer that `mirror` is as of, or will be once the restore is over.
    head: Option<String>,
    mirror: Mirror,
    /// The last layer that was sent, which may or may not have been published.
    offer: Option<(String, Offer)>,
    /// With how many bytes it has had.
    restoring: Option<(Restore, u64)>,
    /// Whether nothing has run since a restore.
    is_untouched: bool,
    /// Whether a save has met a process since one last looked at everything.
    has_met_processes: bool,
    /// The name of the latest save, which is asked for again if its reply is lost.
    latest_save: String,
    pub skills: Skills,
    pub outputs: Listing,
}

impl Workspace {
    fn survey(&self) -> io::Result<Survey> {
        folders::open_root()?;
        Survey::of(Path::new(WORKSPACE), |path, metadata| {
            self.skills.is_to_be_saved(path, metadata)
        })
    }

    /// Whether `head` is the save that it holds, or is being given.
    pub fn catch_up(&mut self, head: &Option<String>) -> bool {
        if let Some((name, offer)) = self.offer.take()
            && head.as_ref() == Some(&name)
        {
            self.mirror.accept(offer);
            self.head = Some(name);
        }
        self.head == *head
    }

    /// How much of a restore has arrived, if one is under way.
    pub fn received(&self) -> Option<u64> {
        self.restoring.as_ref().map(|(_, received)| *received)
    }

    /// Whether it holds exactly what was saved.
    pub fn is_as_saved(&mut self) -> io::Result<bool> {
        if std::mem::take(&mut self.is_untouched) {
            return Ok(true);
        }
        let survey = self.survey()?;
        let mut plan = self.mirror.plan(&survey, u64::MAX);
        let offer = self.mirror.capture(&mut plan, io::sink())?;
        Ok(!offer.has_changes && plan.left_out.is_empty())
    }

    /// Empties it, and waits for `head` if there is one.
    pub fn begin_restore(&mut self, head: Option<String>) -> io::Result<()> {
        *self = Self::default();
        folders::open_root()?;
        folders::empty_workspace()?;
        self.restoring = head
            .as_ref()
            .map(|_| (Restore::new(Path::new(WORKSPACE)), 0));
        self.head = head;
        Ok(())
    }

    /// After a failure it holds no save, so the next worker begins again.
    pub fn restore(&mut self, at: &RestoreAt, bytes: &[u8]) -> io::Result<()> {
        let head = self.head.take();
        let (mut restore, received) = (self.restoring.take())
            .filter(|(_, received)| *received == at.offset)
            .ok_or_else(|| io::Error::other("these bytes are not the next of a restore"))?;
        restore.push(bytes)?;
        if at.is_last {
            self.mirror = restore.finish()?;
            self.is_untouched = true;
        } else {
            self.restoring = Some((restore, received + bytes.len() as u64));
        }
        self.head = head;
        Ok(())
    }

    pub fn scan(&mut self) -> io::Result<Scan> {
        let survey = self.survey()?;
        Ok(self.describe(&survey, ""))
    }

    fn describe(&mut self, survey: &Survey, known_outputs: &str) -> Scan {
        let inputs = survey.found.iter().filter_map(|found| {
            let name = found.path.strip_prefix(b"inputs/")?;
            (!name.contains(&b'/')).then(|| (readable(name), found.metadata.len()))
        });
        let inputs: BTreeMap<_, _> = inputs.take(LISTED_INPUTS + 1).collect();
        Scan {
            outputs: Some(self.outputs.list(survey)).filter(|now| now.digest != known_outputs),
            inputs: (inputs.len() <= LISTED_INPUTS).then_some(inputs),
            ..Scan::default()
        }
    }

    pub fn save(&mut self, save: Save, has_processes: bool, sink: impl Write) -> io::Result<Scan> {
        if !self.catch_up(&save.head) || self.restoring.is_some() {
            return Err(io::Error::other("the sandbox holds another save"));
        }
        let mut survey = self.survey()?;
        self.has_met_processes |= has_processes;
        self.has_met_processes |=
            std::mem::replace(&mut self.latest_save, save.name.clone()) == save.name;
        if save.closing.is_some() {
            let has_met = std::mem::replace(&mut self.has_met_processes, has_processes);
            survey.doubt = if has_met { Doubt::All } else { Doubt::Read };
        }
        let mut plan = self.mirror.plan(&survey, save.limit_bytes);
        let mut saved = Saved::PutOff {
            bytes: plan.bytes(),
        };
        if plan.bytes() < save.put_off_from {
            let offer = self.mirror.capture(&mut plan, sink)?;
            if offer.has_changes {
                let size = self.mirror.size_with(&offer);
                saved = Saved::Layer {
                    bytes: size.bytes,
                    entries: size.entries,
                };
                self.offer = Some((save.name, offer));
            } else {
                saved = Saved::Unchanged;
                self.mirror.accept(offer);
            }
        }
        let named = plan.left_out.iter().take(NAMED_PATHS);
        let named = named.map(|path| clip(&readable(path), 200)).collect();
        Ok(Scan {
            saved,
            left_out: (plan.left_out.len(), named),
            ..self.describe(&survey, &save.known_outputs)
        })
    }
}
