//! The id of the request that this task is serving, for its log lines and its errors.

tokio::task_local! {
    pub(crate) static REQUEST_ID: String;
}
