//! The files that the console writes on request: profiles and exports.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;

use super::preview::default_backend;
use crate::console::compare::gate::Baseline;
use crate::console::compare::{Options, Side};
use crate::console::export::{self, Format};
use crate::console::profile::library;
use crate::console::tui::form::Form;
use crate::console::{request, store};
use crate::model::comparison::DEFAULT_MARGIN;
use crate::model::result::RunResult;

pub struct NewFile {
    pub path: PathBuf,
    pub content: Content,
    pub replace: bool,
    /// Results that it must not replace, even with leave.
    pub in_use: Vec<PathBuf>,
}

pub enum Content {
    Profile(Box<Form>),
    Export { format: Format, name: String, result: Arc<RunResult>, baseline: Option<Arc<Baseline>> },
}

/// `~/` is the home folder, as in a shell.
pub fn path_of(typed: &str) -> PathBuf {
    match typed.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => typed.into(),
    }
}

impl NewFile {
    /// Says what was written. `None` if the file exists and may not be replaced.
    pub fn write(&self) -> Result<Option<String>> {
        let shown = self.path.display();
        ensure!(
            !self.in_use.iter().any(|result| store::is_same_file(result, &self.path)),
            "{shown} is a result that is in use here, and would be lost. Choose another name"
        );
        if !self.replace && self.path.symlink_metadata().is_ok() {
            return Ok(None);
        }
        let (text, news) = match &self.content {
            Content::Export { format, name, result, baseline } => {
                let base = baseline.as_ref().map(|it| Side { name: &it.name, result: &it.result });
                let margin = baseline.as_ref().map_or(DEFAULT_MARGIN, |it| it.margin);
                let options = Options { margin, ..Options::default() };
                let (text, _) = export::render(*format, Side { name, result }, base, &options)?;
                (text, format!("Exported to {shown}"))
            }
            Content::Profile(form) => {
                let (name, flags) = form.parse().map_err(|error| anyhow!(error))?;
                let profile = || request::profile(name.as_deref(), &flags);
                let text = library::as_toml(&profile, &default_backend)?;
                if let Some(folder) = library::folder().filter(|it| self.path.starts_with(it)) {
                    std::fs::create_dir_all(&folder)
                        .with_context(|| format!("cannot make {}", folder.display()))?;
                }
                let of_one_run = [
                    ("--case", !flags.case.is_empty()),
                    ("--duration", flags.duration.is_some()),
                    ("--baseline", flags.baseline.is_some()),
                    ("--seed", flags.seed.is_some()),
                    ("--inject", flags.inject.is_some()),
                ];
                let mut left_out =
                    of_one_run.iter().filter(|(_, is_given)| *is_given).map(|it| it.0);
                match left_out.join(" and ").as_str() {
                    "" => (text, format!("Saved as {shown}")),
                    flags => (text, format!("Saved, without {flags}, as {shown}")),
                }
            }
        };
        store::write(&self.path, self.replace, &text)?;
        Ok(Some(news))
    }
}
