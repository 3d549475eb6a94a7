//! Downloads by build id, from the servers that the user has listed in `DEBUGINFOD_URLS` and from no others.
//!
//! The cache is that of elfutils, so a file that gdb or perf has fetched is not fetched again.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, fs, io};

use proftrace_model::BuildId;
use ureq::Agent;

use super::Log;
use super::places::unpadded_hex;
use crate::elf::{Bytes, Image};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// As in elfutils. A server may have to unpack a large package before it answers.
const DEFAULT_ANSWER_SECONDS: u64 = 90;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(1800);

#[derive(Clone, Copy)]
pub enum Artifact {
    Executable,
    DebugInfo,
}

struct Server {
    url: String,
    /// Why it could not be reached. It is then not asked again.
    failure: OnceLock<String>,
}

pub struct Debuginfod {
    servers: Vec<Server>,
    agent: OnceLock<Agent>,
}

impl Debuginfod {
    pub fn from_environment() -> Self {
        let urls = env::var("DEBUGINFOD_URLS").unwrap_or_default();
        // The list may also hold directives such as `ima:enforcing`.
        let urls = urls.split_whitespace().filter(|url| !url.starts_with("ima:")).map(|url| {
            let scheme = if url.contains("://") { "" } else { "http://" };
            Server { url: format!("{scheme}{}", url.trim_end_matches('/')), failure: OnceLock::new() }
        });
        Self { servers: urls.collect(), agent: OnceLock::new() }
    }

    pub fn fetch(&self, id: &BuildId, artifact: Artifact, log: &mut Log) -> Option<Image> {
        let folder = cache_folder().filter(|_| !self.servers.is_empty())?;
        let kind = match artifact {
            Artifact::Executable => "executable",
            Artifact::DebugInfo => "debuginfo",
        };
        let name = format!("{}/{kind}", unpadded_hex(id));
        let cached = folder.join(&name);
        let image = Log::default().open(&cached, Some(id)).or_else(|| {
            self.servers.iter().find_map(|server| {
                let url = format!("{}/buildid/{name}", server.url);
                let shown = without_password(&url);
                self.download(server, &url, &cached, id).map_err(|error| log.failed(Path::new(&shown), &error)).ok()
            })
        })?;
        log.add(&cached, "used");
        Some(image)
    }

    /// Only a whole file with the right build id enters the cache.
    fn download(&self, server: &Server, url: &str, cached: &Path, id: &BuildId) -> io::Result<Image> {
        if let Some(failure) = server.failure.get() {
            return Err(io::Error::other(failure.clone()));
        }
        let response = self.agent.get_or_init(agent).get(url).call().map_err(|error| match error {
            ureq::Error::StatusCode(404) => io::ErrorKind::NotFound.into(),
            ureq::Error::StatusCode(_) => io::Error::other(error),
            _ => io::Error::other(server.failure.get_or_init(|| error.to_string()).clone()),
        })?;
        eprintln!("Downloading {}", without_password(url));
        let mut folder = fs::DirBuilder::new();
        // The server may be a private one.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(cached.parent().unwrap_or(cached))?;
        proftrace_draft::replace(cached, |draft| {
            io::copy(&mut response.into_body().into_reader(), draft)?;
            if !Image::parse(Bytes::map_open(draft)?, None)?.build_id().is_some_and(|found| found.matches(id)) {
                return Err(io::Error::other("refused, because the file that it sent has another build id"));
            }
            Ok(())
        })?;
        Image::open(cached)
    }
}

fn agent() -> Agent {
    let seconds = env::var("DEBUGINFOD_TIMEOUT").ok().and_then(|text| text.parse::<u32>().ok()).filter(|&it| it > 0);
    let config = Agent::config_builder()
        .user_agent(concat!("proftrace/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_recv_response(Some(Duration::from_secs(seconds.map_or(DEFAULT_ANSWER_SECONDS, u64::from))))
        .timeout_recv_body(Some(DOWNLOAD_TIMEOUT));
    #[cfg(feature = "https")]
    let config = {
        #[allow(deprecated, reason = "ring lacks only post-quantum key exchange, and builds far faster than aws-lc")]
        let provider = rustls::crypto::ring::default_provider().into();
        config.tls_config(ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(provider).build())
    };
    config.build().into()
}

fn cache_folder() -> Option<PathBuf> {
    let set = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    set("DEBUGINFOD_CACHE_PATH").or_else(|| {
        Some(set("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))?.join("debuginfod_client"))
    })
}

/// Search logs are shown and saved in recordings, so they must not hold `user:password@`.
fn without_password(url: &str) -> String {
    match (url.split_once("://"), url.rsplit_once('@')) {
        (Some((scheme, _)), Some((_, rest))) => format!("{scheme}://{rest}"),
        _ => url.to_owned(),
    }
}
