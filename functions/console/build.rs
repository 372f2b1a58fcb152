//! Names the bundle after its content, so that browsers can keep it for good.

use std::hash::{DefaultHasher, Hasher};

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=bundle");
    let mut hasher = DefaultHasher::new();
    for file in ["bundle/console.js", "bundle/console.css"] {
        hasher.write(&std::fs::read(file)?);
    }
    println!("cargo::rustc-env=BUNDLE_VERSION={:016x}", hasher.finish());
    Ok(())
}
