//! The device on which the engine sends. It is a TAP device because that kind goes away with
//! its process, however that ends.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;

use anyhow::{Context, Result, anyhow};
use nix::errno::Errno;
use nix::net::if_::if_nametoindex;

use super::abi::PRIVATE_MTU;
use super::netlink;
use crate::log;

pub(super) const NAME: &str = "dummynet0";

nix::ioctl_write_ptr_bad!(create_device, libc::TUNSETIFF, libc::ifreq);

pub(super) struct PrivateDevice {
    pub index: u32,
    file: File,
    paces: bool,
}

impl PrivateDevice {
    pub(super) fn create() -> Result<Self> {
        let file =
            File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open("/dev/net/tun").context(
                "cannot open /dev/net/tun; run `modprobe tun` (CONFIG_TUN), or give this container the device",
            )?;
        // SAFETY: `ifreq` is plain data, for which zeros are valid.
        let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
        request.ifr_name.iter_mut().zip(NAME.bytes()).for_each(|(place, byte)| *place = byte as libc::c_char);
        request.ifr_ifru.ifru_flags = (libc::IFF_TAP | libc::IFF_NO_PI | libc::IFF_TUN_EXCL) as libc::c_short;
        // SAFETY: the descriptor is open and `request` outlives the call.
        unsafe { create_device(file.as_raw_fd(), &raw mut request) }.map_err(|error| match error {
            Errno::EBUSY => anyhow!("{NAME} exists, so another dummynetd serves this network namespace; stop it first"),
            _ => anyhow!("cannot create {NAME} through /dev/net/tun ({error}); the kernel needs CONFIG_TUN"),
        })?;
        // Only keeps an unused address and its routes away, so a kernel without IPv6 is no error.
        std::fs::write(format!("/proc/sys/net/ipv6/conf/{NAME}/disable_ipv6"), "1").ok();
        let index = if_nametoindex(NAME)?;
        netlink::bring_up(index, PRIVATE_MTU as u32).with_context(|| format!("cannot bring {NAME} up"))?;
        Ok(Self { index, file, paces: false })
    }

    /// Gives it the qdisc fq, which tells the TCP sockets whose packets are sunk here to pace.
    pub(super) fn start_pacing(&mut self) {
        if !std::mem::replace(&mut self.paces, true) {
            netlink::set_root_qdisc(self.index, "fq")
                .unwrap_or_else(|error| log(&format!("TCP is not paced: {error}")));
        }
    }

    /// Throws away some of the packets that the classifier has sunk.
    pub(super) fn drain(&self) {
        const MOST_AT_ONCE: usize = 256;
        (0..MOST_AT_ONCE).find(|_| (&self.file).read(&mut [0; 64]).is_err());
    }
}

impl AsFd for PrivateDevice {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}
