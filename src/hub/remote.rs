//! One repository on the Hugging Face hub.

use super::Reporter;
use anyhow::{Context, Result, anyhow, ensure};
use futures::TryStreamExt;
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::repository::RepoTreeEntry;
use hf_hub::{HFClient, HFError, HFRepository, RepoTypeModel};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::Runtime;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const LISTING_TIMEOUT: Duration = Duration::from_secs(30);
/// A mirror may fetch a large file whole before it sends the first byte.
const STALL_TIMEOUT: Duration = Duration::from_secs(300);

pub struct RemoteFile {
    pub path: String,
    pub size: u64,
}

pub struct Remote {
    id: String,
    endpoint: String,
    repo: HFRepository<RepoTypeModel>,
    runtime: Runtime,
}

impl Remote {
    pub fn new(id: &str) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let http = reqwest::Client::builder().user_agent(concat!("sconce/", env!("CARGO_PKG_VERSION")));
        let http = http.connect_timeout(CONNECT_TIMEOUT).read_timeout(STALL_TIMEOUT).build()?;
        let client =
            HFClient::builder().client(http).retry_max_attempts(2).build().context("HF_ENDPOINT is not usable")?;
        let (owner, name) = hf_hub::split_id(id);
        Ok(Self { id: id.into(), endpoint: client.endpoint().into(), repo: client.model(owner, name), runtime })
    }

    pub fn files(&self) -> Result<Vec<RemoteFile>> {
        let listing = async { self.repo.list_tree().recursive(true).send()?.try_collect::<Vec<_>>().await };
        let entries = self.runtime.block_on(async { tokio::time::timeout(LISTING_TIMEOUT, listing).await });
        let entries =
            entries.map_err(|_| self.unreachable("it did not answer"))?.map_err(|error| self.explain(error))?;
        let inside = |path: &str| path.split('/').all(|part| !["", ".", ".."].contains(&part));
        let file = |entry: RepoTreeEntry| match entry {
            RepoTreeEntry::File { path, size, .. } if inside(&path) => Some(RemoteFile { path, size }),
            _ => None,
        };
        Ok(entries.into_iter().filter_map(file).collect())
    }

    /// Puts `file` in `folder`, unless an earlier attempt did. A copy in the shared Hugging Face
    /// cache is linked instead of fetched.
    pub fn fetch(&self, file: &RemoteFile, folder: &Path, reporter: &Arc<dyn Reporter>) -> Result<PathBuf> {
        let is_whole = |path: &Path| path.metadata().is_ok_and(|status| status.len() == file.size);
        let target = folder.join(file.path.replace('/', "--"));
        if is_whole(&target) {
            return Ok(target);
        }
        let _ = fs::remove_file(&target);
        let cached =
            self.runtime.block_on(self.repo.download_file().filename(&file.path).local_files_only(true).send());
        if let Some(cached) = cached.ok().filter(|cached| is_whole(cached)) {
            std::os::unix::fs::symlink(cached.canonicalize()?, &target)?;
            return Ok(target);
        }
        reporter.begin(&file.path, file.size, true);
        let download = self.repo.download_file().filename(&file.path).local_dir(folder.join("incoming"));
        let path = self.runtime.block_on(download.progress(Relay(Arc::clone(reporter))).send());
        reporter.end();
        let path = path.map_err(|error| self.explain(error))?;
        ensure!(is_whole(&path), "{} did not arrive whole; try again", file.path);
        fs::rename(path, &target)?;
        Ok(target)
    }

    fn explain(&self, error: HFError) -> anyhow::Error {
        let id = &self.id;
        let refused = || {
            anyhow!(
                "the hub has no model `{id}`, or refuses it; check the name, and set HF_TOKEN if it is private or gated"
            )
        };
        match error {
            HFError::RepoNotFound { .. } | HFError::AuthRequired { .. } | HFError::Forbidden { .. } => refused(),
            HFError::Http { context } if [401, 403, 404].contains(&context.status.as_u16()) => refused(),
            HFError::Request { source, .. } => self.unreachable(&anyhow!(source).root_cause().to_string()),
            other => anyhow!("can't fetch `{id}`: {}; try again", crate::units::brief(&other.to_string(), 300)),
        }
    }

    fn unreachable(&self, cause: &str) -> anyhow::Error {
        let Self { endpoint, id, .. } = self;
        anyhow!(
            "can't reach the hub at {endpoint} to fetch `{id}`: {cause}; check the network or HF_ENDPOINT, or give a local GGUF file with -m"
        )
    }
}

struct Relay(Arc<dyn Reporter>);

impl ProgressHandler for Relay {
    fn on_progress(&self, event: &ProgressEvent) {
        match event {
            ProgressEvent::Download(DownloadEvent::Progress { files }) => {
                files.iter().for_each(|file| self.0.advance(file.bytes_completed))
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress { bytes_completed, .. }) => {
                self.0.advance(*bytes_completed)
            }
            _ => {}
        }
    }
}
