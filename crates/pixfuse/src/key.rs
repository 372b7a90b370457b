//! Exact keys for caches, from anything that can be hashed.

use smallvec::SmallVec;
use std::hash::Hasher;

/// A hasher that keeps what it is given, so that keys are equal only if their parts are.
#[derive(Default, PartialEq, Eq, Hash)]
pub(crate) struct Key(SmallVec<[u8; 128]>);

impl Hasher for Key {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("the bytes are the key")
    }
}
