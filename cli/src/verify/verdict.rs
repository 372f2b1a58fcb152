//! What comes of one check.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;

use crate::output::{Printer, print, print_json, safe};

const CHECK_TIMEOUT: Duration = Duration::from_secs(240);

pub(super) enum Verdict {
    Passed,
    /// It does not apply, for this reason.
    Skipped(&'static str),
}

pub(super) async fn in_time(check: impl Future<Output = Result<Verdict>>) -> Result<Verdict> {
    let checked = tokio::time::timeout(CHECK_TIMEOUT, check).await;
    checked.context("it did not finish in time").flatten()
}

/// Prints one check's line, and counts it if it failed.
pub(super) fn report(out: Printer, name: &str, verdict: Result<Verdict>) -> Result<usize> {
    let verdict = verdict.map_err(|error| safe(&format!("{error:#}")));
    match &verdict {
        _ if out.json => print_json(&json!({
            "check": name,
            "ok": verdict.is_ok(),
            "skipped": matches!(verdict, Ok(Verdict::Skipped(_))),
            "problem": verdict.as_ref().err(),
        })),
        Err(problem) => print(format!("FAILED  {name}: {problem}")),
        Ok(Verdict::Skipped(why)) => print(format!("skipped {name}: {why}")),
        Ok(Verdict::Passed) => print(format!("ok      {name}")),
    }?;
    Ok(verdict.is_err().into())
}
