//! Reading a configuration file.

use std::path::Path;

use anyhow::{Context, Result};

pub fn read_config(file: &Path) -> Result<(String, myelin_domain::config::Config)> {
    let text = std::fs::read_to_string(file)
        .with_context(|| format!("{} cannot be read as UTF-8 text", file.display()))?;
    let config = myelin_domain::config::Config::parse(&text)
        .with_context(|| format!("{} is not a valid configuration", file.display()))?;
    Ok((text, config))
}
