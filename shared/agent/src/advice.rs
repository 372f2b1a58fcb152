//! What the model is told before a step, so that the turn ends well.

use myelin_domain::{
    fold::{Item, Said},
    log::Body,
    turn::{Failure, FailureKind, WarningCode},
};

use crate::{
    Agent, Halt,
    desk::{Desk, Level},
    shown,
};

const REPEATS_BEFORE_ADVICE: usize = 3;
const REPEATS_BEFORE_FAILURE: usize = 8;
const REPEATING: &str = "You have made the same call several times in a row, and it failed each time. \
    Do something else, or say what is in your way.";
const LAST_STEP: &str = "This is your last step for this message. Make no more calls: answer with what \
    you have, and say what is left undone.";

impl Agent<'_> {
    pub(crate) fn advise(&self, desk: &mut Desk, level: Level) -> Result<(), Halt> {
        match desk.conversation(level).repeated_failures() {
            REPEATS_BEFORE_ADVICE => desk.tell_once(level, REPEATING),
            count @ REPEATS_BEFORE_FAILURE.. => {
                let message =
                    format!("The model made the same failing call {count} times in a row.");
                return Err(Halt::Failed(Failure::new(
                    FailureKind::RepeatedCall,
                    message,
                )));
            }
            _ => {}
        }
        if self.steps_left(desk, level) == 1 {
            desk.tell_once(level, LAST_STEP);
        }
        let lost = shown::crowded_out(desk.conversation(level), self.model);
        if lost > 0 {
            let message = format!(
                "More images and PDFs came at once than one request holds, so the first {lost} are not shown to the model."
            );
            if !desk.has_been_told(level, &message) {
                desk.stage(level, Body::warning(WarningCode::InputNotShown, message));
            }
        }
        Ok(())
    }
}

impl Desk<'_> {
    /// A step can be begun by more than one worker.
    fn has_been_told(&self, level: Level, text: &str) -> bool {
        let is_this_message = |item: &&Item| !matches!(item.said, Said::Request(_));
        let mut latest = self
            .conversation(level)
            .unanswered()
            .iter()
            .rev()
            .take_while(is_this_message);
        latest.any(|item| matches!(&item.said, Said::Note(note) if note == text))
    }

    fn tell_once(&mut self, level: Level, text: &str) {
        if !self.has_been_told(level, text) {
            self.stage(
                level,
                Body::Notice {
                    text: text.to_owned(),
                },
            );
        }
    }
}
