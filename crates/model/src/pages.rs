//! Asks for memory ahead of its use. For a growing list, many pages in one call cost a third less than a fault for each.

use std::mem::MaybeUninit;

/// How far ahead of its end a list gets pages.
const STEP_BYTES: usize = 128 << 10;

/// Makes room for items that are about to be added.
#[inline]
pub fn make_room<T>(list: &mut Vec<T>, count: usize) {
    list.reserve(count);
    let spare = list.spare_capacity_mut();
    let start = spare.as_ptr().addr();
    let [given, wanted] = [0, count].map(|count| (start + count * size_of::<T>()).next_multiple_of(STEP_BYTES) - start);
    let [given, wanted] = [given, wanted].map(|bytes| (bytes / size_of::<T>()).min(spare.len()));
    if given < wanted {
        populate(&mut spare[given..wanted]);
    }
}

#[inline]
pub fn append<T: Copy>(list: &mut Vec<T>, more: &[T]) {
    make_room(list, more.len());
    list.extend_from_slice(more);
}

/// Collects items whose number is known.
pub fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Vec<T> {
    let mut list = Vec::new();
    make_room(&mut list, items.len());
    list.extend(items);
    list
}

/// Brings items into the cache. These loads overlap, where those of a parser would each wait for the one before.
#[inline]
pub fn touch<T: Copy>(items: &[T]) {
    const CACHE_LINE_BYTES: usize = 64;
    items.iter().step_by(CACHE_LINE_BYTES / size_of::<T>()).for_each(|&item| _ = std::hint::black_box(item));
}

#[cfg_attr(not(target_os = "linux"), expect(unused_variables, reason = "only Linux takes this advice"))]
fn populate<T>(room: &mut [MaybeUninit<T>]) {
    #[cfg(target_os = "linux")]
    {
        let skipped = room.as_ptr().addr().next_multiple_of(STEP_BYTES) - room.as_ptr().addr();
        let start = room.as_mut_ptr().cast::<libc::c_void>().wrapping_byte_add(skipped);
        // SAFETY: the range lies in memory that is borrowed here, and this advice changes no byte of it.
        unsafe { libc::madvise(start, size_of_val(room).saturating_sub(skipped), libc::MADV_POPULATE_WRITE) };
    }
}
