//! Gives frames back to the kernel, a batch in one system call.
//!
//! They are sent on the private device. Each carries as its mark the place of its [`Origin`], from which the
//! classifier there restores what the packet had and sends it on its way.

#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, anyhow};
use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, setsockopt, socket, sockopt};

use super::abi::{BATCH, Origin, OriginSlot};
use super::packet_socket::{Outgoing, PACKET_VNET_HDR, describe, send_all, set_option};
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
    let socket = socket(AddressFamily::Packet, SockType::Raw, SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC, None)
        .context("cannot open a packet socket; the kernel needs CONFIG_PACKET")?;
    setsockopt(&socket, sockopt::SndBufForce, &SEND_BUFFER).map_err(|_| anyhow!(super::refusal::FORBIDDEN))?;
    let mut cookie = 0u64;
    let mut size = size_of_val(&cookie) as libc::socklen_t;
    // SAFETY: each pointer is to a live local of the stated size.
    Errno::result(unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_COOKIE, (&raw mut cookie).cast(), &raw mut size)
    })?;
    Ok((socket, cookie))
}

pub(crate) struct Injector {
    socket: OwnedFd,
    private_device: u32,
    origins: &'static [OriginSlot; BATCH],
    /// Each worker has marks of its own.
    first_mark: usize,
}

impl Injector {
    pub(super) fn new(
        socket: OwnedFd,
        private_device: u32,
        origins: &'static [[OriginSlot; BATCH]],
        worker: usize,
    ) -> Result<Self> {
        set_option(&socket, libc::SOL_PACKET, PACKET_VNET_HDR, 1)?;
        Ok(Self { socket, private_device, origins: &origins[worker], first_mark: worker * BATCH })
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
        let (mut count, mut first) = (0, None);
        let rooms = targets.iter_mut().zip(&mut parts).zip(&mut marks).zip(&mut messages);
        for ((((target, parts), mark), message), (origin, piece)) in rooms.zip(pieces) {
            let words: [u32; size_of::<Origin>() / 4] = bytemuck::cast(*origin);
            self.origins[count].iter().zip(words).for_each(|(slot, word)| slot.store(word, Relaxed));

            // Only loopback carries longer packets, and its own program gives those back.
            let interface = if piece.fits_private_device { self.private_device } else { origin.ifindex };
            let frame = Outgoing { interface, ether_type: piece.ether_type, parts: [piece.head, piece.body] };
            let header = &mut message.msg_hdr;
            describe(&frame, target, parts, header);

            // Without a message the mark is 0, which spares the kernel a copy and a check of privilege.
            if *first.get_or_insert(words) == words && self.first_mark == 0 {
                count += 1;
                continue;
            }
            mark.header.cmsg_len = (size_of::<libc::cmsghdr>() + size_of::<u32>()) as _;
            (mark.header.cmsg_level, mark.header.cmsg_type, mark.mark) =
                (libc::SOL_SOCKET, libc::SO_MARK, (self.first_mark + count) as u32);
            (header.msg_control, header.msg_controllen) = ((&raw mut *mark).cast(), size_of::<MarkMessage>() as _);
            count += 1;
        }
        // SAFETY: every pointer is to a local above or into a piece, and all outlive the call.
        unsafe { send_all(&self.socket, &mut messages[..count]) }
    }
}
