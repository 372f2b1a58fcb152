//! The hook that Lambda calls once, on a new image. It prefetches only the pages that this touches,
//! and a program that it has not prefetched can take seconds to start.

use std::sync::Arc;

use axum::{extract::State, http::StatusCode};
use tokio::process::Command;

use crate::fence::Fence;

const USUAL_WORK: &str = r#"
import io

import matplotlib

matplotlib.use("Agg")
import pandas

table = pandas.read_csv(io.StringIO("name,amount\na,1\nb,2\n"))
table.groupby("name").sum().plot.bar().figure.savefig(io.BytesIO(), format="png")
"#;

/// What it prints goes to the build's log.
pub(crate) async fn validate(State(fence): State<Arc<Fence>>) -> StatusCode {
    // A session's commands can reach the hooks too.
    if fence.is_held() {
        return StatusCode::FORBIDDEN;
    }
    let shell = Command::new("/bin/bash")
        .args([
            "-c",
            r#"ls / | cat >/dev/null && python3 -c "$0""#,
            USUAL_WORK,
        ])
        .status();
    match shell.await {
        Ok(status) if status.success() => StatusCode::OK,
        failure => {
            eprintln!("The image cannot run bash, pandas and matplotlib: {failure:?}");
            StatusCode::INTERNAL_SERVER_ERROR
        }
    }
}
