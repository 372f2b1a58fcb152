//! How a file comes to be: uploaded in one request or through a URL, or delivered by an agent.

use myelin_domain::{
    id::{FileId, ProjectId},
    limits::FILE_BYTES,
    resource::{Delivered, File, Unclaimed, Upload, UserUpload},
    text::{file_name, fit_file_name},
    time::Time,
    user::User,
};
use myelin_store::{Batch, object_keys, objects::UPLOAD_URL_LIFETIME};

use crate::{Error, Lease, Principal, Result, Service, Standing, files::filed};

const FILENAME_CHARS: usize = 255;
const UNKNOWN_TYPE: &str = "application/octet-stream";

pub struct PendingUpload {
    pub id: FileId,
    /// One that starts with `/` is on the API's own host.
    pub url: String,
    pub expires_at: Time,
}

fn mime_type_of(filename: &str) -> String {
    mime_guess::from_path(filename)
        .first_or_octet_stream()
        .essence_str()
        .to_owned()
}

fn declare_type(file: &mut File, declared_type: Option<&str>) {
    let declared = declared_type.and_then(|text| text.split(';').next());
    if let Some(declared) = declared.filter(|text| text.len() < 128 && text.is_ascii())
        && file.mime_type == UNKNOWN_TYPE
    {
        file.mime_type = declared.to_owned();
    }
}

fn for_its_user(principal: &Principal, file: &File) -> Batch {
    Batch::on_behalf(file.user.as_ref().map(|user| principal.on_behalf_of(user)))
}

impl Service {
    async fn new_file(
        &self,
        principal: &Principal,
        name: &str,
        mut user: Option<User>,
        size_bytes: u64,
    ) -> Result<File> {
        let filename = file_name(name);
        if filename.chars().count() > FILENAME_CHARS {
            return Err(Error::invalid(
                "filename",
                format!("must be at most {FILENAME_CHARS} characters"),
            ));
        }
        let session_id = principal.token.as_ref().map(|token| token.session);
        if let Some(session) = session_id {
            if user.is_some() {
                return Err(Error::UserNotGranted);
            }
            // A token outlasts its session by a while, and must not go on storing files for it.
            user = self.state(principal.session(session)?).await?.user;
        }
        Ok(File {
            id: FileId::random(),
            mime_type: mime_type_of(&filename),
            filename,
            size_bytes,
            session_id,
            path: None,
            user,
            created_at: self.now(),
        })
    }

    /// The name decides the type where it can: clients often declare a wrong one, or none.
    pub async fn create_file(
        &self,
        principal: &Principal,
        name: &str,
        declared_type: Option<&str>,
        user: Option<User>,
        content: std::fs::File,
    ) -> Result<File> {
        let mut file = self
            .new_file(principal, name, user, content.metadata()?.len())
            .await?;
        declare_type(&mut file, declared_type);
        let project = principal.project.id;
        let note = self.expect_files(project, None, vec![file.id]).await?;
        let key = object_keys::file(project, file.id);
        self.store.objects.put_file(&key, content).await?;
        self.claim(principal, &file, &note, for_its_user(principal, &file))
            .await?;
        Ok(file)
    }

    /// A file that came inside a message. It is the session's user's, and goes with a session that expires.
    pub async fn create_inline_file(
        &self,
        principal: &Principal,
        Standing { key, state, .. }: &Standing,
        name: &str,
        declared_type: Option<&str>,
        content: Vec<u8>,
    ) -> Result<File> {
        let mut file = self
            .new_file(principal, name, None, content.len() as u64)
            .await?;
        declare_type(&mut file, declared_type);
        file.user.clone_from(&state.user);
        let mut batch = for_its_user(principal, &file);
        if state.expires_at.is_some() {
            file.session_id = Some(key.session);
            batch = batch.put(*key, &Delivered(file.clone()));
        }
        let note = self.expect_files(key.project, None, vec![file.id]).await?;
        self.store
            .objects
            .put(&object_keys::file(key.project, file.id), content.into())
            .await?;
        self.claim(principal, &file, &note, batch).await?;
        Ok(file)
    }

    /// Records a file whose bytes are stored, or removes them if its user is being erased.
    async fn claim(
        &self,
        principal: &Principal,
        file: &File,
        note: &Unclaimed,
        batch: Batch,
    ) -> Result<()> {
        let project = principal.project.id;
        let claimed = self.try_commit(filed(batch, project, file)).await;
        match claimed {
            Ok(_) => self.forget_unclaimed(project, note).await,
            Err(Error::UserBeingErased) => self.remove_unclaimed(project, note).await?,
            Err(_) => {}
        }
        claimed.map(drop)
    }

    pub async fn begin_upload(
        &self,
        principal: &Principal,
        name: &str,
        user: Option<User>,
        size_bytes: u64,
    ) -> Result<PendingUpload> {
        if size_bytes > FILE_BYTES {
            return Err(Error::PayloadTooLarge(FILE_BYTES));
        }
        let file = self.new_file(principal, name, user, size_bytes).await?;
        let project = principal.project.id;
        let staged = object_keys::upload(project, file.id);
        let url = self.store.objects.upload_url(&staged, size_bytes).await?;
        let mut batch = for_its_user(principal, &file).put(project, &Upload(file.clone()));
        if let Some(user) = &file.user {
            batch = batch.put(user.key(project), &UserUpload(file.clone()));
        }
        self.try_commit(batch).await?;
        Ok(PendingUpload {
            id: file.id,
            url,
            expires_at: file.created_at + UPLOAD_URL_LIFETIME,
        })
    }

    /// Safe to repeat.
    pub async fn complete_upload(&self, principal: &Principal, id: &str) -> Result<File> {
        let project = principal.project.id;
        let (file, is_pending) = match self.require::<File>(project, "file", id).await {
            Err(Error::Missing(..)) => (self.require::<Upload>(project, "file", id).await?.0, true),
            done => (done?, false),
        };
        if principal
            .token
            .as_ref()
            .is_some_and(|token| file.session_id != Some(token.session))
        {
            return Err(Error::missing("file", id));
        }
        if !is_pending {
            return Ok(file);
        }
        let incomplete = || {
            let message = format!(
                "The {} bytes have not arrived. PUT them to upload_url first.",
                file.size_bytes
            );
            Error::Conflict("upload_incomplete", message)
        };
        let objects = &self.store.objects;
        let staged = object_keys::upload(project, file.id);
        if objects.size(&staged).await? != Some(file.size_bytes) {
            return Err(incomplete());
        }
        // The bytes move out of reach of the upload's URL, which stays valid for a while.
        let note = self.expect_files(project, None, vec![file.id]).await?;
        if !objects
            .copy(&staged, &object_keys::file(project, file.id))
            .await?
        {
            return Err(incomplete());
        }
        self.claim(principal, &file, &note, for_its_user(principal, &file))
            .await?;
        self.remove_upload(project, &file).await?;
        Ok(file)
    }

    pub(crate) async fn remove_upload(&self, project: ProjectId, file: &File) -> Result<()> {
        self.store
            .objects
            .delete(&object_keys::upload(project, file.id))
            .await?;
        let mut batch = Batch::default().delete::<Upload>(project, file.id);
        if let Some(user) = &file.user {
            batch = batch.delete::<UserUpload>(user.key(project), file.id);
        }
        self.try_commit(batch).await.map(drop)
    }
}

impl Lease {
    /// Stores the bytes of what an agent left at `path` below `outputs/`. The file exists once it is
    /// committed as delivered.
    pub async fn upload_output(
        &self,
        id: FileId,
        path: &str,
        content: std::fs::File,
    ) -> Result<File> {
        let size_bytes = content.metadata()?.len();
        let key = object_keys::file(self.key.project, id);
        self.service.store.objects.put_file(&key, content).await?;
        let filename = fit_file_name(&file_name(path), "");
        Ok(File {
            id,
            mime_type: mime_type_of(&filename),
            filename,
            size_bytes,
            session_id: Some(self.key.session),
            path: Some(path.to_owned()),
            user: self.claimed_state.user.clone(),
            created_at: self.service.now(),
        })
    }
}
