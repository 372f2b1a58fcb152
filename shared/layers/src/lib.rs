//! A saved workspace is a chain of layers, each with what changed since the one before.
//!
//! A layer is a row of frames. First comes content: pieces of files, each under its hash, that no
//! saved file had. Then comes the index: the paths that changed, in order, with what each is now.
//! So a file that is renamed, linked or appended to costs an entry and not its bytes, and layers
//! can be folded into one with no file system.

mod fold;
mod frame;
mod mirror;
mod node;
mod restore;
mod survey;
mod tarball;
#[cfg(test)]
mod tests;

pub use fold::{Source, fold};
pub use frame::{Encoder, Frame, Section, frames};
pub use mirror::{MOST_ENTRIES, Mirror, Offer, Plan};
pub use node::{Change, Kind, Node, Piece, Size, hash};
pub use restore::Restore;
pub use survey::{Doubt, Found, Stamp, Survey, Unlocked};
pub use tarball::from_tarball;

/// Where a layer that has been written ends, and where its index begins.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Extent {
    pub index_at: u64,
    pub bytes: u64,
}
