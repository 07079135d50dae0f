//! The process's peak resident memory.

use nix::sys::resource::{UsageWho, getrusage};

pub fn peak_memory() -> u64 {
    let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    // Only this figure can be reset, and `getrusage` also counts the process that started us.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let own = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok());
    own.or_else(|| Some(getrusage(UsageWho::RUSAGE_SELF).ok()?.max_rss() as u64)).unwrap_or(0) * unit
}

/// Starts the peak afresh, where the system allows it. Elsewhere it covers all earlier measurements.
pub fn reset_peak_memory() {
    let _ = std::fs::write("/proc/self/clear_refs", "5");
}
