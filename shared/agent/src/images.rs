//! The bytes of the images that a request shows, kept from one step to the next.

use std::collections::HashMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::{StreamExt, TryStreamExt};
use myelin_domain::{
    content::Media,
    fold::{Conversation, Item},
    limits::PROMPT_IMAGE_BYTES,
};

use crate::{Halt, Host};

const FETCHED_AT_ONCE: usize = 4;

/// Base64, by the name of the media.
#[derive(Default)]
pub struct Images(HashMap<String, String>);

/// The newest images that fit a request together, newest first. An image counts each time it shows.
pub(crate) fn newest(conversation: &Conversation) -> impl Iterator<Item = &Media> {
    let mut bytes = 0;
    conversation
        .items()
        .iter()
        .flat_map(Item::media)
        .rev()
        .take_while(move |media| {
            bytes += media.size_bytes.div_ceil(3) as usize * 4;
            bytes <= PROMPT_IMAGE_BYTES
        })
}

impl Images {
    pub(crate) fn get(&self, media: &Media) -> Option<&str> {
        self.0.get(&media.name).map(String::as_str)
    }

    /// Fetches those of the conversation's newest images that are not here, and forgets all others.
    pub(crate) async fn load(
        &mut self,
        host: &dyn Host,
        conversation: &Conversation,
    ) -> Result<(), Halt> {
        let mut wanted: HashMap<_, _> = newest(conversation)
            .map(|media| (&media.name, media))
            .collect();
        self.0.retain(|name, _| wanted.remove(name).is_some());
        let fetch = async |media: &Media| {
            let bytes = host.media(media).await?;
            Ok(bytes.map(|bytes| (media.name.clone(), STANDARD.encode(bytes))))
        };
        let fetches: Vec<_> = wanted.into_values().map(fetch).collect();
        let mut fetched = futures::stream::iter(fetches).buffer_unordered(FETCHED_AT_ONCE);
        while let Some(image) = fetched.try_next().await? {
            self.0.extend(image);
        }
        Ok(())
    }
}
