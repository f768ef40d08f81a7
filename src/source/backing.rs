//! Finds the file behind memory that somebody else mapped, such as a tensor of `torch.from_file`.

use std::ops::Range;
use std::path::PathBuf;

use super::Stamp;

pub enum Backing {
    /// No file, so reading cannot fail.
    Anonymous,
    File(FilePosition),
    /// The system does not tell.
    Unknown,
}

/// Where in a file a byte of memory lies.
#[derive(Debug, PartialEq, Eq)]
pub struct FilePosition {
    pub path: PathBuf,
    inode: u64,
    offset: u64,
}

impl FilePosition {
    /// Whether the file now ends before this byte. False if the path has come to name another file.
    pub fn is_cut_off(&self) -> bool {
        let now = self.path.metadata().map(|metadata| Stamp::of(&metadata));
        now.is_ok_and(|now| now.inode == self.inode && now.size <= self.offset)
    }
}

impl Backing {
    /// What is behind a byte, and the addresses of the mapping that it lies in.
    pub fn of(address: usize) -> (Self, Range<usize>) {
        #[cfg(target_os = "linux")]
        if let Some((position, region)) = linux::find(address as u64) {
            let backing = match position.inode {
                0 => Self::Anonymous,
                _ => Self::File(position),
            };
            return (backing, region.start as usize..region.end as usize);
        }
        (Self::Unknown, address..address + 1)
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::ffi::OsStr;
    use std::fs::File;
    use std::io::{BufRead, BufReader};
    use std::ops::Range;
    use std::os::fd::AsRawFd;
    use std::os::unix::ffi::OsStrExt;

    use super::FilePosition;

    const MAPS: &str = "/proc/self/maps";
    const PROCMAP_QUERY: u64 = 0xc068_6611;

    /// `struct procmap_query` of `linux/fs.h`.
    #[repr(C)]
    #[derive(Default)]
    struct Query {
        size: u64,
        flags: u64,
        address: u64,
        start: u64,
        end: u64,
        mapping_flags: u64,
        page_size: u64,
        offset: u64,
        inode: u64,
        device: [u32; 2],
        name_size: u32,
        build_id_size: u32,
        name_address: u64,
        build_id_address: u64,
    }

    pub fn find(address: u64) -> Option<(FilePosition, Range<u64>)> {
        let maps = File::open(MAPS).ok()?;
        query(&maps, address).or_else(|| search(&maps, address))
    }

    /// Asks for the one mapping, which Linux allows since 6.11.
    fn query(maps: &File, address: u64) -> Option<(FilePosition, Range<u64>)> {
        let mut name = [0u8; libc::PATH_MAX as usize];
        let mut query = Query {
            size: size_of::<Query>() as u64,
            address,
            name_size: name.len() as u32,
            name_address: name.as_mut_ptr().expose_provenance() as u64,
            ..Query::default()
        };
        #[allow(unsafe_code)]
        // SAFETY: the kernel writes only to the query and to the name, whose sizes it is told.
        let status = unsafe { libc::ioctl(maps.as_raw_fd(), PROCMAP_QUERY as _, &raw mut query) };
        let position = || FilePosition {
            path: OsStr::from_bytes(&name[..query.name_size.saturating_sub(1) as usize]).into(),
            inode: query.inode,
            offset: query.offset + (address - query.start),
        };
        (status == 0).then(|| (position(), query.start..query.end))
    }

    /// Reads lines of the form `start-end permissions offset device inode path`.
    fn search(maps: &File, address: u64) -> Option<(FilePosition, Range<u64>)> {
        for line in BufReader::new(maps).split(b'\n') {
            let line = line.ok()?;
            let mut fields = line.splitn(6, |&byte| byte == b' ');
            let mut text = || str::from_utf8(fields.next()?).ok();
            let (start, end) = text()?.split_once('-')?;
            let hex = |text: &str| u64::from_str_radix(text, 16).ok();
            if address < hex(end)? {
                let (_, offset, _, inode) = (text(), text()?, text(), text()?);
                let position = FilePosition {
                    path: OsStr::from_bytes(fields.next()?.trim_ascii_start()).into(),
                    inode: inode.parse().ok()?,
                    offset: hex(offset)? + address.checked_sub(hex(start)?)?,
                };
                return Some((position, hex(start)?..hex(end)?));
            }
        }
        None
    }

    #[test]
    fn both_ways_find_this_program_and_no_file_for_the_heap() {
        let search = |address| search(&File::open(MAPS).unwrap(), address);
        let code = find as *const () as u64;
        assert_eq!(
            search(code).unwrap().0.path,
            std::env::current_exe().unwrap()
        );
        assert_eq!(find(code), search(code));
        let heap = Box::new(0u8);
        let address = &raw const *heap as u64;
        assert_eq!(
            [
                find(address).unwrap().0.inode,
                search(address).unwrap().0.inode
            ],
            [0, 0]
        );
    }
}
