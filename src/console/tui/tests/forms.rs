//! A form, its command line and the profile that it is saved as must all give one plan.

use crate::console::profile::{BUILT_IN, Profile, library};
use crate::console::request;
use crate::console::tui::form::Form;
use crate::model::case::Backend;

fn form(line: &str) -> Form {
    Form::of(shell_words::split(line).unwrap()).unwrap()
}

fn saved(form: &Form) -> anyhow::Result<String> {
    let (name, flags) = form.parse().unwrap();
    library::as_toml(&|| request::profile(name.as_deref(), &flags), &|_| Backend::Tcp)
}

#[test]
fn a_command_line_comes_back_from_its_form() {
    for line in [
        "fabscope run quick --sizes 8,64 --hosts 'cn[01-02]' --duration 5s --case 2",
        "fabscope run --benchmark pingpong --seed 7 --set 'launch.args=--bind-to none' --set time=1s",
        "fabscope run pt2pt --sweep A=1,2 --sweep B=3,4",
    ] {
        assert_eq!(form(line).command_line().unwrap(), line);
    }
    let carried = form("fabscope run -o a.json --force --sizes 8 --sizes 9");
    assert_eq!(carried.command_line().unwrap(), "fabscope run quick --sizes 8,9");
}

#[test]
fn a_saved_profile_keeps_its_authors_cases_and_takes_the_overrides() {
    let text =
        saved(&form("fabscope run quick --backend tcp --sizes 8,4KiB --launches 3")).unwrap();
    assert_eq!(text.matches("[[case]]").count(), 1, "{text}");
    let plan = Profile::parse("saved", &text).unwrap().plan(&|_| Backend::Mpi).unwrap();
    assert_eq!((plan.cases.len(), plan.launch.launches), (2, Some(3)));
    assert!(plan.cases.iter().all(|it| it.sizes == [8, 4096] && it.case.backend == Backend::Tcp));
}

#[test]
fn every_built_in_profile_and_a_sweep_can_be_saved_but_no_secret() {
    for (name, _) in BUILT_IN {
        assert!(saved(&form(&format!("fabscope run {name}"))).unwrap().len() < 8000, "{name}");
    }
    let swept = saved(&form("fabscope run pt2pt --sweep UCX_RNDV_THRESH=,8192")).unwrap();
    assert_eq!(swept.matches("[[variant]]").count(), 2);
    assert!(saved(&form("fabscope run quick --set launch.env.MY_TOKEN=abc")).is_err());
}
