//! Which of a conversation's images and PDFs a request shows, and their bytes, which are kept from
//! one step to the next.

use std::collections::{HashMap, VecDeque};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::{StreamExt, TryStreamExt};
use myelin_domain::{
    content::{Media, MediaKind},
    fold::{Conversation, Item},
    limits::PROMPT_MEDIA_BYTES,
    model::Model,
};
use myelin_llm::Inline;

use crate::{Halt, Host};

const FETCHED_AT_ONCE: usize = 4;

#[derive(Default)]
pub struct Shown {
    /// By the name of the media.
    base64: HashMap<String, String>,
    /// Which are shown, by their places among all that `Item::media` gives for the conversation.
    occurrences: Vec<usize>,
}

/// The media that a request has so far, oldest first, each with its place among the conversation's.
#[derive(Default)]
struct Window<'a> {
    media: VecDeque<(usize, &'a Media)>,
    bytes: usize,
    images: usize,
}

fn base64_bytes(media: &Media) -> usize {
    media.size_bytes.div_ceil(3) as usize * 4
}

impl<'a> Window<'a> {
    fn push(&mut self, occurrence: usize, media: &'a Media) {
        self.bytes += base64_bytes(media);
        self.images += usize::from(media.kind() == MediaKind::Image);
        self.media.push_back((occurrence, media));
    }

    fn exceeds(&self, bytes: usize, images: usize) -> bool {
        self.bytes > bytes || self.images > images
    }

    /// Drops the oldest of those before `occurrence` until the rest are within these limits.
    fn shrink(&mut self, occurrence: usize, bytes: usize, images: usize) {
        while self.exceeds(bytes, images)
            && let Some((_, media)) = self.media.pop_front_if(|(place, _)| *place < occurrence)
        {
            self.bytes -= base64_bytes(media);
            self.images -= usize::from(media.kind() == MediaKind::Image);
        }
    }
}

/// The newest media that the model takes and that fit a request together. Dropping one changes the
/// prompt's beginning, which costs the provider's cache, so a full request drops half at once.
fn window<'a>(conversation: &'a Conversation, model: &Model) -> Window<'a> {
    let max_images = model.profile.max_images;
    let mut window = Window::default();
    let mut count = 0;
    for step in conversation.items().split(Item::is_reply) {
        let first_of_step = count;
        for media in step.iter().flat_map(Item::media) {
            if model.takes(media.kind()) {
                window.push(count, media);
            }
            count += 1;
        }
        if window.exceeds(PROMPT_MEDIA_BYTES, max_images) {
            window.shrink(
                first_of_step,
                PROMPT_MEDIA_BYTES / 2,
                max_images.div_ceil(2),
            );
            window.shrink(count, PROMPT_MEDIA_BYTES, max_images);
        }
    }
    window
}

/// How many of those that came since the model's last reply it takes, but will never be shown.
pub(crate) fn crowded_out(conversation: &Conversation, model: &Model) -> usize {
    let new = conversation.unanswered().iter().flat_map(Item::media);
    match new.filter(|media| model.takes(media.kind())).count() {
        0 => 0,
        taken => taken.saturating_sub(window(conversation, model).media.len()),
    }
}

/// How much a request holds of them, as base64.
pub(crate) fn bytes(conversation: &Conversation, model: &Model) -> usize {
    window(conversation, model).bytes
}

impl Shown {
    /// `occurrence` counts the conversation's media from its start.
    pub(crate) fn get<'a>(&'a self, occurrence: usize, media: &'a Media) -> Option<Inline<'a>> {
        let fits = self.occurrences.contains(&occurrence);
        let base64 = self.base64.get(&media.name).filter(|_| fits)?;
        Some(Inline {
            mime_type: &media.mime_type,
            base64,
        })
    }

    /// Fetches what is to be shown and is not here, and forgets all else.
    pub(crate) async fn load(
        &mut self,
        host: &dyn Host,
        conversation: &Conversation,
        model: &Model,
    ) -> Result<(), Halt> {
        let shown = window(conversation, model).media;
        self.occurrences = shown.iter().map(|(occurrence, _)| *occurrence).collect();
        let mut wanted: HashMap<_, _> = shown
            .into_iter()
            .map(|(_, media)| (&media.name, media))
            .collect();
        self.base64.retain(|name, _| wanted.remove(name).is_some());
        let fetch = async |media: &Media| {
            let bytes = host.media(media).await?;
            Ok(bytes.map(|bytes| (media.name.clone(), STANDARD.encode(bytes))))
        };
        let fetches: Vec<_> = wanted.into_values().map(fetch).collect();
        let mut fetched = futures::stream::iter(fetches).buffer_unordered(FETCHED_AT_ONCE);
        while let Some(loaded) = fetched.try_next().await? {
            self.base64.extend(loaded);
        }
        Ok(())
    }
}
