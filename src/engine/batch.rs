//! An engine on a thread of its own, where the generations of any number of callers share their passes.

use super::decode::Job;
use super::output::Output;
use super::{Engine, Generation, Generator, Notify, Request, Sampler, Update, Window};
use anyhow::{Context, Result};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

/// How often a caller that has no news looks at its stop flag.
const POLL: Duration = Duration::from_millis(20);

enum News {
    Update(Update),
    End(Box<Result<(Generation, Sampler)>>),
}

struct Caller {
    news: Sender<News>,
    has_left: Arc<AtomicBool>,
}

pub struct Batcher {
    orders: Sender<(Output, Caller)>,
    window: Window,
}

impl Batcher {
    /// Past `parallel` generations, callers wait their turn.
    pub fn start(engine: Engine, parallel: usize) -> Self {
        let ((orders, inbox), window) = (channel(), engine.window());
        std::thread::spawn(move || work(engine, &inbox, parallel));
        Self { orders, window }
    }
}

impl Generator for Batcher {
    fn generate(&self, mut request: Request, notify: Notify) -> Result<Generation> {
        self.window.check(request.prompt.len())?;
        let ((news, inbox), has_left, gone) =
            (channel(), Arc::new(AtomicBool::new(false)), "the engine has stopped; restart Sconce");
        self.orders
            .send((Output::new(&mut request, self.window.context), Caller { news, has_left: Arc::clone(&has_left) }))
            .ok()
            .context(gone)?;
        loop {
            has_left.store(request.stop.load(Relaxed), Relaxed);
            match inbox.recv_timeout(POLL) {
                Ok(News::Update(update)) => notify(update).inspect_err(|_| has_left.store(true, Relaxed))?,
                Ok(News::End(end)) => {
                    let generation;
                    (generation, *request.sampler) = (*end)?;
                    return Ok(generation);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => anyhow::bail!(gone),
            }
        }
    }
}

fn work(mut engine: Engine, inbox: &Receiver<(Output, Caller)>, parallel: usize) {
    let (mut waiting, mut jobs, mut callers, never) =
        (VecDeque::new(), Vec::<Job>::new(), Vec::<Caller>::new(), AtomicBool::new(false));
    loop {
        if jobs.is_empty() && waiting.is_empty() {
            let Ok(order) = inbox.recv() else { return };
            waiting.push_back(order);
        }
        waiting.extend(inbox.try_iter());
        // One who has left is let in out of turn, only to be ended at once.
        while let Some(index) =
            waiting.iter().position(|(_, caller)| jobs.len() < parallel || caller.has_left.load(Relaxed))
            && let Some((output, caller)) = waiting.remove(index)
        {
            match engine.begin(output) {
                Ok(job) => {
                    jobs.push(job);
                    callers.push(caller);
                }
                Err(error) => _ = caller.news.send(News::End(Box::new(Err(error)))),
            }
        }
        engine.plan(&mut jobs, &never);
        for index in (0..jobs.len()).rev() {
            jobs[index].output.updates.drain(..).for_each(|update| _ = callers[index].news.send(News::Update(update)));
            if jobs[index].outcome.is_some() || callers[index].has_left.load(Relaxed) {
                let _ = callers.remove(index).news.send(News::End(Box::new(engine.finish(jobs.remove(index)))));
            }
        }
        engine.pass(&mut jobs, &never);
    }
}
