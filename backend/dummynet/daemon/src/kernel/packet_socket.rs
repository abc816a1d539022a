//! A packet socket that takes and sends frames in batches: a topology's hub, or the way to other machines.
//!
//! In the service, a hub's socket is a user's, who may still hold it and set its options. So no call waits on it, and
//! no length is trusted.

#![allow(unsafe_code)]

use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};
use nix::sys::time::TimeVal;

use super::abi::BATCH;
use super::receive_ring::ReceiveRing;

pub(super) const PACKET_VNET_HDR: libc::c_int = 15;
const PACKET_STATISTICS: libc::c_int = 6;
const PACKET_IGNORE_OUTGOING: libc::c_int = 23;
/// Linux doubles it. That holds some 30 ms of small frames at the rate of one core.
const BUFFER_BYTES: usize = 8 << 20;
pub(super) const PREFIX_BYTES: usize = 10;
/// How long a send may wait for room in a small buffer. A packet that is later than this degrades any link anyway.
const SEND_PATIENCE: TimeVal = TimeVal::new(0, 20_000);
const SMALL_BYTES: usize = 2048;
const LARGEST_BYTES: usize = 66_000;

pub(crate) struct Received {
    pub interface: u32,
    /// When the kernel had it, since the Unix epoch.
    pub unix_ns: Option<i64>,
    /// The virtio header, on a hub.
    pub prefix: [u8; PREFIX_BYTES],
    /// The frame's bytes, or none if it was too long.
    pub frame: Vec<u8>,
}

pub(crate) struct Outgoing<'a> {
    pub interface: u32,
    pub ether_type: u16,
    pub parts: [&'a [u8]; 2],
}

/// Room for a batch. A frame keeps the buffer that it came in, so that the kernel's copy is the only one of its bulk.
#[derive(Default)]
pub(crate) struct Inbox([[Vec<u8>; 2]; BATCH]);

#[derive(Clone, Copy)]
#[repr(C)]
struct TimeMessage {
    header: libc::cmsghdr,
    time: libc::timespec,
}

pub(crate) struct PacketSocket {
    socket: OwnedFd,
    prefix_bytes: usize,
    /// Only where the socket's buffers cannot be enlarged.
    ring: Option<ReceiveRing>,
}

impl PacketSocket {
    /// Refuses any other kind of descriptor.
    pub(crate) fn adopt_hub(socket: OwnedFd) -> io::Result<Self> {
        let hub = Self { socket, prefix_bytes: PREFIX_BYTES, ring: None };
        // Only a raw packet socket has this option.
        hub.switch_on(PACKET_VNET_HDR)?;
        hub.prepared()
    }

    /// Adopts the hub of the user who runs the engine, which needs no privileges.
    pub(crate) fn adopt_own_hub(socket: OwnedFd) -> io::Result<Self> {
        ReceiveRing::remove_from(&socket);
        let mut hub = Self { socket, prefix_bytes: PREFIX_BYTES, ring: None };
        hub.switch_on(PACKET_VNET_HDR)?;
        hub.switch_on(PACKET_IGNORE_OUTGOING)?;
        // The kernel cuts this down to `net.core.wmem_max`.
        setsockopt(&hub.socket, sockopt::SndBuf, &BUFFER_BYTES)?;
        setsockopt(&hub.socket, sockopt::SendTimeout, &SEND_PATIENCE)?;
        hub.ring = Some(ReceiveRing::add_to(&hub.socket)?);
        Ok(hub)
    }

    /// Opens a socket that receives the frames of that type from every interface. This needs `CAP_NET_RAW`.
    pub(crate) fn open(ether_type: u16) -> io::Result<Self> {
        let (kind, protocol) = (libc::SOCK_RAW | libc::SOCK_CLOEXEC, ether_type.to_be().into());
        // SAFETY: a descriptor that `socket` has just returned is nobody else's.
        let socket = unsafe { OwnedFd::from_raw_fd(Errno::result(libc::socket(libc::AF_PACKET, kind, protocol))?) };
        Self { socket, prefix_bytes: 0, ring: None }.prepared()
    }

    fn prepared(self) -> io::Result<Self> {
        self.switch_on(PACKET_IGNORE_OUTGOING)?;
        setsockopt(&self.socket, sockopt::RcvBufForce, &BUFFER_BYTES)?;
        setsockopt(&self.socket, sockopt::SndBufForce, &BUFFER_BYTES)?;
        Ok(self)
    }

    /// Apart from opening, since from then on the kernel stamps all of the node's packets.
    pub(crate) fn ask_for_times(&self) {
        setsockopt(&self.socket, sockopt::ReceiveTimestampns, &true).ok();
    }

    fn switch_on(&self, option: libc::c_int) -> nix::Result<()> {
        set_option(&self.socket, libc::SOL_PACKET, option, 1)
    }

    /// The frames that found no room since the last call.
    pub(crate) fn take_drops(&self) -> u64 {
        let (mut counts, mut size) = ([0u32; 2], 8);
        // SAFETY: the pointers are to live locals of the stated size.
        unsafe {
            let counts = (&raw mut counts).cast();
            libc::getsockopt(self.socket.as_raw_fd(), libc::SOL_PACKET, PACKET_STATISTICS, counts, &raw mut size);
        }
        counts[1].into()
    }

    /// Hands over one batch. True if that was all there is.
    pub(crate) fn receive(&self, Inbox(buffers): &mut Inbox, mut take: impl FnMut(Received)) -> bool {
        if let Some(ring) = &self.ring {
            return ring.receive(take);
        }
        // SAFETY: all are plain C data, for which zeros are valid.
        let (mut sources, mut parts, mut times, mut messages): (
            [libc::sockaddr_ll; BATCH],
            [[libc::iovec; 3]; BATCH],
            [TimeMessage; BATCH],
            [libc::mmsghdr; BATCH],
        ) = unsafe { std::mem::zeroed() };
        let mut prefixes = [[0; PREFIX_BYTES]; BATCH];
        let slots = buffers.iter_mut().zip(&mut prefixes).zip(&mut parts);
        let described = slots.zip(&mut sources).zip(&mut times).zip(&mut messages);
        for ((((([small, large], prefix), parts), source), time), message) in described {
            small.reserve_exact(SMALL_BYTES);
            large.reserve_exact(LARGEST_BYTES);
            *parts = [
                (prefix.as_mut_ptr(), self.prefix_bytes),
                (small.as_mut_ptr(), SMALL_BYTES),
                (large.as_mut_ptr().wrapping_add(SMALL_BYTES), LARGEST_BYTES - SMALL_BYTES),
            ]
            .map(|(start, iov_len)| libc::iovec { iov_base: start.cast(), iov_len });
            let header = &mut message.msg_hdr;
            (header.msg_name, header.msg_namelen) = ((&raw mut *source).cast(), size_of::<libc::sockaddr_ll>() as u32);
            (header.msg_iov, header.msg_iovlen) = (parts.as_mut_ptr(), 3);
            (header.msg_control, header.msg_controllen) = ((&raw mut *time).cast(), size_of::<TimeMessage>() as _);
        }
        // SAFETY: every pointer is to a local above, or to a buffer's capacity, of the stated size.
        let count = unsafe {
            let socket = self.socket.as_raw_fd();
            libc::recvmmsg(socket, messages.as_mut_ptr(), BATCH as u32, libc::MSG_DONTWAIT as _, std::ptr::null_mut())
        };
        for place in 0..count.max(0) as usize {
            let ([small, large], TimeMessage { header, time }) = (&mut buffers[place], times[place]);
            let is_whole = messages[place].msg_hdr.msg_flags & libc::MSG_TRUNC == 0;
            let length = (messages[place].msg_len as usize).saturating_sub(self.prefix_bytes) * usize::from(is_whole);
            // SAFETY: the kernel has written `length` bytes, the first to `small` and the rest to their place in `large`.
            let mut frame = unsafe {
                if length > SMALL_BYTES {
                    large.as_mut_ptr().copy_from_nonoverlapping(small.as_ptr(), SMALL_BYTES);
                }
                let mut frame = std::mem::take(if length > SMALL_BYTES { large } else { small });
                frame.set_len(length.min(LARGEST_BYTES));
                frame
            };
            frame.shrink_to_fit();
            let is_stamped = (header.cmsg_level, header.cmsg_type) == (libc::SOL_SOCKET, libc::SCM_TIMESTAMPNS);
            let unix_ns = is_stamped.then(|| time.tv_sec.saturating_mul(1_000_000_000).saturating_add(time.tv_nsec));
            take(Received { interface: sources[place].sll_ifindex as u32, unix_ns, prefix: prefixes[place], frame });
        }
        count < BATCH as i32
    }

    /// Sends at most [`BATCH`] frames, and returns a bit for each that the kernel refused.
    pub(crate) fn send<'a>(&self, frames: impl Iterator<Item = Outgoing<'a>>) -> u32 {
        let flags = if self.ring.is_some() { MsgFlags::empty() } else { MsgFlags::MSG_DONTWAIT };
        send_frames::<BATCH>(&self.socket, frames, flags)
    }
}

impl AsFd for PacketSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Sets one of the integer options that `nix` does not know.
pub(super) fn set_option(socket: &impl AsRawFd, level: i32, option: i32, value: i32) -> nix::Result<()> {
    // SAFETY: the pointer is to a live local of the stated size.
    let outcome = unsafe { libc::setsockopt(socket.as_raw_fd(), level, option, (&raw const value).cast(), 4) };
    Errno::result(outcome).map(drop)
}

/// Sends at most `MOST` frames, and returns a bit for each that the kernel refused.
pub(super) fn send_frames<'a, const MOST: usize>(
    socket: &OwnedFd,
    frames: impl IntoIterator<Item = Outgoing<'a>>,
    flags: MsgFlags,
) -> u32 {
    // SAFETY: all are plain C data, for which zeros are valid.
    let (mut targets, mut parts, mut messages): (
        [libc::sockaddr_ll; MOST],
        [[libc::iovec; 2]; MOST],
        [libc::mmsghdr; MOST],
    ) = unsafe { std::mem::zeroed() };
    let mut count = 0;
    for (((target, parts), message), frame) in targets.iter_mut().zip(&mut parts).zip(&mut messages).zip(frames) {
        describe(&frame, target, parts, &mut message.msg_hdr);
        count += 1;
    }
    // SAFETY: every pointer is to a local above or into a frame, and all outlive the call.
    unsafe { send_all(socket, &mut messages[..count], flags) }
}

/// Makes `header` point to the other three.
pub(super) fn describe(
    frame: &Outgoing,
    target: &mut libc::sockaddr_ll,
    parts: &mut [libc::iovec; 2],
    header: &mut libc::msghdr,
) {
    target.sll_family = libc::AF_PACKET as u16;
    (target.sll_protocol, target.sll_ifindex) = (frame.ether_type.to_be(), frame.interface as i32);
    *parts = frame.parts.map(part_of);
    (header.msg_name, header.msg_namelen) = ((&raw mut *target).cast(), size_of::<libc::sockaddr_ll>() as u32);
    (header.msg_iov, header.msg_iovlen) = (parts.as_mut_ptr(), 2);
}

pub(super) fn part_of(bytes: &[u8]) -> libc::iovec {
    libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() }
}

/// Returns a bit for each message that the kernel refused.
///
/// # Safety
/// Every pointer in `messages` must be valid.
pub(super) unsafe fn send_all(socket: &OwnedFd, messages: &mut [libc::mmsghdr], flags: MsgFlags) -> u32 {
    let (mut next, mut refused) = (0, 0);
    while next < messages.len() {
        let (rest, flags) = (&mut messages[next..], flags.bits() as _);
        // SAFETY: the caller's promise.
        match unsafe { libc::sendmmsg(socket.as_raw_fd(), rest.as_mut_ptr(), rest.len() as u32, flags) } {
            sent @ 1.. => next += sent as usize,
            _ => (refused, next) = (refused | 1 << next, next + 1),
        }
    }
    refused
}

/// Reads a stream's first byte, and the descriptor that may come with it.
pub(crate) fn receive_descriptor(stream: &UnixStream) -> io::Result<(Vec<u8>, Option<OwnedFd>)> {
    let (mut first, mut room) = (vec![0], nix::cmsg_space!(libc::c_int));
    let mut parts = [IoSliceMut::new(&mut first)];
    let message = recvmsg::<()>(stream.as_raw_fd(), &mut parts, Some(&mut room), MsgFlags::MSG_CMSG_CLOEXEC)?;
    let rights =
        message.cmsgs()?.flat_map(|each| if let ControlMessageOwned::ScmRights(all) = each { all } else { vec![] });
    // SAFETY: the kernel has just made these descriptors, so they are nobody else's.
    let mut descriptors: Vec<_> = rights.map(|each| unsafe { OwnedFd::from_raw_fd(each) }).collect();
    let length = message.bytes;
    first.truncate(length);
    Ok((first, descriptors.pop()))
}
