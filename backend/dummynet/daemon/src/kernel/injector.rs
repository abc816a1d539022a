//! Gives frames back to the kernel, a batch in one system call.
//!
//! They are sent on the private device. Each carries as its mark the place of its [`Origin`], from which the
//! classifier there restores what the packet had and sends it on its way.

#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, setsockopt, socket, sockopt};

use super::abi::{BATCH, Origin, OriginSlot};
use crate::packets::Piece;

/// Frames that wait in an administrator's qdisc still count against the socket.
const SEND_BUFFER: usize = 1 << 29;

/// A control message that sets `SO_MARK`.
#[derive(Clone, Copy)]
#[repr(C)]
struct MarkMessage {
    header: libc::cmsghdr,
    mark: u32,
}

/// A send-only packet socket, and the cookie by which the classifier knows it.
pub(super) fn open_socket() -> Result<(OwnedFd, u64)> {
    const PACKET_VNET_HDR: libc::c_int = 15;
    let socket = socket(AddressFamily::Packet, SockType::Raw, SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC, None)
        .context("cannot open a packet socket; the kernel needs CONFIG_PACKET")?;
    setsockopt(&socket, sockopt::SndBufForce, &SEND_BUFFER).context(super::hooks::REFUSED)?;
    let (fd, on, mut cookie, mut cookie_size) = (socket.as_raw_fd(), 1 as libc::c_int, 0u64, 8);
    // SAFETY: each pointer is to a live local of the stated size.
    unsafe {
        Errno::result(libc::setsockopt(fd, libc::SOL_PACKET, PACKET_VNET_HDR, (&raw const on).cast(), 4))?;
        let cookie = (&raw mut cookie).cast();
        Errno::result(libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_COOKIE, cookie, &mut cookie_size))?;
    }
    Ok((socket, cookie))
}

pub(crate) struct Injector {
    socket: OwnedFd,
    private_device: u32,
    origins: &'static [OriginSlot; BATCH],
}

impl Injector {
    pub(super) fn new(socket: OwnedFd, private_device: u32, origins: &'static [OriginSlot; BATCH]) -> Self {
        Self { socket, private_device, origins }
    }

    /// Sends at most [`BATCH`] pieces, and returns a bit for each that the kernel refused.
    pub(crate) fn send<'a>(&self, pieces: impl Iterator<Item = (&'a Origin, Piece<'a>)>) -> u32 {
        // SAFETY: all four are plain C data, for which zeros are valid.
        let (mut targets, mut parts, mut marks, mut messages): (
            [libc::sockaddr_ll; BATCH],
            [[libc::iovec; 2]; BATCH],
            [MarkMessage; BATCH],
            [libc::mmsghdr; BATCH],
        ) = unsafe { std::mem::zeroed() };
        let mut count = 0;
        for (place, (origin, piece)) in pieces.enumerate() {
            let words: [u32; size_of::<Origin>() / 4] = bytemuck::cast(*origin);
            self.origins[place].iter().zip(words).for_each(|(slot, word)| slot.store(word, Relaxed));

            let target = &mut targets[place];
            target.sll_family = libc::AF_PACKET as u16;
            target.sll_protocol = piece.ether_type.to_be();
            // Only loopback carries longer packets, and its own program gives those back.
            target.sll_ifindex = if piece.fits_private_device { self.private_device } else { origin.ifindex } as i32;

            parts[place] = [piece.head, piece.body]
                .map(|bytes| libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() });

            let mark = &mut marks[place];
            mark.header.cmsg_len = (size_of::<libc::cmsghdr>() + size_of::<u32>()) as _;
            (mark.header.cmsg_level, mark.header.cmsg_type, mark.mark) =
                (libc::SOL_SOCKET, libc::SO_MARK, place as u32);
            count += 1;
        }
        let described = targets.iter_mut().zip(&mut parts).zip(&mut marks);
        for (message, ((target, parts), mark)) in messages[..count].iter_mut().zip(described) {
            let header = &mut message.msg_hdr;
            (header.msg_name, header.msg_namelen) = ((&raw mut *target).cast(), size_of::<libc::sockaddr_ll>() as u32);
            (header.msg_iov, header.msg_iovlen) = (parts.as_mut_ptr(), 2);
            (header.msg_control, header.msg_controllen) = ((&raw mut *mark).cast(), size_of::<MarkMessage>() as _);
        }

        let (mut next, mut refused) = (0, 0);
        while next < count {
            let rest = &mut messages[next..count];
            // SAFETY: every pointer in `rest` is to a local above or into a piece, and all outlive the call.
            match unsafe { libc::sendmmsg(self.socket.as_raw_fd(), rest.as_mut_ptr(), rest.len() as u32, 0) } {
                sent @ 1.. => next += sent as usize,
                _ => (refused, next) = (refused | 1 << next, next + 1),
            }
        }
        refused
    }
}
