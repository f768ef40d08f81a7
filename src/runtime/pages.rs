//! The system's pages of memory.

#![allow(unsafe_code)]

pub fn page_size() -> usize {
    #[cfg(unix)]
    // SAFETY: a plain query.
    return unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize };
    #[cfg(not(unix))]
    4096
}

/// Gets the pages of a new buffer in one call, which is quicker than a fault for each.
pub fn populate(bytes: &mut [u8]) {
    let head = bytes.as_ptr().align_offset(page_size());
    #[cfg(target_os = "linux")]
    if let Some(pages) = bytes
        .get_mut(head..)
        .filter(|pages| pages.len() >= 16 * page_size())
    {
        // SAFETY: the advice changes no byte. Kernels before 5.14 refuse, and fault the pages in later.
        unsafe {
            libc::madvise(
                pages.as_mut_ptr().cast(),
                pages.len(),
                libc::MADV_POPULATE_WRITE,
            )
        };
    }
    let _ = head;
}

/// Asks for huge pages behind an array that is used in random order, which spares page walks.
pub fn prefer_huge_pages<T>(items: &mut [T]) {
    let start = items.as_mut_ptr().cast::<u8>();
    let head = start.align_offset(super::arena::HUGE_PAGE);
    #[cfg(target_os = "linux")]
    if let Some(len) = size_of_val(items).checked_sub(head) {
        let len = len - len % super::arena::HUGE_PAGE;
        // SAFETY: the range lies inside the array, and the advice changes no byte.
        unsafe { libc::madvise(start.add(head).cast(), len, libc::MADV_HUGEPAGE) };
    }
    let _ = head;
}
