//! Everything that a frame is drawn from.

use std::path::PathBuf;
use std::sync::Arc;

use ratatui::style::Style;

use super::dialog::Dialog;
use super::look::Look;
use super::screens::{self, Screen, compare, history, layers, profiles};
use super::watch::Watch;
use crate::console::compare::gate::Baseline;

pub struct State {
    pub look: Look,
    pub screen: &'static Screen,
    pub picker: profiles::Picker,
    pub history: history::History,
    pub compare: compare::Place,
    pub layers: layers::Place,
    /// The run that this console started last.
    pub started: Option<Watch>,
    /// Where that run is saved.
    pub saved_to: Option<PathBuf>,
    /// A saved result, which is shown in its place until it is closed.
    pub opened: Option<Watch>,
    pub baseline: Option<Arc<Baseline>>,
    /// Counts the changes of baseline and of shown run, so that a late comparison is dropped.
    pub epoch: u64,
    pub is_comparing: bool,
    pub dialog: Option<Dialog>,
    /// It stays in the status line until the next key, a failure or the end of the run.
    pub notice: Option<(String, Style)>,
    /// A run is being planned and will start next, or a step is being searched.
    pub is_starting: bool,
    pub files_being_written: usize,
    /// Whether the console closes as soon as nothing is under way.
    pub leaving: bool,
}

impl State {
    pub fn new(look: Look) -> State {
        State {
            look,
            screen: &profiles::SCREEN,
            picker: profiles::Picker::new(),
            history: history::History::default(),
            compare: compare::Place::default(),
            layers: layers::Place::default(),
            started: None,
            saved_to: None,
            opened: None,
            baseline: None,
            epoch: 0,
            is_comparing: false,
            dialog: None,
            notice: None,
            is_starting: false,
            files_being_written: 0,
            leaving: false,
        }
    }

    /// The run that the screens show.
    pub fn watch(&self) -> Option<&Watch> {
        self.opened.as_ref().or(self.started.as_ref())
    }

    pub fn watch_mut(&mut self) -> Option<&mut Watch> {
        self.opened.as_mut().or(self.started.as_mut())
    }

    pub fn running(&self) -> Option<&Watch> {
        self.started.as_ref().filter(|watch| watch.is_running())
    }

    pub fn results_in_use(&self) -> Vec<PathBuf> {
        let opened = self.opened.as_ref().and_then(Watch::path).map(PathBuf::from);
        let baseline = self.baseline.as_ref().map(|baseline| PathBuf::from(&baseline.name));
        [self.saved_to.clone(), opened, baseline].into_iter().flatten().collect()
    }

    pub fn go_to(&mut self, screen: &'static Screen) {
        self.screen = screen;
        (screen.on_enter)(self);
    }

    pub fn open(&mut self, watch: Watch) {
        self.set_opened(Some(watch));
        self.go_to_shown();
    }

    /// Goes to the screen of the run that is shown.
    pub fn go_to_shown(&mut self) {
        match self.watch().and_then(screens::links::map_of) {
            Some(_) => self.go_to(&screens::links::SCREEN),
            None => self.go_to(&screens::run::SCREEN),
        }
    }

    pub fn set_opened(&mut self, watch: Option<Watch>) {
        self.opened = watch;
        self.forget_comparisons();
    }

    pub fn set_baseline(&mut self, baseline: Option<Arc<Baseline>>) {
        self.baseline = baseline;
        self.forget_comparisons();
    }

    fn forget_comparisons(&mut self) {
        self.epoch += 1;
        self.compare = compare::Place::default();
        for watch in self.started.iter_mut().chain(&mut self.opened) {
            (watch.comparisons, watch.needs_comparing) = (None, true);
        }
    }

    pub fn say(&mut self, style: Style, text: impl Into<String>) {
        self.notice = Some((text.into(), style));
    }
}
