//! The IP sockets of this process, whichever library opened them.
#![allow(unsafe_code)]

use std::net::{IpAddr, SocketAddr};
use std::os::fd::RawFd;

use nix::sys::socket::{SockaddrStorage, getsockname};

/// The place of `tcpi_bytes_received` in Linux's `tcp_info`, in 64-bit words.
const BYTES_RECEIVED: usize = 16;

pub struct Socket {
    pub local: IpAddr,
    /// `None` if it is not TCP.
    pub received: Option<u64>,
}

/// All but the one whose own end is `except`.
pub fn all(except: SocketAddr) -> Vec<Socket> {
    let files = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let socket = |fd: RawFd| {
        let name: SockaddrStorage = getsockname(fd).ok()?;
        let v6 = name.as_sockaddr_in6().map(|v6| SocketAddr::from(*v6));
        let local = v6.or(name.as_sockaddr_in().map(|v4| SocketAddr::from(*v4)))?;
        (local != except).then(|| Socket { local: local.ip(), received: received(fd) })
    };
    files.filter_map(|file| socket(file.file_name().to_str()?.parse().ok()?)).collect()
}

pub fn tcp_bytes(sockets: &[Socket]) -> u64 {
    sockets.iter().filter_map(|socket| socket.received).sum()
}

fn received(fd: RawFd) -> Option<u64> {
    let mut info = [0u64; BYTES_RECEIVED + 1];
    let mut len = size_of_val(&info) as libc::socklen_t;
    // SAFETY: the kernel writes at most `len` bytes. A descriptor closed meanwhile gives an error.
    let code = unsafe {
        libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, info.as_mut_ptr().cast(), &mut len)
    };
    (code == 0 && len as usize == size_of_val(&info)).then_some(info[BYTES_RECEIVED])
}
