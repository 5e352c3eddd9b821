//! A state, driven as the console drives it, but with no terminal, file or probe.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use itertools::Itertools;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;

use super::fixture::*;
use crate::console::profile::Profile;
use crate::console::profile::plan::{Plan, PlannedCase};
use crate::console::request::Request;
use crate::console::tui::form::Form;
use crate::console::tui::jobs::preview::{Entry, Preview, entry};
use crate::console::tui::jobs::results::{ResultFile, Summary};
use crate::console::tui::jobs::{Done, Job, Tried};
use crate::console::tui::look::Look;
use crate::console::tui::state::State;
use crate::console::tui::update::{Effect, Input, update};
use crate::console::tui::view::view;
use crate::console::tui::watch::{Origin, Watch};
use crate::model::case::Backend;
use crate::model::event::Event;
use crate::model::result::{RunResult, RunStatus};

pub struct Viewer {
    pub state: State,
    now: Duration,
    /// The saved results by name, newest first.
    pub saved: Vec<(String, Tried<RunResult>)>,
    pub files_read: usize,
    pub probes: usize,
}

impl Viewer {
    pub fn picker() -> Viewer {
        let state = State::new(Look { ascii: false, colour: true });
        let mut viewer =
            Viewer { state, now: Duration::ZERO, saved: Vec::new(), files_read: 0, probes: 0 };
        viewer.take(Input::Exposed);
        viewer
    }

    pub fn of(plan: RunResult) -> Viewer {
        let form = Form::of(["fabscope", "run", "--ranks", "2", "--baseline", "old.json"]);
        Viewer::started_by(form.unwrap(), plan)
    }

    pub fn started_by(form: Form, plan: RunResult) -> Viewer {
        let case_numbers = (1..=plan.cases().len()).collect();
        let planned = |points: std::ops::Range<usize>| {
            let case = plan.points[points.start].case.clone();
            PlannedCase { case: case.clone(), ..PlannedCase::new(case.benchmark, case.backend) }
        };
        let quick = Profile::built_in("quick").unwrap().plan(&|_| Backend::Mpi).unwrap();
        let cases = plan.cases().into_iter().map(planned).collect();
        let origin = Origin::Started {
            form: Some(Box::new(form)),
            plan: Box::new(Plan { cases, ..quick }),
            case_numbers,
        };
        let watch = Box::new(Watch::live(plan, origin, Duration::from_secs(9)));
        let state = State::new(Look { ascii: false, colour: true });
        let mut viewer =
            Viewer { state, now: Duration::ZERO, saved: Vec::new(), files_read: 0, probes: 0 };
        let saved_to = "/data/own.json".into();
        viewer.take(Input::Started { watch, baseline: None, saved_to, warning: None });
        viewer
    }

    pub fn showing(result: RunResult) -> Viewer {
        let mut viewer = Viewer::picker();
        viewer.state.open(Watch::saved("saved.json".into(), Arc::new(result)));
        viewer.take(Input::Exposed);
        viewer
    }

    /// Has seen [`whole_run`] until `point` was finished.
    pub fn after(point: usize) -> Viewer {
        let mut viewer = Viewer::of(plan());
        for event in whole_run() {
            viewer.send([event]);
            if viewer.watch().live.result.points[point].is_finished() {
                break;
            }
        }
        viewer.tick(Duration::from_secs(1));
        viewer
    }

    pub fn finished() -> Viewer {
        let mut viewer = Viewer::after(5 * SIZES - 1);
        viewer.send([Event::Finished(RunStatus::Complete)]);
        viewer
    }

    pub fn watch(&self) -> &Watch {
        self.state.watch().unwrap()
    }

    /// Gives the effects in words, but for the jobs that it answers itself.
    pub fn take(&mut self, input: Input) -> Vec<String> {
        let mut words = Vec::new();
        for effect in update(&mut self.state, input) {
            match effect {
                Effect::Job(Job::Prepare(form, _)) => {
                    words.push(form.command_line().unwrap_or_default())
                }
                Effect::Job(Job::Write(file)) => {
                    let verb = if file.replace { "replace" } else { "write" };
                    words.push(format!("{verb} {}", file.path.display()));
                    let exists = file.path.ends_with("exists.csv") && !file.replace;
                    let done = if exists {
                        Done::Exists(file)
                    } else {
                        Done::Written(Ok("Written".into()))
                    };
                    words.extend(self.take(Input::Done(done)));
                }
                Effect::Job(job) => {
                    let done = self.answer(job);
                    words.extend(self.take(Input::Done(done)));
                }
                Effect::Search(search) => words.push(search.join(" ")),
                Effect::Skip(cases) => words.push(format!("Skip {cases:?}")),
                effect => words.push(<&str>::from(effect).into()),
            }
        }
        words
    }

    fn answer(&mut self, job: Job) -> Done {
        let saved = |path: &std::path::Path| {
            let file = self.saved.iter().find(|(name, _)| path.ends_with(name));
            file.map_or(Err("there is no such file".into()), |(_, result)| result.clone())
        };
        match job {
            Job::ListProfiles => {
                Done::Profiles(vec![Entry { is_broken: true, ..entry("lab.toml", "this folder") }])
            }
            Job::Preview { form, afresh } => {
                self.probes += usize::from(afresh);
                let preview = form.parse().and_then(|(profile, flags)| {
                    let request = Request::new(profile.as_deref(), &flags, &|_| Backend::Mpi);
                    request.map_err(|error| format!("{error:#}"))
                });
                Done::Preview(form, preview.map(|request| Box::new(Preview::of_request(&request))))
            }
            Job::Check(question) => {
                self.probes += 1;
                let obstacle =
                    question.name.contains("Ucx").then(|| "libucp.so.0 is missing".into());
                Done::Checked(question.name, obstacle)
            }
            Job::ListResults => {
                let file = |(name, _): &(String, _)| ResultFile {
                    path: format!("/data/{name}").into(),
                    modified: UNIX_EPOCH,
                };
                Done::Results(self.saved.iter().map(file).collect())
            }
            Job::Summarise(files) => {
                self.files_read += files.len();
                let summary =
                    |file: ResultFile| (file.clone(), saved(&file.path).map(|it| Summary::of(&it)));
                Done::Summaries(files.into_iter().map(summary).collect())
            }
            Job::Open(purpose, path) => {
                Done::Opened(purpose, path.clone(), saved(&path).map(Box::new))
            }
            job => job.perform(),
        }
    }

    /// Sends the events within one tick.
    pub fn send(&mut self, events: impl IntoIterator<Item = Event>) -> Vec<String> {
        let mut effects =
            events.into_iter().flat_map(|event| self.take(Input::Run(event))).collect_vec();
        effects.extend(self.tick(Duration::from_millis(200)));
        effects
    }

    pub fn tick(&mut self, time: Duration) -> Vec<String> {
        self.now += time;
        self.take(Input::Tick(self.now))
    }

    /// Types the keys, and returns their effects other than drawing, with `; ` between.
    pub fn press(&mut self, keys: &str) -> String {
        let key = |typed| match typed {
            '\n' => KeyCode::Enter.into(),
            '\t' => KeyCode::Tab.into(),
            '\x1b' => KeyCode::Esc.into(),
            '\x7f' => KeyCode::Backspace.into(),
            '↑' => KeyCode::Up.into(),
            '↓' => KeyCode::Down.into(),
            '←' => KeyCode::Left.into(),
            '→' => KeyCode::Right.into(),
            '⇟' => KeyCode::PageDown.into(),
            '\x01'..='\x1a' => {
                KeyEvent::new(KeyCode::Char((typed as u8 + 0x60) as char), KeyModifiers::CONTROL)
            }
            _ => KeyCode::Char(typed).into(),
        };
        let effects = keys.chars().flat_map(|typed| self.take(Input::Key(key(typed))));
        effects.filter(|effect| effect != "Redraw").join("; ")
    }

    pub fn buffer(&self, width: u16, height: u16) -> Buffer {
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        terminal.draw(|frame| view(&self.state, frame)).unwrap().buffer.clone()
    }

    pub fn screen(&self, width: u16, height: u16) -> String {
        let buffer = self.buffer(width, height);
        let line = |y| (0..width).map(|x| buffer[(x, y)].symbol()).join("").trim_end().to_string();
        (0..height).map(line).join("\n")
    }

    #[track_caller]
    pub fn shows(&self, text: &str) {
        let screen = self.screen(80, 24);
        assert!(screen.contains(text), "no `{text}` in:\n{screen}");
    }
}
