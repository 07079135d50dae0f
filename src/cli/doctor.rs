//! `sconce doctor`.

use super::args::DoctorArgs;
use super::print::{self, row};
use crate::bench::agreement::{self, Agreement};
use crate::setup::Setup;
use crate::{machine, units};
use anyhow::{Result, ensure};
use sconce_models::{Device, Isa};
use serde_json::json;

pub fn run(setup: &Setup, args: &DoctorArgs) -> Result<()> {
    let chosen = setup.device(args.device)?;
    let device =
        if chosen == Device::Auto { Device::BUILT_GPU } else { Some(chosen).filter(|device| *device != Device::Cpu) };
    let probed = device.map(Device::probe);
    let agreements = match (device, &probed) {
        (Some(device), Some(Ok(_))) => agreement::compare(device)?,
        _ => Vec::new(),
    };
    let (memory, installed, threads) = (machine::memory(), setup.store().list()?, setup.threads(None));
    let features: Vec<_> = Isa::available().into_iter().chain(Isa::amx()).map(Isa::name).collect();
    let (gpu, failure) = match probed.transpose() {
        Ok(gpu) => (gpu.flatten(), None),
        Err(error) => (None, Some(error.to_string())),
    };
    if args.json {
        let gpu = gpu
            .as_ref()
            .map(|gpu| json!({"name": gpu.name, "free_bytes": gpu.free_bytes, "total_bytes": gpu.total_bytes}));
        let models = installed.iter().map(|model| json!({"name": model.name.to_string(), "bytes": model.bytes}));
        print::json(&json!({
            "version": env!("CARGO_PKG_VERSION"),
            "cpu": {"name": machine::processor(), "threads": threads, "features": features},
            "memory": memory,
            "device": device.map(Device::name), "gpu": gpu, "device_error": failure,
            "models": models.collect::<Vec<_>>(), "agreement": agreements,
        }))?;
    } else {
        let free_of = |free: u64, total: u64| format!("{} free of {}", units::bytes(free), units::bytes(total));
        let gpu = match (device, gpu, &failure) {
            (None, ..) if Device::BUILT_GPU.is_some() => "not used, since the device is set to cpu".into(),
            (None, ..) => "not in this build; build with `--features cuda` or `--features metal`".into(),
            (_, _, Some(failure)) => failure.clone(),
            (_, Some(gpu), _) => format!("{}, {}", gpu.name, free_of(gpu.free_bytes as u64, gpu.total_bytes as u64)),
            (Some(device), None, None) => device.name().into(),
        };
        let mut rows = vec![
            row!["sconce", env!("CARGO_PKG_VERSION")],
            row!["cpu", format!("{}, {}", machine::processor(), units::count(threads, "thread"))],
            row!["cpu features", features.join(", ")],
            row![
                "memory",
                memory.map_or("unknown".into(), |memory| free_of(memory.available_bytes, memory.total_bytes))
            ],
            row!["gpu", gpu],
        ];
        rows.extend(summary(&agreements).map(|summary| row!["gpu check", summary]));
        rows.extend(
            installed.iter().map(|model| row!["model", format!("{} ({})", model.name, units::bytes(model.bytes))]),
        );
        rows.extend(
            installed
                .is_empty()
                .then(|| row!["model", "none is installed; `sconce model pull` gets the best that fits"]),
        );
        print::out(&print::table(&rows))?;
    }
    ensure!(
        agreements.iter().all(|case| case.agrees),
        "the GPU computes wrong results; use `--device cpu`, and report this output"
    );
    ensure!(failure.is_none(), "the GPU can't be used; check its driver, or use `--device cpu`");
    Ok(())
}

fn summary(agreements: &[Agreement]) -> Option<String> {
    let worst = agreements.iter().map(|case| case.difference).reduce(f32::max)?;
    let wrong = agreements.iter().filter(|case| !case.agrees);
    let wrong: Vec<_> =
        wrong.map(|case| format!("{} {} by {:.1}%", case.model, case.quantization, 100.0 * case.difference)).collect();
    Some(match wrong.is_empty() {
        true => format!(
            "its logits agree with the CPU's on {} generated models, within {:.1}%",
            agreements.len(),
            100.0 * worst
        ),
        false => format!("its logits differ from the CPU's on {}", wrong.join(", ")),
    })
}
