//! Text and files as the protocols send them, and the messages and answers that they become.

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use myelin_domain::{
    limits::{INLINE_FILES, MESSAGE_FILES, REASON_CHARS, TEXT_CHARS},
    log::Prompt,
    resource::{File, FileRef},
    rules::check,
    tenant::Scope,
    turn::Answer,
};
use myelin_http::op;
use myelin_service::{Error, Message, Result, Standing};

use crate::{
    errors::unsupported,
    request::{Client, require},
};

#[derive(Default)]
pub struct Content {
    pub texts: Vec<String>,
    pub files: Vec<Attachment>,
}

pub enum Attachment {
    Stored(String),
    Inline {
        name: String,
        mime_type: Option<String>,
        bytes: Vec<u8>,
    },
}

impl Attachment {
    pub fn inline(name: Option<String>, mime_type: Option<String>, bytes: Vec<u8>) -> Self {
        let extension = match mime_type.as_deref() {
            Some("image/jpeg") => Some("jpg"),
            Some("text/plain") => Some("txt"),
            Some(other) => {
                mime_guess::get_mime_extensions_str(other).and_then(|all| all.first().copied())
            }
            None => None,
        };
        let name = name.unwrap_or_else(|| format!("attachment.{}", extension.unwrap_or("bin")));
        Self::Inline {
            name,
            mime_type,
            bytes,
        }
    }

    pub fn from_base64(
        path: &str,
        name: Option<String>,
        mime_type: Option<String>,
        data: &str,
    ) -> Result<Self> {
        let bytes = STANDARD_NO_PAD.decode(data.trim().trim_end_matches('='));
        let bytes =
            bytes.map_err(|error| Error::invalid(path, format!("is not valid base64: {error}")))?;
        Ok(Self::inline(name, mime_type, bytes))
    }

    pub fn from_url(path: &str, name: Option<String>, url: &str) -> Result<Self> {
        let parts = url
            .strip_prefix("data:")
            .and_then(|rest| rest.split_once(','));
        let (label, data) = parts.ok_or_else(|| not_fetched(path))?;
        let mime_type = label
            .split(';')
            .next()
            .filter(|name| !name.is_empty())
            .map(str::to_owned);
        match label.ends_with(";base64") {
            true => Self::from_base64(path, name, mime_type, data),
            false => Ok(Self::inline(
                name,
                mime_type,
                percent_encoding::percent_decode_str(data).collect(),
            )),
        }
    }
}

pub fn not_fetched(path: &str) -> Error {
    unsupported(
        path,
        "Myelin fetches no URL for a message. Send the file's bytes, or its id",
    )
}

pub fn approval(approve: bool, reason: Option<String>) -> Result<Answer> {
    let fits = reason
        .as_ref()
        .is_none_or(|reason| reason.chars().count() <= REASON_CHARS);
    require(
        "reason",
        check(fits, || {
            format!("must be at most {REASON_CHARS} characters")
        }),
    )?;
    Ok(Answer::Approval { approve, reason })
}

impl Content {
    pub fn of(text: String) -> Self {
        Self {
            texts: vec![text],
            files: Vec::new(),
        }
    }

    pub fn text(&self) -> String {
        self.texts.join("\n\n")
    }

    /// Its text, and what stands for each file.
    pub fn digest(&self) -> String {
        let name = |file: &Attachment| match file {
            Attachment::Stored(id) => id.clone(),
            Attachment::Inline { bytes, .. } => myelin_domain::sha256_hex(bytes),
        };
        self.files.iter().map(name).chain([self.text()]).collect()
    }

    /// Whether it has these files, as far as ids and sizes tell.
    pub fn has_files_like(&self, stored: &[FileRef]) -> bool {
        let is_like = |(file, stored): (&Attachment, &FileRef)| match file {
            Attachment::Stored(id) => *id == stored.id.to_string(),
            Attachment::Inline { bytes, .. } => bytes.len() as u64 == stored.size_bytes,
        };
        self.files.len() == stored.len() && self.files.iter().zip(stored).all(is_like)
    }

    pub fn append(&mut self, other: Self) {
        self.texts.extend(other.texts);
        self.files.extend(other.files);
    }

    /// `path` is where the request has it.
    pub fn check(&self, path: &str) -> Result<()> {
        let chars: usize = self.texts.iter().map(|text| text.chars().count()).sum();
        let problem = || {
            format!(
                "may have {TEXT_CHARS} characters and {MESSAGE_FILES} files in one message or result"
            )
        };
        require(
            path,
            check(
                chars <= TEXT_CHARS && self.files.len() <= MESSAGE_FILES,
                problem,
            ),
        )
    }

    /// The same for a new message, which must say something.
    pub fn check_message(&self, path: &str) -> Result<()> {
        let is_blank =
            self.files.is_empty() && self.texts.iter().all(|text| text.trim().is_empty());
        require(
            path,
            check(!is_blank, || {
                "has a message with neither text nor a file".to_owned()
            }),
        )?;
        self.check(path)
    }
}

/// Stores the files that one request brings for one session.
pub struct Intake<'a> {
    client: &'a Client,
    standing: &'a Standing,
    stored: usize,
}

impl<'a> Intake<'a> {
    pub fn new(client: &'a Client, standing: &'a Standing) -> Self {
        Self {
            client,
            standing,
            stored: 0,
        }
    }

    /// Each file is stored once, however often this is called.
    async fn file_ids(&mut self, content: &mut Content) -> Result<Vec<String>> {
        let client = self.client;
        let mut ids = Vec::new();
        for attachment in &mut content.files {
            if let Attachment::Inline {
                name,
                mime_type,
                bytes,
            } = attachment
            {
                self.stored += 1;
                if self.stored > INLINE_FILES {
                    return Err(Error::invalid(
                        "input",
                        format!("may hold the bytes of at most {INLINE_FILES} files"),
                    ));
                }
                if self.stored == 1 {
                    client.require(Scope::FilesRead)?;
                    client.may::<op::UploadFile>().await?;
                }
                let storing = client.service.create_inline_file(
                    client,
                    self.standing,
                    name,
                    mime_type.as_deref(),
                    std::mem::take(bytes),
                );
                *attachment = Attachment::Stored(Box::pin(storing).await?.id.to_string());
            }
            if let Attachment::Stored(id) = attachment
                && !ids.contains(id)
            {
                ids.push(id.clone());
            }
        }
        Ok(ids)
    }

    pub async fn message(&mut self, content: &mut Content) -> Result<Message> {
        Ok(Message {
            files: self.file_ids(content).await?,
            content: Some(content.text().trim().to_owned()),
            ..Message::default()
        })
    }

    pub async fn result(&mut self, content: &mut Content, is_error: bool) -> Result<Answer> {
        let ids = self.file_ids(content).await?;
        let files = self.client.service.result_files(self.client, &ids).await?;
        Ok(Answer::Result {
            content: content.text(),
            is_error,
            files,
        })
    }

    /// A message of a history that is being imported.
    pub async fn prompt(&mut self, content: &mut Content) -> Result<Box<Prompt>> {
        let ids = self.file_ids(content).await?;
        let mut prompt = Prompt {
            content: content.text().trim().to_owned(),
            ..Prompt::default()
        };
        if !ids.is_empty() {
            self.client.require(Scope::FilesRead)?;
            let files = self.client.service.require_files(self.client, &ids).await?;
            prompt.files = files.iter().map(File::to_ref).collect();
        }
        Ok(Box::new(prompt))
    }
}
