//! `sconce bundle`.

use super::args::BundleCommand;
use super::print;
use super::progress::Bars;
use super::setup::Setup;
use crate::bundle::{self, Contents};
use crate::hub::ModelName;
use anyhow::Result;
use sconce_models::catalog::{self, EmbedderEntry};

pub fn run(setup: &Setup, command: BundleCommand) -> Result<()> {
    let bars = &Bars::default();
    match command {
        BundleCommand::Import { file, replace } => bundle::import(&file, &setup.home, replace, bars),
        BundleCommand::Export { file, model, binary, network } => {
            let mut names = model.iter().map(|name| ModelName::parse(name)).collect::<Result<Vec<_>>>()?;
            if names.is_empty() && setup.config.endpoint.is_none() {
                names.push(setup.model_name(None, &network, None)?);
                for other in [&setup.config.draft_model, &setup.config.final_model].into_iter().flatten() {
                    names.push(ModelName::parse(other)?);
                }
            }
            let models = names
                .into_iter()
                .map(|name| setup.obtain(&name, &network, None).map(|path| (name, path)))
                .collect::<Result<_>>()?;
            let install = |entry: &'static EmbedderEntry| {
                let folder = setup.embedders().install(entry, setup.is_offline(&network), bars);
                let warn = |error| {
                    print::warning(&format!(
                        "the bundle lacks the embedding model {}, so memory will find less: {error:#}",
                        entry.name
                    ))
                };
                folder.map(|folder| (entry, folder)).map_err(warn).ok()
            };
            // The English one is of no use without the first.
            let embedders =
                [&catalog::embedders()[0], catalog::english_embedder()].into_iter().map_while(install).collect();
            bundle::export(&file, &setup.home, &Contents { models, embedders, binary }, bars)?;
            print::line(&format!("Wrote {} ({})", file.display(), crate::units::bytes(file.metadata()?.len())))
        }
    }
}
