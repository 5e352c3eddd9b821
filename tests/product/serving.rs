use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use fabscope::net::handshake::Credentials;

use crate::support::{Scene, program};

const ONE_POINT: &str = "--benchmark pingpong --sizes 8";

pub struct Server {
    process: Child,
    token: String,
    port: String,
}

impl Server {
    pub fn start(scene: &Scene, line: &str) -> Server {
        let words =
            shell_words::split(&line.replace("fabscope serve", &format!("'{}' serve", program())))
                .unwrap();
        let mut command = scene.command(&words[0]);
        // Without the scene's mark, it may outlive each client.
        command
            .args(&words[1..])
            .env_remove("XDG_DATA_HOME")
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut process = command.spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines().skip(1);
        let mut after_last =
            |mark| lines.next().unwrap().unwrap().rsplit(mark).next().unwrap().into();
        Server { token: after_last('='), port: after_last(':'), process }
    }

    /// The start of a command line for a client with the token.
    pub fn fabscope(&self) -> String {
        format!("env FABSCOPE_TOKEN={} fabscope", self.token)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

#[test]
fn only_a_client_with_the_token_is_served() {
    let scene = Scene::new();
    let server = Server::start(&scene, "fabscope serve --port 0");
    let run = |fabscope: &str, host: &str| {
        scene.run(&format!(
            "{fabscope} run --connect {host}:{} --backend tcp,libfabric,ucx {ONE_POINT}",
            server.port
        ))
    };
    run("fabscope", "127.0.0.1").exits(2).says("FABSCOPE_TOKEN");
    run("env FABSCOPE_TOKEN=guess fabscope", "127.0.0.1").exits(4).says("the token is wrong");
    let stranger = || TcpStream::connect(format!("127.0.0.1:{}", server.port)).unwrap();
    let (_silent, mut loud) = (stranger(), stranger());
    loud.write_all(&[b'x'; 4096]).unwrap();
    assert_eq!(loud.read(&mut [0]).unwrap_or(0), 0);
    for host in ["127.0.0.1", "[::1]"] {
        let done = run(&server.fabscope(), host).exits(0);
        assert_eq!(done.result().launches.len(), 3);
        assert!(done.result().points.iter().all(|point| point.validation.checked > 0));
    }
}

#[test]
fn a_worker_of_another_version_is_refused_by_name() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let server = std::thread::spawn(move || {
        let credentials = Credentials { token: "t".into(), version: "0.0.7" };
        let serve =
            async { drop(credentials.accept(&fabscope::net::to_async(listener).unwrap()).await) };
        fabscope::net::runtime().unwrap().block_on(serve);
    });
    let line =
        format!("env FABSCOPE_TOKEN=t fabscope run --connect {address} --backend tcp {ONE_POINT}");
    Scene::new().run(&line).exits(4).says("is fabscope 0.0.7, but this console is");
    server.join().unwrap();
}
