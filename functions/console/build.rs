//! Names the bundle after its content, so that browsers can keep it for good.

use std::hash::{DefaultHasher, Hasher};

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=bundle");
    let mut hasher = DefaultHasher::new();
    hasher.write(&std::fs::read("bundle/console.js")?);
    println!("cargo::rustc-env=BUNDLE_VERSION={:016x}", hasher.finish());
    Ok(())
}
