//! The strict fake itself: it must catch each rule that it stands for.

use super::*;

fn run_client(provider: &str, mistake: &str) -> (ExitStatus, String) {
    let mut client = assert_cmd::Command::new(fake_fabric::client());
    client.args([provider, mistake]);
    let output = client.timeout(DEADLINE).output().unwrap();
    (output.status, String::from_utf8(output.stderr).unwrap())
}

#[test]
fn the_fake_accepts_a_correct_client() {
    for provider in fake_fabric::PERSONALITIES {
        let (status, complaints) = run_client(provider, "none");
        assert!(status.success(), "{provider}: {complaints}");
    }
}

#[test]
fn the_fake_catches_each_broken_rule() {
    let mistakes = [
        ("verbs", "address-unknown closed-in-use endpoint-not-enabled retry-without-progress"),
        ("verbs", "descriptor-missing descriptor-stale descriptor-elsewhere region-lacks-access"),
        ("verbs", "region-bound-unasked region-closed-in-use memory-freed-before-close"),
        ("verbs", "context-missing context-reused inject-too-long"),
        ("efa", "context-touched message-too-long prefix-missing"),
        ("cxi", "region-not-bound region-not-enabled endpoint-closed-before-region"),
        ("cxi", "region-closed-in-use key-reused key-too-wide tag-too-wide"),
        ("gni", "descriptor-missing inject-too-long"),
    ];
    for (provider, rules) in mistakes {
        for rule in rules.split(' ') {
            let (status, complaints) = run_client(provider, rule);
            assert_eq!(complaints, format!("fake fabric violation: {rule}\n"), "{provider}");
            assert_eq!(status.signal(), Some(libc::SIGABRT));
        }
    }
}
