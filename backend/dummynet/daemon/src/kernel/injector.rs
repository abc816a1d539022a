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
use super::packet_socket::{Outgoing, PACKET_VNET_HDR, describe, part_of, send_all, send_frames, set_option};
use crate::packets::{Datagram, Handling, JoinedHeader, Piece};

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

/// The messages of one system call. They point into this, so it must not move once it has any.
struct Messages {
    messages: [libc::mmsghdr; BATCH],
    targets: [libc::sockaddr_ll; BATCH],
    options: [[OptionMessage; 2]; BATCH],
    joined_headers: [JoinedHeader; BATCH],
    /// For each message, a bit for each piece that it holds.
    pieces: [u32; BATCH],
    count: usize,
    /// The parts of all messages, one message after the other.
    parts: [libc::iovec; 2 * BATCH],
    parts_used: usize,
}

impl Messages {
    #[inline(always)]
    fn add(&mut self, frame: &Outgoing, mark: Option<u32>, is_stamped: bool) {
        let (header, options) = (&mut self.messages[self.count].msg_hdr, &mut self.options[self.count]);
        let parts = self.parts[self.parts_used..].first_chunk_mut().expect("each piece has room for two");
        describe(frame, &mut self.targets[self.count], parts, header);
        let mut used = 0;
        if let Some(mark) = mark {
            options[used].set(libc::SO_MARK, mark);
            used += 1;
        }
        if is_stamped {
            options[used].set(libc::SO_TIMESTAMPING, libc::SOF_TIMESTAMPING_TX_SOFTWARE);
            used += 1;
        }
        header.msg_control = options.as_mut_ptr().cast();
        header.msg_controllen = (used * size_of::<OptionMessage>()) as _;
        self.count += 1;
        self.parts_used += 2;
    }

    /// Adds a datagram to the last message, which starts with `first` and then has `payload_bytes` in all.
    #[inline(always)]
    fn join(&mut self, first: Datagram, next: Datagram, payload_bytes: usize) {
        let header = &mut self.messages[self.count - 1].msg_hdr;
        let start = self.parts_used - header.msg_iovlen;
        self.parts[start] = part_of(first.write_joined_header(payload_bytes, &mut self.joined_headers[self.count - 1]));
        self.parts[start + 1] = part_of(first.payload);
        self.parts[self.parts_used] = part_of(next.payload);
        self.parts_used += 1;
        header.msg_iovlen += 1;
    }
}

/// Tries it on the private device, which has no program yet and leads nowhere.
fn takes_joined_datagrams(socket: &OwnedFd, private_device: u32) -> bool {
    let (blank, mut room) = (Datagram::blank(), [0; size_of::<JoinedHeader>()]);
    let payload = blank.payload.repeat(2);
    let parts = [blank.write_joined_header(payload.len(), &mut room), &payload];
    let frame = Outgoing { interface: private_device, ether_type: libc::ETH_P_IP as u16, parts };
    send_frames::<1>(socket, [frame], MsgFlags::MSG_DONTWAIT) == 0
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
    pub takes_joined_datagrams: bool,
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
        let takes_joined_datagrams = takes_joined_datagrams(&socket, private_device);
        let (origins, first_mark) = (&origins[number], number * BATCH);
        let injector = Self { socket, private_device, origins, first_mark, takes_joined_datagrams };
        injector.restart_timestamps()?;
        Ok(injector)
    }

    /// Sends at most [`BATCH`] pieces, and returns a bit for each that the kernel refused.
    pub(crate) fn send<'a>(&self, pieces: impl Iterator<Item = (&'a Origin, Piece<'a>, Handling)>) -> u32 {
        // SAFETY: it is plain C data, for which zeros are valid.
        let mut batch: Messages = unsafe { std::mem::zeroed() };
        let (mut first_origin, mut first_of_message, mut payload_bytes) = (None, None, 0);
        for (place, (origin, piece, handling)) in pieces.take(BATCH).enumerate() {
            if handling == Handling::Joined {
                let first = first_of_message.as_ref().and_then(Piece::datagram);
                let (first, next) = first.zip(piece.datagram()).expect("only datagrams are joined");
                payload_bytes += next.payload.len();
                batch.join(first, next, first.payload.len() + payload_bytes);
            } else {
                let words: [u32; size_of::<Origin>() / 4] = bytemuck::cast(*origin);
                self.origins[batch.count].iter().zip(words).for_each(|(slot, word)| slot.store(word, Relaxed));
                // Only loopback carries longer packets, and its own program gives those back.
                let interface = if piece.fits_private_device { self.private_device } else { origin.ifindex };
                let frame = Outgoing { interface, ether_type: piece.ether_type, parts: [piece.head, piece.body] };
                // Without a message the mark is 0, which spares the kernel a copy and a check of privilege.
                let needs_mark = *first_origin.get_or_insert(words) != words || self.first_mark != 0;
                let mark = needs_mark.then_some((self.first_mark + batch.count) as u32);
                batch.add(&frame, mark, handling == Handling::Stamped);
                (first_of_message, payload_bytes) = (Some(piece), 0);
            }
            batch.pieces[batch.count - 1] |= 1 << place;
        }
        // SAFETY: every pointer is into `batch`, which has not moved, or into a piece, and all outlive the call.
        let refused = unsafe { send_all(&self.socket, &mut batch.messages[..batch.count], MsgFlags::MSG_DONTWAIT) };
        (0..batch.count).filter(|message| refused >> message & 1 == 1).map(|message| batch.pieces[message]).sum()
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
