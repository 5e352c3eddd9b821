//! Choosing a provider, and what opening one leaves behind.

use super::*;

fn why_unavailable(error: anyhow::Error) -> String {
    error.downcast::<Unavailable>().unwrap().0
}

#[test]
fn one_host_defaults_to_shm() {
    pass_in_copies(1, None, |_| {
        let (_link, fabric) = Control::new(0, 1).open(None).unwrap();
        assert_eq!(fabric.provider.as_deref(), Some("shm"));
    });
}

#[test]
fn without_shm_the_default_is_the_first_hardware_provider() {
    pass_in_copies(1, Some(fake_fabric::library().as_ref()), |_| {
        let fabscope::model::protocol::Probe { library, providers, .. } =
            libfabric::probe().unwrap();
        assert_eq!(library, "libfabric 1.17");
        assert_eq!(providers, [&fake_fabric::PERSONALITIES[..], &["iwarp", "usnic"]].concat());
        let (_link, fabric) = Control::new(0, 1).open(None).unwrap();
        assert_eq!(fabric.provider.as_deref(), Some("verbs;ofi_rxm"));
    });
}

#[test]
fn an_unknown_provider_is_unavailable_and_the_usable_ones_are_listed() {
    pass_in_copies(1, Some(fake_fabric::library().as_ref()), |_| {
        for name in ["shm", "warp", "nul\0"] {
            let why = why_unavailable(Control::new(0, 1).open(Some(name)).err().unwrap());
            assert!(why.contains(&format!("no provider {name:?}")), "{why}");
            assert!(why.ends_with("usable providers: verbs, efa, cxi, gni, iwarp, usnic"), "{why}");
        }
    });
}

#[test]
fn members_with_different_providers_say_so() {
    pass_in_copies(2, Some(fake_fabric::library().as_ref()), |me| {
        let names = ["efa", "cxi"];
        let error = Control::new(me, 2).open(Some(names[me as usize])).err().unwrap();
        let expected = format!("member {} opened provider {}", me ^ 1, names[me as usize ^ 1]);
        assert!(format!("{error:#}").contains(&expected), "{error:#}");
    });
}

#[test]
fn a_missing_library_is_unavailable() {
    pass_in_copies(1, Some("/nowhere/libfabric.so".as_ref()), |_| {
        let why = why_unavailable(Control::new(0, 1).open(None).err().unwrap());
        assert!(why.contains("/nowhere/libfabric.so") && why.contains(LIBRARY), "{why}");
        assert_eq!(why_unavailable(libfabric::probe().unwrap_err()), why);
    });
}

#[test]
fn another_kind_of_library_is_unavailable() {
    pass_in_copies(1, Some("libm.so.6".as_ref()), |_| {
        let why = why_unavailable(libfabric::probe().unwrap_err());
        assert!(why.contains("fi_version"), "{why}");
    });
}

fn shm_files_of(pid: u32) -> usize {
    let names = fs::read_dir("/dev/shm").unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().starts_with(&format!("{pid}:"))).count()
}

#[test]
fn killed_ranks_leave_no_shared_memory_file() {
    let ended = run_copies(2, None, |me| {
        let control = Control::new(me, 2);
        let _open = control.open(Some("shm")).unwrap();
        control.barrier();
        raise(Signal::SIGKILL).unwrap();
    });
    for (pid, status) in ended {
        assert_eq!((status.signal(), shm_files_of(pid)), (Some(libc::SIGKILL), 0));
    }
}

#[test]
fn a_rank_that_ends_itself_while_connecting_leaves_no_shared_memory_file() {
    pass_in_copies(1, None, |_| {
        let is_first = Cell::new(true);
        let exchange = &|name: Vec<u8>| {
            // Its peers know the name before there is a file to leave.
            assert_eq!(shm_files_of(process::id()), usize::from(!is_first.get()));
            if is_first.replace(false) {
                return Ok(vec![name; 2]);
            }
            leftovers::remove_all();
            assert_eq!(shm_files_of(process::id()), 0);
            anyhow::bail!("the console is gone")
        };
        let wiring = Wiring {
            me: 0,
            members: 2,
            one_host: true,
            yielding: true,
            first_pair: None,
            exchange,
        };
        let error = libfabric::open(&Request::plain(Some("shm")), &wiring).err().unwrap();
        assert_eq!(error.root_cause().to_string(), "the console is gone");
    });
}
