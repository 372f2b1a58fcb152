//! The project's files, which both vendors' clients upload and read in the same way.

use axum::{extract::Request, response::Response};
use myelin_domain::resource::File;
use myelin_http::{Path, Result, op};
use myelin_resources::UploadForm;

use crate::request::Client;

pub async fn upload(client: &Client, request: Request) -> Result<File> {
    client.may::<op::UploadFile>().await?;
    let UploadForm { file, user } = UploadForm::read(request, &(), &["purpose"]).await?;
    let created = client.service.create_file(
        client,
        &file.name,
        file.declared_type.as_deref(),
        user,
        file.content,
    );
    Ok(created.await?)
}

pub async fn get(client: &Client, id: String) -> Result<File> {
    client.may::<op::ReadFiles>().await?;
    Ok(client.service.file(client, id).await?)
}

pub async fn content(client: Client, Path(id): Path<String>) -> Result<Response> {
    myelin_resources::content_of(&client.service, &client, &get(&client, id).await?).await
}

pub async fn delete(client: &Client, id: &str) -> Result<()> {
    client.may::<op::DeleteFile>().await?;
    Ok(client.service.delete_file(client, id.to_owned()).await?)
}
