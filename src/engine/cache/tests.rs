use super::*;
use crate::files;
use crate::testing::{SMALL_MODEL, options};
use rand::prelude::*;
use rand_chacha::ChaCha8Rng;
use sconce_models::{CacheType, LoadOptions, Logits, Sequence, gguf::Gguf};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use tempfile::TempDir;

const PREAMBLE: usize = 70;

struct Rig {
    model: Model,
    cache: PrefixCache,
    store: StateStore,
    budget: usize,
    _folder: TempDir,
}

fn model(cache_type: CacheType) -> Model {
    Model::load(&Gguf::open(&SMALL_MODEL).unwrap(), &LoadOptions { cache_type, ..options().load }).unwrap()
}

/// The preamble, then `len` tokens that depend on `seed`.
fn prompt(seed: u32, len: u32) -> Vec<u32> {
    (100..100 + PREAMBLE as u32).chain((0..len).map(|index| 1000 * seed + index)).collect()
}

fn transcript(session: &str) -> Arc<Transcript> {
    Arc::new(Transcript { session: Some(session.into()), preamble: prompt(0, 0) })
}

impl Rig {
    fn new(memory_pages: usize, disk_pages: usize) -> Self {
        let (model, folder) = (model(CacheType::F16), TempDir::new().unwrap());
        let page = model.cache_bytes_per_token() * PAGE_TOKENS;
        let (store, budget) = (
            StateStore { root: folder.path().join("state"), cap: (disk_pages * (page + 8)) as u64 },
            memory_pages * page,
        );
        Self {
            cache: PrefixCache::new(&model, Some(budget), Some(store.clone())),
            model,
            store,
            budget,
            _folder: folder,
        }
    }

    /// As a new process would find things.
    fn restart(&mut self) {
        self.cache = PrefixCache::new(&self.model, Some(self.budget), Some(self.store.clone()));
    }

    fn feed(&mut self, state: &mut State, prompt: &[u32]) -> Vec<f32> {
        let tokens = &prompt[state.tokens().len()..];
        self.model
            .forward(&mut [Sequence { state, tokens, logits: Logits::Last }], &AtomicBool::new(false))
            .unwrap()
            .to_vec()
    }

    /// Checks the logits against a cold run's, and returns the tokens reused.
    fn step(&mut self, prompt: &[u32], transcript: Option<&Arc<Transcript>>) -> usize {
        let mut state = self.cache.check_out(&mut self.model, prompt, transcript).unwrap();
        let (reused, mut cold) = (state.tokens().len(), self.model.new_state());
        assert!(self.feed(&mut state, prompt) == self.feed(&mut cold, prompt));
        self.cache.check_in(&self.model, state, transcript);
        reused
    }

    fn files(&self) -> Vec<PathBuf> {
        files::entries(&self.store.root).unwrap().iter().flat_map(|folder| files::entries(folder).unwrap()).collect()
    }
}

#[test]
fn any_extending_rewinding_forking_evicting_saving_and_loading_gives_cold_logits() {
    let (mut rig, rng, mut reused) = (Rig::new(5, 7), &mut ChaCha8Rng::seed_from_u64(0), 0);
    let mut lines = ["a", "b", "c"].map(|session| (prompt(0, 0), transcript(session)));
    for round in 0..50 {
        let (index, other) = (rng.random_range(0..3), lines.choose(rng).unwrap().0.clone());
        let (tokens, transcript) = &mut lines[index];
        match rng.random_range(0..8) {
            0 => *tokens = other,
            1 | 2 => tokens.truncate(rng.random_range(PREAMBLE - 10..=tokens.len())),
            3 | 4 => rig.restart(),
            _ => {}
        }
        tokens.extend((0..*[0, 1, 9, 40].choose(rng).unwrap()).map(|index| 1000 + round + index));
        reused += rig.step(tokens, Some(&*transcript).filter(|_| round % 7 != 0));
        assert!(
            rig.cache.branches.len() <= 2
                || State::bytes_in_use(&rig.model, rig.cache.branches.iter().map(|branch| &branch.state)) <= rig.budget
        );
    }
    rig.restart();
    assert!(reused > 3000 && rig.files().len() <= 7, "{reused} reused");
}

#[test]
fn side_requests_share_the_prefix_and_never_evict_a_transcript() {
    let (mut rig, main) = (Rig::new(5, 0), transcript("main"));
    rig.step(&prompt(1, 100), Some(&main));
    for seed in 2..6 {
        assert_eq!(rig.step(&prompt(seed, 20), None), PREAMBLE);
    }
    assert_eq!(rig.step(&[prompt(1, 100), vec![7, 8, 9]].concat(), None), PREAMBLE + 100);
    assert_eq!(rig.step(&prompt(1, 110), Some(&main)), PREAMBLE + 100);
    assert_eq!(rig.step(&prompt(2, 20), None), PREAMBLE);
}

#[test]
fn a_new_process_starts_warm_and_a_removed_session_leaves_only_the_preamble() {
    let mut rig = Rig::new(9, 99);
    rig.step(&prompt(1, 80), Some(&transcript("a")));
    rig.restart();
    assert_eq!(rig.step(&prompt(1, 90), Some(&transcript("a"))), PREAMBLE + 80);
    rig.restart();
    assert_eq!(rig.step(&prompt(2, 5), Some(&transcript("b"))), PREAMBLE);
    rig.restart();
    assert_eq!(rig.files().len(), 2 + 2 + 1);
    assert!(
        rig.files()
            .iter()
            .chain([&rig.store.root])
            .all(|path| path.metadata().unwrap().permissions().mode() & 0o077 == 0)
    );

    rig.store.remove_session("a").unwrap();
    assert_eq!(rig.step(&prompt(1, 90), Some(&transcript("a"))), PREAMBLE);
    rig.model = model(CacheType::Q8);
    rig.restart();
    assert_eq!(rig.step(&prompt(1, 90), Some(&transcript("a"))), 0);
}

#[test]
fn a_flipped_torn_or_misplaced_file_costs_only_time() {
    let (mut rig, tokens, session) = (Rig::new(9, 99), prompt(1, 130), transcript("a"));
    rig.step(&tokens, Some(&session));
    rig.restart();
    let files = rig.files();
    let target = files.iter().find(|path| store::name_of(path).starts_with("192-")).unwrap();
    let good = std::fs::read(target).unwrap();
    let mut flipped = good.clone();
    flipped[12345] ^= 1;
    for bad in [flipped, good[..good.len() / 2].to_vec(), std::fs::read(&files[0]).unwrap()] {
        std::fs::write(target, bad).unwrap();
        assert_eq!(rig.step(&tokens, Some(&session)), 128);
        rig.restart();
        assert!(std::fs::read(target).unwrap() == good);
    }
}

#[test]
fn the_cap_evicts_the_least_recently_used_session() {
    let mut rig = Rig::new(9, 4);
    for (seed, session) in [(1, "a"), (2, "b"), (1, "a"), (3, "c")] {
        rig.step(&prompt(seed, 9), Some(&transcript(session)));
        rig.restart();
        // Longer than the tick of a file system's clock.
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    assert_eq!(["a", "b", "c"].map(|session| rig.store.session_folder(session).exists()), [true, false, true]);
}
