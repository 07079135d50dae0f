//! `sconce serve`.

use super::args::ServeArgs;
use super::print;
use super::progress::Bars;
use crate::chat::{ChatOptions, LocalModel};
use crate::engine::{Batcher, EngineOptions};
use crate::hub::ModelName;
use crate::serve::{Guard, Settings, serve};
use crate::setup::Setup;
use anyhow::{Context, Result, ensure};
use sconce_models::catalog;
use std::net::{TcpListener, ToSocketAddrs};
use std::sync::Arc;

pub fn run(setup: &Setup, args: &ServeArgs) -> Result<()> {
    let (host, port) = (args.host.trim_matches(['[', ']']), args.port);
    let addresses: Vec<_> =
        (host, port).to_socket_addrs().with_context(|| format!("`{host}` is no address of this machine"))?.collect();
    let (key, is_loopback) =
        (args.key.clone().filter(|key| !key.is_empty()), addresses.iter().all(|address| address.ip().is_loopback()));
    ensure!(is_loopback || key.is_some(), "other machines could reach {host}, so it needs a key; set SCONCE_API_KEY");
    let listener = TcpListener::bind(&addresses[..])
        .with_context(|| format!("can't listen on {host}, port {port}; choose another with --port"))?;
    let own_name = sysinfo::System::host_name().ok().filter(|_| !is_loopback);
    let hosts = args.allow_host.iter().cloned().chain(own_name).chain([host.into()]).collect();

    let name = setup.model_for(&args.model)?;
    // Clients' conversations are not saved to disk, so what the cache drops has to be read again.
    let options = EngineOptions { cache_share: 0.5, ..setup.engine_options(&args.model.runtime, args.model.threads)? };
    let engine = setup.engine_with(&name, &args.model, options)?;
    let (parameters, drive) = (engine.parameters, catalog::drive(name.entry(), engine.parameters));
    let samplings = setup.samplings(&args.model.sampling, name.entry(), engine.sampling);
    // Clients give no date of their own, so the template keeps it.
    let options = ChatOptions { is_steady: false, ..setup.chat_options(&args.chat, drive) };
    let model = LocalModel::behind(engine, options, |engine| Arc::new(Batcher::start(engine, args.parallel.0)))?;
    let (embedders, offline) = (setup.embedders(), setup.is_offline(&args.model.runtime.network));
    let settings = Settings {
        name: if let ModelName::File(path) = &name {
            path.file_name().unwrap_or_default().to_string_lossy().into()
        } else {
            name.to_string()
        },
        samplings,
        scaffolding: setup.scaffolding(&args.chat, drive),
        guard: Guard { key, hosts, is_loopback },
        capacity: args.parallel.0 + args.queue.0,
        load_embedder: Box::new(move || embedders.obtain(&catalog::embedders()[0], offline, &Bars::default())),
        model,
        parameters,
    };
    print::aside_line(print::BOLD, &format!("Serving {} at http://{}", settings.name, listener.local_addr()?));
    serve(listener, settings)
}
