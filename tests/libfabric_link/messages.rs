//! Messages over each provider.

use super::*;

fn pingpong_at_every_kind_of_size(provider: Provider) {
    provider.run(2, 1, |peer| {
        let near_inject = provider.inject_sizes.iter().flat_map(|&n| n.saturating_sub(1)..=n + 1);
        for len in [0, 1].into_iter().chain(near_inject).chain([70_001, 2 * MIB]) {
            (0..4).for_each(|number| peer.round_trip(len, len + number));
        }
    });
}

fn windows_up_to_beyond_the_send_queue(provider: Provider) {
    provider.run(2, 1, |peer| {
        let windows = [1, 2, 64, 2 * provider.send_depth + 3];
        for (window, len) in windows.into_iter().flat_map(|window| [(window, 8), (window, 5000)]) {
            peer.link.reserve(window * len).unwrap();
            let numbers: Vec<usize> = (0..window).collect();
            if peer.me == 0 {
                numbers.iter().for_each(|&n| peer.fill(slot(n, len), window + n));
                for &n in &numbers {
                    peer.link.post_send(1, Tag::Data, slot(n, len)).unwrap();
                }
                peer.link.wait_all().unwrap();
                peer.link.recv(1, Tag::Ack, Span::default()).unwrap();
                continue;
            }
            for part in numbers.chunks(peer.max_posted()) {
                for &n in part {
                    peer.link.post_recv(0, Tag::Data, slot(n, len)).unwrap();
                }
                peer.link.wait_all().unwrap();
            }
            numbers.iter().for_each(|&n| peer.check(slot(n, len), 0, window + n));
            peer.link.send(0, Tag::Ack, Span::default()).unwrap();
        }
    });
}

fn both_directions_at_once(provider: Provider) {
    provider.run(2, 1, |peer| {
        for (window, len) in [(64, 16), (peer.max_posted(), 300), (64, 20_000), (3, MIB)] {
            peer.link.reserve(2 * window * len).unwrap();
            (0..window).for_each(|n| peer.fill(slot(n, len), n));
            for n in 0..window {
                peer.link.post_recv(peer.other, Tag::Data, slot(window + n, len)).unwrap();
            }
            for n in 0..window {
                peer.link.post_send(peer.other, Tag::Data, slot(n, len)).unwrap();
            }
            peer.link.wait_all().unwrap();
            (0..window).for_each(|n| peer.check(slot(window + n, len), peer.other, n));
        }
        peer.link.send(peer.other, Tag::Group, Span::default()).unwrap();
        peer.link.recv(peer.other, Tag::Group, Span::default()).unwrap();
    });
}

fn short_messages_keep_their_lengths_in_posting_order(provider: Provider) {
    const ROOM: usize = 300_000;
    let lens = [200_000, 0, 9000, 1, ROOM, 31, 500];
    let message = |n: usize| Span { offset: n * ROOM, len: lens[n] };
    provider.run(2, 1, |peer| {
        peer.link.reserve(lens.len() * ROOM).unwrap();
        if peer.me == 0 {
            (0..lens.len()).for_each(|n| peer.fill(message(n), n));
            (0..lens.len()).for_each(|n| peer.link.post_send(1, Tag::Data, message(n)).unwrap());
            peer.link.wait_all().unwrap();
            peer.link.recv(1, Tag::Ack, Span::default()).unwrap();
        } else {
            (0..lens.len()).for_each(|n| peer.link.post_recv(0, Tag::Data, slot(n, ROOM)).unwrap());
            peer.link.wait_all().unwrap();
            assert_eq!(std::array::from_fn(|n| peer.link.received_len(n)), lens);
            (0..lens.len()).for_each(|n| peer.check(message(n), 0, n));
            peer.link.send(0, Tag::Ack, Span::default()).unwrap();
        }
    });
}

fn a_message_leaves_though_its_sender_goes_quiet(provider: Provider) {
    provider.run(2, 1, |peer| {
        for (number, tag) in [Tag::Data, Tag::Ack, Tag::Group].into_iter().enumerate() {
            if peer.me == 0 {
                peer.fill(slot(0, 8), number);
                peer.link.send(1, tag, slot(0, 8)).unwrap();
            } else {
                peer.link.recv(0, tag, slot(0, 8)).unwrap();
                peer.check(slot(0, 8), 0, number);
            }
            peer.control.barrier();
        }
    });
}

fn each_source_is_told_apart(peer: &mut Peer) {
    let (me, members) = (peer.me, peer.control.members);
    let others = || (0..members).filter(|&member| member != me);
    peer.fill(slot(me as usize, 24), 0);
    for from in others().rev() {
        peer.link.post_recv(from, Tag::Data, slot(from as usize, 24)).unwrap();
    }
    others().for_each(|to| peer.link.post_send(to, Tag::Data, slot(me as usize, 24)).unwrap());
    peer.link.wait_all().unwrap();
    others().for_each(|from| peer.check(slot(from as usize, 24), from, 0));
}

fn three_members_in_one_process(provider: Provider) {
    provider.run(1, 3, each_source_is_told_apart);
}

fn two_members_in_each_of_two_processes(provider: Provider) {
    provider.run(2, 2, each_source_is_told_apart);
}

fn memory_grows_and_a_little_spare_is_kept(provider: Provider) {
    provider.run(2, 1, |peer| {
        for (bytes, at_least) in [(0, 0), (10_000, 10_000), (3 * MIB, 3 * MIB), (64, 3 * MIB)] {
            peer.link.reserve(bytes).unwrap();
            assert!(peer.link.memory().len() >= at_least);
            peer.round_trip(at_least / 2, bytes);
        }
        let error = peer.link.reserve(1 << 60).unwrap_err().to_string();
        assert!(error.contains("cannot allocate"), "{error}");
        peer.round_trip(1000, 1);
    });
}

fn a_message_longer_than_its_receive_is_an_error(provider: Provider) {
    provider.run(2, 1, |peer| {
        if peer.me == 0 {
            return peer.link.send(1, Tag::Data, slot(0, 16)).unwrap();
        }
        let error = peer.link.recv(0, Tag::Data, slot(0, 8)).unwrap_err().to_string();
        assert!(error.contains("failed: Truncation error (libfabric error 265)"), "{error}");
        if provider.library().is_some() {
            assert!(error.ends_with("the provider says: local length error (77)"), "{error}");
        }
    });
}

fn one_receive_too_many_is_refused_and_the_link_still_closes(provider: Provider) {
    provider.run(1, 2, |peer| {
        for _ in 0..peer.max_posted() {
            peer.link.post_recv(peer.other, Tag::Data, slot(0, 8)).unwrap();
        }
        let error = peer.link.post_recv(peer.other, Tag::Data, slot(0, 8)).unwrap_err().to_string();
        assert!(error.contains(&format!("at most {} receives", peer.max_posted())), "{error}");
    });
}

fn the_fabric_is_described(provider: Provider) {
    provider.run(1, 1, |Peer { fabric, .. }| {
        assert!(fabric.library.starts_with("libfabric "), "{fabric:?}");
        assert_eq!(fabric.provider.as_ref().unwrap().split(';').next(), Some(provider.name));
        assert_eq!(fabric.transport, provider.name);
        assert!(fabric.max_message >= Some(2 << 20) && fabric.max_posted >= Some(128));
    });
}

macro_rules! over_each_provider {
    ($($name:ident: $inject_sizes:expr, $send_depth:expr;)*) => {$(
        pub mod $name {
            pub(crate) const PROVIDER: super::Provider = super::Provider {
                name: stringify!($name),
                inject_sizes: &$inject_sizes,
                send_depth: $send_depth,
            };
            over_each_provider!(
                pingpong_at_every_kind_of_size
                windows_up_to_beyond_the_send_queue
                both_directions_at_once
                short_messages_keep_their_lengths_in_posting_order
                a_message_leaves_though_its_sender_goes_quiet
                three_members_in_one_process
                two_members_in_each_of_two_processes
                memory_grows_and_a_little_spare_is_kept
                a_message_longer_than_its_receive_is_an_error
                one_receive_too_many_is_refused_and_the_link_still_closes
                the_fabric_is_described
            );
        }
    )*};
    ($($test:ident)*) => {$(
        #[test]
        fn $test() {
            super::$test(PROVIDER);
        }
    )*};
}

over_each_provider! {
    shm: [4096], 1024;
    tcp: [64, 128], 2048;
    verbs: [192], 16;
    efa: [32], 4;
    cxi: [64], 8;
    gni: [0], 8;
}

#[test]
fn a_message_over_the_limit_is_refused_and_a_longer_receive_is_not() {
    efa::PROVIDER.run(2, 1, |peer| {
        let too_long = slot(0, peer.fabric.max_message.unwrap() as usize + 1);
        peer.link.reserve(too_long.len).unwrap();
        let error = peer.link.send(peer.other, Tag::Data, too_long).unwrap_err().to_string();
        assert_eq!(error, "cannot send 2097153 bytes: provider efa carries at most 2097152");
        peer.link.send(peer.other, Tag::Data, slot(0, 5)).unwrap();
        peer.link.recv(peer.other, Tag::Data, too_long).unwrap();
        assert_eq!(peer.link.received_len(0), 5);
    });
}

#[test]
fn members_that_never_yield_trade_messages() {
    pass_in_copies(2, None, |me| {
        let control = Control::new(me, 2);
        let exchange = &|bytes| Ok(control.exchange(bytes));
        let wiring =
            Wiring { me, members: 2, one_host: true, yielding: false, first_pair: None, exchange };
        let (link, fabric) = libfabric::open(&Request::plain(Some("shm")), &wiring).unwrap();
        let mut peer = Peer { me, other: me ^ 1, link, fabric, control };
        [8, 5000].into_iter().for_each(|len| peer.round_trip(len, len));
        peer.control.barrier();
    });
}
