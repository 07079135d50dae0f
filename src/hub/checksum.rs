//! The checksums that the hub gives for its files.

use crate::files;
use sha2::Digest;
use std::fs::File;
use std::path::Path;

/// A large file's SHA-256, or a small one's id in git.
pub struct Checksum(String);

impl Checksum {
    pub fn parse(text: &str) -> Option<Self> {
        ([40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .then(|| Self(text.to_lowercase()))
    }

    pub fn hex(&self) -> &str {
        &self.0
    }

    pub fn fits(&self, path: &Path) -> bool {
        let computed = File::open(path).and_then(|file| match self.0.len() {
            64 => files::digest(sha2::Sha256::new(), file),
            _ => files::digest(sha1::Sha1::new_with_prefix(format!("blob {}\0", file.metadata()?.len())), file),
        });
        computed.is_ok_and(|computed| computed == self.0)
    }
}
