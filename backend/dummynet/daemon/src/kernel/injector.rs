//! Gives frames back to the kernel, a batch in one system call.
//!
//! They are sent on the private device. Each carries as its mark the place of its [`Origin`], from which the
//! classifier there restores what the packet had and sends it on its way.

#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, anyhow};
use dummynet_model::SECOND;
use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockType, setsockopt, socket, sockopt};

use super::abi::{BATCH, Origin, OriginSlot};
use super::packet_socket::{Outgoing, PACKET_VNET_HDR, describe, send_all, set_option};
use crate::packets::Piece;

/// Frames that wait in an administrator's qdisc still count against the socket, and so do their unread timestamps.
const BUFFER_BYTES: usize = 1 << 29;
/// The options by which each timestamp comes without its packet, and with the number of its request.
const TIMESTAMP_FORM: u32 =
    libc::SOF_TIMESTAMPING_SOFTWARE | libc::SOF_TIMESTAMPING_OPT_ID | libc::SOF_TIMESTAMPING_OPT_TSONLY;

/// A control message that sets a socket option for one packet.
#[derive(Clone, Copy)]
#[repr(C)]
struct OptionMessage {
    header: libc::cmsghdr,
    value: u32,
}

impl OptionMessage {
    fn set(&mut self, option: libc::c_int, value: u32) {
        self.header.cmsg_len = (size_of::<libc::cmsghdr>() + size_of::<u32>()) as _;
        self.header.cmsg_level = libc::SOL_SOCKET;
        self.header.cmsg_type = option;
        self.value = value;
    }
}

/// The two control messages of a transmit timestamp, in the order in which a packet socket gives them.
#[derive(Clone, Copy)]
#[repr(C)]
struct TimestampMessages {
    time_header: libc::cmsghdr,
    /// The first is by software.
    times: [libc::timespec; 3],
    error_header: libc::cmsghdr,
    error: libc::sock_extended_err,
}

/// A send-only packet socket, and the cookie by which the classifier knows it.
pub(super) fn open_socket() -> Result<(OwnedFd, u64)> {
    let socket = socket(AddressFamily::Packet, SockType::Raw, SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC, None)
        .context("cannot open a packet socket; the kernel needs CONFIG_PACKET")?;
    setsockopt(&socket, sockopt::SndBufForce, &BUFFER_BYTES).map_err(|_| anyhow!(super::refusal::FORBIDDEN))?;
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
    /// The first of this injector's marks. Each injector has its own.
    first_mark: usize,
}

impl Injector {
    pub(super) fn new(
        socket: OwnedFd,
        private_device: u32,
        origins: &'static [[OriginSlot; BATCH]],
        number: usize,
    ) -> Result<Self> {
        set_option(&socket, libc::SOL_PACKET, PACKET_VNET_HDR, 1)?;
        setsockopt(&socket, sockopt::RcvBufForce, &BUFFER_BYTES)?;
        let injector = Self { socket, private_device, origins: &origins[number], first_mark: number * BATCH };
        injector.restart_timestamps()?;
        Ok(injector)
    }

    /// Sends at most [`BATCH`] pieces, and returns a bit for each that the kernel refused.
    /// Each says whether the driver is to give a timestamp for it.
    pub(crate) fn send<'a>(&self, pieces: impl Iterator<Item = (&'a Origin, Piece<'a>, bool)>) -> u32 {
        type Buffers = (
            [libc::sockaddr_ll; BATCH],
            [[libc::iovec; 2]; BATCH],
            [[OptionMessage; 2]; BATCH],
            [libc::mmsghdr; BATCH],
        );
        // SAFETY: all four are plain C data, for which zeros are valid.
        let (mut targets, mut parts, mut options, mut messages): Buffers = unsafe { std::mem::zeroed() };
        let (mut count, mut first) = (0, None);
        let slots = targets.iter_mut().zip(&mut parts).zip(&mut options).zip(&mut messages);
        for ((((target, parts), options), message), (origin, piece, is_stamped)) in slots.zip(pieces) {
            let words: [u32; size_of::<Origin>() / 4] = bytemuck::cast(*origin);
            self.origins[count].iter().zip(words).for_each(|(slot, word)| slot.store(word, Relaxed));

            // Only loopback carries longer packets, and its own program gives those back.
            let interface = if piece.fits_private_device { self.private_device } else { origin.ifindex };
            let frame = Outgoing { interface, ether_type: piece.ether_type, parts: [piece.head, piece.body] };
            let header = &mut message.msg_hdr;
            describe(&frame, target, parts, header);

            let mut used = 0;
            // Without a message the mark is 0, which spares the kernel a copy and a check of privilege.
            if *first.get_or_insert(words) != words || self.first_mark != 0 {
                options[used].set(libc::SO_MARK, (self.first_mark + count) as u32);
                used += 1;
            }
            if is_stamped {
                options[used].set(libc::SO_TIMESTAMPING, libc::SOF_TIMESTAMPING_TX_SOFTWARE);
                used += 1;
            }
            header.msg_control = options.as_mut_ptr().cast();
            header.msg_controllen = (used * size_of::<OptionMessage>()) as _;
            count += 1;
        }
        // SAFETY: every pointer is to a local above or into a piece, and all outlive the call.
        unsafe { send_all(&self.socket, &mut messages[..count], MsgFlags::MSG_DONTWAIT) }
    }

    /// Hands over each timestamp that has come: the number of its request, and its time since the Unix epoch.
    pub(crate) fn read_timestamps(&self, mut take: impl FnMut(u32, i64)) {
        // SAFETY: both are plain C data, for which zeros are valid.
        let (mut stamps, mut messages): ([TimestampMessages; BATCH], [libc::mmsghdr; BATCH]) =
            unsafe { std::mem::zeroed() };
        loop {
            for (stamp, message) in stamps.iter_mut().zip(&mut messages) {
                message.msg_hdr.msg_control = (&raw mut *stamp).cast();
                message.msg_hdr.msg_controllen = size_of::<TimestampMessages>() as _;
            }
            let flags = (libc::MSG_ERRQUEUE | libc::MSG_DONTWAIT) as _;
            // SAFETY: every pointer is to a local above, of the stated size.
            let count = unsafe {
                libc::recvmmsg(
                    self.socket.as_raw_fd(),
                    messages.as_mut_ptr(),
                    BATCH as u32,
                    flags,
                    std::ptr::null_mut(),
                )
            };
            for TimestampMessages { time_header, times: [time, ..], error, .. } in &stamps[..count.max(0) as usize] {
                if time_header.cmsg_type == libc::SCM_TIMESTAMPING {
                    take(error.ee_data, time.tv_sec * SECOND as i64 + time.tv_nsec);
                }
            }
            if count < BATCH as i32 {
                return;
            }
        }
    }

    /// Numbers the requests for timestamps from 0 again.
    pub(crate) fn restart_timestamps(&self) -> nix::Result<()> {
        set_option(&self.socket, libc::SOL_SOCKET, libc::SO_TIMESTAMPING, 0)?;
        set_option(&self.socket, libc::SOL_SOCKET, libc::SO_TIMESTAMPING, TIMESTAMP_FORM as i32)
    }

    /// Whether the kernel has sent or dropped every frame that it was given.
    pub(crate) fn is_drained(&self) -> bool {
        let mut bytes: libc::c_int = 0;
        // SAFETY: the pointer is to a live local of the size that this request writes.
        unsafe { libc::ioctl(self.socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
        bytes == 0
    }
}
