//! Large zeroed allocations, and slices that threads fill in disjoint parts.

use memmap2::{MmapOptions, MmapRaw};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::{io, slice};

const HUGE_PAGE: usize = 2 << 20;
const CACHE_LINE: usize = 64;

/// One zeroed mapping, on huge pages where the system offers them, handed out in aligned parts.
pub struct Arena {
    map: Arc<MmapRaw>,
    next: usize,
}

impl Arena {
    /// Only the part that is written becomes resident, so `capacity` may be generous.
    pub fn new(capacity: usize) -> io::Result<Self> {
        let slack = if capacity < HUGE_PAGE { CACHE_LINE } else { HUGE_PAGE };
        let map = MmapRaw::from(MmapOptions::new().len(capacity.saturating_add(slack)).map_anon()?);
        let next = map.as_ptr().align_offset(slack);
        // Huge pages are only an optimization, so a refusal is no error.
        #[cfg(target_os = "linux")]
        let _ = map.advise_range(memmap2::Advice::HugePage, next, capacity / HUGE_PAGE * HUGE_PAGE);
        Ok(Self { map: Arc::new(map), next })
    }

    /// The next `len` bytes, or a mapping of their own once the arena is used up.
    pub(crate) fn take(&mut self, len: usize) -> io::Result<Region> {
        if len > self.map.len().saturating_sub(self.next) {
            return Region::new(len);
        }
        let start = self.next;
        self.next += len.next_multiple_of(CACHE_LINE);
        Ok(Region { map: Arc::clone(&self.map), start, len })
    }
}

/// Bytes of an arena that nothing else refers to.
pub(crate) struct Region {
    map: Arc<MmapRaw>,
    start: usize,
    len: usize,
}

impl Region {
    pub fn new(len: usize) -> io::Result<Self> {
        Arena::new(len)?.take(len)
    }
}

impl Deref for Region {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the range lies in the mapping, which `map` keeps alive, and no other region overlaps it.
        unsafe { slice::from_raw_parts(self.map.as_ptr().add(self.start), self.len) }
    }
}

impl DerefMut for Region {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`, and `&mut self` excludes every other borrow of this region.
        unsafe { slice::from_raw_parts_mut(self.map.as_mut_ptr().add(self.start), self.len) }
    }
}

/// A mutable slice whose parts go to different threads.
pub(crate) struct Shared<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: threads reach the elements only through `part`, whose callers keep them apart.
unsafe impl<T: Send> Sync for Shared<'_, T> {}

impl<'a, T> Shared<'a, T> {
    pub fn new(slice: &'a mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), len: slice.len(), borrow: PhantomData }
    }

    /// # Safety
    /// No other live part may overlap this one.
    #[allow(clippy::mut_from_ref)]
    #[inline(always)]
    pub unsafe fn part(&self, start: usize, len: usize) -> &mut [T] {
        assert!(start <= self.len && len <= self.len - start);
        // SAFETY: the range was just checked, and the caller vouches that it is exclusive.
        unsafe { slice::from_raw_parts_mut(self.start.add(start), len) }
    }
}

/// A reusable buffer that starts on a cache line and only ever grows.
#[derive(Default)]
pub(crate) struct Scratch(Vec<u32>);

impl Scratch {
    /// `len` four-byte values with unspecified contents.
    pub fn get<T: bytemuck::Pod>(&mut self, len: usize) -> &mut [T] {
        let padded = len + CACHE_LINE / 4;
        if self.0.len() < padded {
            self.0 = vec![0; padded.next_power_of_two()];
        }
        let start = self.0.as_ptr().align_offset(CACHE_LINE);
        bytemuck::cast_slice_mut(&mut self.0[start..start + len])
    }
}
