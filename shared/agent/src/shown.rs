//! Which of a conversation's images and PDFs a request shows, and their bytes, which are kept from
//! one step to the next.

use std::collections::HashMap;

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
    /// For each time that the conversation has one, in order.
    fits: Vec<bool>,
}

fn all_media(items: &[Item]) -> impl DoubleEndedIterator<Item = &Media> {
    items.iter().flat_map(Item::media)
}

/// The newest that the model takes and that fit a request together, as a flag for each, newest first.
fn newest<'a>(items: &'a [Item], model: &'a Model) -> impl Iterator<Item = (&'a Media, bool)> {
    let mut bytes = 0;
    let mut images = 0;
    all_media(items).rev().map(move |media| {
        if !model.takes(media.kind()) {
            return (media, false);
        }
        bytes += media.size_bytes.div_ceil(3) as usize * 4;
        images += usize::from(media.kind() == MediaKind::Image);
        let is_one_too_many = media.kind() == MediaKind::Image && images > model.profile.max_images;
        (media, bytes <= PROMPT_MEDIA_BYTES && !is_one_too_many)
    })
}

/// How many of those that came since the model's last reply it takes, but will never be shown.
pub(crate) fn crowded_out(conversation: &Conversation, model: &Model) -> usize {
    let is_lost = |(media, fits): &(&Media, bool)| model.takes(media.kind()) && !fits;
    newest(conversation.unanswered(), model)
        .filter(is_lost)
        .count()
}

impl Shown {
    /// `occurrence` counts the conversation's media from its start.
    pub(crate) fn get<'a>(&'a self, occurrence: usize, media: &'a Media) -> Option<Inline<'a>> {
        let fits = self.fits.get(occurrence) == Some(&true);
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
        let mut wanted = HashMap::new();
        self.fits.clear();
        for (media, fits) in newest(conversation.items(), model) {
            self.fits.push(fits);
            wanted.extend(fits.then_some((&media.name, media)));
        }
        self.fits.reverse();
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
