//! Reads a document in a process of its own. A parser that runs out of memory or stack ends its process, and one in a
//! loop can't be stopped, so no check before it could make it safe.

use super::guard::{guarded, unreadable};
use anyhow::{Result, anyhow};
use nix::libc;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, alarm, fork};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{BufReader, BufWriter, Write};
use std::os::fd::AsRawFd;

const MOST_BYTES: u64 = 1_000_000_000;
const MOST_SECONDS: u32 = 60;
const DESCRIPTORS: i32 = 1024;

/// What `read` gives. It may only compute: it has no open files.
#[allow(unsafe_code)]
pub fn isolated<T: Serialize + DeserializeOwned>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    let (reader, writer) = std::io::pipe()?;
    let limit = data_bytes().map(|used| used + MOST_BYTES);
    // SAFETY: the child has only this thread, and shares no memory with us. It computes and allocates, and the allocators
    // of glibc, musl and macOS are left usable by a fork. A lock that another thread held can only make it wait for
    // its alarm.
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        for descriptor in (0..DESCRIPTORS).filter(|descriptor| *descriptor != writer.as_raw_fd()) {
            // SAFETY: the descriptors' owners are never used or dropped in this process, which ends below.
            unsafe { libc::close(descriptor) };
        }
        alarm::set(MOST_SECONDS);
        // A failure here leaves the parent without an answer, and it reports that.
        let _ = guarded(|| {
            setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
            // That fails only if the limit is lower already.
            let _ = limit.map(|bytes| setrlimit(Resource::RLIMIT_DATA, bytes, bytes));
            let mut output = BufWriter::new(&writer);
            serde_json::to_writer(&mut output, &read().map_err(|error| format!("{error:#}")))?;
            anyhow::Ok(output.flush()?)
        });
        // SAFETY: it ends the process at once, without the handlers and destructors that belong to the parent.
        unsafe { libc::_exit(0) }
    };
    drop(writer);
    let answer = serde_json::Deserializer::from_reader(BufReader::new(reader)).into_iter::<Result<T, String>>().next();
    while waitpid(child, None) == Err(nix::errno::Errno::EINTR) {}
    match answer {
        Some(Ok(outcome)) => outcome.map_err(|cause| anyhow!(cause)),
        _ => Err(unreadable("it is damaged, or takes over 1 GB of memory or a minute")),
    }
}

/// The memory that counts against `RLIMIT_DATA`. Only Linux tells it, and only Linux enforces that limit.
fn data_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmData:"))?.trim_end_matches("kB");
    Some(kilobytes.trim().parse::<u64>().ok()? * 1024)
}
