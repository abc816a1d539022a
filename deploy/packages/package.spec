# The files are laid out beforehand, and must stay as they are.
%global __os_install_post %{nil}
%global _build_id_links none
%global debug_package %{nil}
%global _binary_payload w1.xzdio

Name: netconfig-emulator
Version: $version
Release: $revision
Summary: Emulated network links for each user of a shared node
License: BSD-2-Clause AND BSD-3-Clause AND MIT AND Apache-2.0 AND ZPL-2.1
Packager: The netconfig project
Group: Applications/Internet
# The Python packages inside are private to the release.
AutoReqProv: no
Requires: libc.so.6(GLIBC_2.28)(64bit)
Requires: (python3 >= 3.10 or python3.12 or python3.11)
Recommends: python3-matplotlib, python3-networkx, python3-numpy, python3-scipy
Recommends: (python3.12-numpy if python3.12), (python3.12-scipy if python3.12)

%description
A user without root gives one command, or all of their own traffic to some
ports and hosts, the rate, delay and loss of a real link. Nobody else's packets
are touched, and every link reports whether the experiment was as asked.

# Only now have the files of the version before gone.
%posttrans
/usr/lib/netconfig/setup install

%preun
if [ "$$1" -eq 0 ]; then
    /usr/lib/netconfig/setup uninstall
fi

%files
/usr/bin/netconfig
/usr/sbin/*
/usr/lib/netconfig
/usr/lib/systemd/system/*
/usr/share/apparmor/extra-profiles/netconfig
/usr/share/bash-completion/completions/netconfig
/usr/share/fish/vendor_completions.d/netconfig.fish
/usr/share/zsh/site-functions/_netconfig
%doc /usr/share/doc/netconfig-emulator
%doc /usr/share/man/man?/*

%changelog
* $date The netconfig project - $version-$revision
- CHANGELOG.md, among the documents, has the changes of behaviour.
