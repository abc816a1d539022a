# Every target sets up what it needs. Builds run as the caller; scripts/as-root marks each step that needs root.

# The distribution's own Python, since other users may be unable to read the caller's.
export PYTHON ?= /usr/bin/python3
PREFIX ?= /usr/local
# The Debian release of the test fleet's nodes.
SUITE ?= bookworm
# What `make packages` builds for.
MACHINES ?= x86_64 aarch64
RATTAN ?= build/rattan/bin/rattan

ifdef DESTDIR
$(error DESTDIR is not supported, since a release is set up on the machine itself. Use PREFIX, or 'make packages')
endif

BIN := $(CURDIR)/.venv/bin
WORKSPACE := --manifest-path backend/dummynet/Cargo.toml
FUZZ_CRATE := --manifest-path backend/dummynet/fuzz/Cargo.toml
C_SOURCES := $(wildcard backend/dummynet/daemon/classifier/*.[ch] tests/kernels/*.c tests/validate/*.cc)
# Several makes may run in one checkout at once.
LOCKED := mkdir -p build && flock build/lock
# -B keeps root's files out of the checkout. With exec, a signal to make reaches Python, which then cleans up.
ROOT_PYTHON := exec scripts/as-root "$(BIN)/python" -B
INSTALLER := scripts/as-root "$(PYTHON)" -B -E -s -m deploy.plugins.module_utils.command_line
IN_GUESTS = exec "$(BIN)/python" -m tests.guest $(if $(KERNEL),--kernels $(KERNEL))
MEASURE_AGAIN := --reruns 1 --only-rerun TimingError -rfER
MACHINE := $(shell uname -m)

WITH_ANSIBLE = ANSIBLE_COLLECTIONS_PATH="$(CURDIR)/build/collections" PATH="$(BIN):$$PATH"
PLAYBOOK = $(WITH_ANSIBLE) ANSIBLE_PIPELINING=true ansible-playbook \
	--inventory "$(or $(INVENTORY),$(error Name an inventory, as in: make $@ INVENTORY=hosts.yml))"

# The daemon's build script looks here for the compiler of the classifier.
export PYO3_PYTHON := $(BIN)/python

.PHONY: help venv rust wheel network-tools test lint format test-rust test-python test-live test-packaging \
	guest-tools test-kernels test-arm64 wheel-arm64 \
	packages local-bundle test-system \
	bundle collection collection-path deploy undeploy fleet-tools test-fleet demo-fleet bench-fleet \
	single-file fuzz demo demo-web bench bench-model validate install uninstall lock clean
.NOTPARALLEL:

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 18

venv: ## Set up .venv with the locked tools
	@$(LOCKED) scripts/need-packages python3.ensurepip:python3-venv
	@$(LOCKED) scripts/make-venv

rust:
	@scripts/check-rust
	@$(LOCKED) scripts/need-packages cc:build-essential

network-tools:
	@$(LOCKED) scripts/need-packages ip:iproute2 ping:iputils-ping curl:curl iperf3:iperf3 ethtool:ethtool \
		nft:nftables sysctl:procps traceroute:traceroute tracepath:iputils-tracepath

wheel: rust venv ## Build the wheel into dist/
	$(LOCKED) scripts/build-wheel

wheel-arm64: rust venv ## Cross-build the wheel for arm64 into dist/aarch64/
	$(LOCKED) scripts/build-wheel aarch64

packages: $(if $(filter $(MACHINE),$(MACHINES)),wheel) rust venv ## Build a .deb and an .rpm into dist/; MACHINES=x86_64 picks one
	@$(LOCKED) scripts/need-packages dpkg-deb:dpkg rpmbuild:rpm
	$(foreach each,$(filter-out $(MACHINE),$(MACHINES)),$(LOCKED) scripts/build-wheel $(each) &&) true
	rm -f $(foreach each,$(MACHINES),dist/*.$(each).rpm dist/*_$(subst x86_64,amd64,$(subst aarch64,arm64,$(each))).deb)
	for wheel in $(foreach each,$(MACHINES),dist/$(filter-out $(MACHINE)/,$(each)/)netconfig_emulator-*.whl); do \
		"$(BIN)/python" -m scripts.build_packages "$$wheel" dist || exit; done

bundle: wheel ## Pack the wheel and its dependencies into the Ansible role
	$(LOCKED) "$(BIN)/python" scripts/build_bundle.py --packed dist/netconfig_emulator-*.whl deploy/roles/netconfig/files/bundle

# Where Ansible looks for a collection of our name.
collection-path:
	@mkdir -p build/collections/ansible_collections/netconfig
	@ln -sfn "$(CURDIR)/deploy" build/collections/ansible_collections/netconfig/emulator

collection: bundle ## Build the Ansible collection, with the wheels inside, into dist/
	"$(BIN)/ansible-galaxy" collection build --force --output-path dist deploy

deploy: bundle collection-path ## Install or upgrade the nodes of INVENTORY; ARGS='--check --diff' only looks
	$(PLAYBOOK) netconfig.emulator.install $(ARGS)

undeploy: venv collection-path ## Take netconfig off the nodes of INVENTORY
	$(PLAYBOOK) netconfig.emulator.uninstall $(ARGS)

fleet-tools: MACHINES = $(MACHINE)
fleet-tools: collection packages local-bundle network-tools
	@$(LOCKED) scripts/need-packages systemd-nspawn:systemd-container mmdebstrap:mmdebstrap ssh:openssh-client
	@$(LOCKED) scripts/as-root scripts/make-fleet-root $(SUITE) build/fleet/$(SUITE)

single-file: venv ## Build the client as one file, dist/netconfig.pyz
	$(LOCKED) "$(BIN)/python" scripts/build_single_file.py dist/netconfig.pyz

# A guest's clock counts instructions, so the guests can have whatever time the fleet's tests leave idle.
test: lint test-rust test-python test-live ## Run every check
	printf '%s\n' 'nice -n 19 $(MAKE) --assume-old=wheel test-kernels' '$(MAKE) --assume-old=wheel test-fleet test-packaging' | \
		xargs --max-procs 2 -I COMMAND sh -c COMMAND

lint: rust venv collection-path ## Check style, types and layers
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache --no-logo
	"$(BIN)/shellcheck" $(filter-out %.py %__pycache__,$(wildcard scripts/* .ci/run)) deploy/vsys/ipfw-be deploy/vsys/fd_netconfig \
		deploy/packages/p*rm deploy/packages/postinst deploy/packages/setup deploy/roles/netconfig/files/preflight.sh tests/guest/init.sh
	cd deploy && $(WITH_ANSIBLE) ansible-lint --offline -q --format pep8 2>&1 </dev/null
	"$(BIN)/clang-format" --dry-run --Werror $(C_SOURCES)
	cargo fmt $(WORKSPACE) --all --check
	cargo clippy $(WORKSPACE) --locked --workspace --all-targets -- -D warnings
	cargo fmt $(FUZZ_CRATE) --check
	cargo clippy $(FUZZ_CRATE) --locked --target-dir backend/dummynet/target -- -D warnings

format: rust venv ## Format all code
	"$(BIN)/ruff" format
	"$(BIN)/clang-format" -i $(C_SOURCES)
	cargo fmt $(WORKSPACE) --all
	cargo fmt $(FUZZ_CRATE)

test-rust: rust venv ## Test the engine in virtual time
	cargo test $(WORKSPACE) --locked --workspace

test-python: wheel network-tools ## Test the client and the backend, without root
	@$(LOCKED) scripts/need-packages man:man-db zsh:zsh fish:fish
	"$(BIN)/pytest" $(or $(ARGS),--numprocesses 3 --ignore tests/live --ignore tests/kernels \
		--ignore tests/fleet --ignore tests/packaging --ignore tests/system)

# Live tests mostly wait for packets, so more of them run at once than a small machine has cores.
test-live: wheel local-bundle network-tools $(if $(KERNEL),guest-tools) ## Test real traffic; ARGS picks tests, and KERNEL=6.1 a guest to run them in
	@$(LOCKED) scripts/need-packages systemd-analyze:systemd chromium:chromium tshark:tshark man:man-db openssl:openssl \
		ssh:openssh-client
	@$(LOCKED) scripts/unpack-packages build/servers nginx openssh-server
	@$(LOCKED) scripts/need-promtool
ifdef KERNEL
	$(IN_GUESTS) --with-tools --minutes 300 -- $(or $(ARGS),$(MEASURE_AGAIN) tests/live)
else
	$(ROOT_PYTHON) -m pytest -p no:cacheprovider $(or $(ARGS),--numprocesses 3 $(MEASURE_AGAIN) tests/live)
endif

guest-tools: network-tools build/kernels/verifier_log-$(MACHINE).so
	@$(LOCKED) scripts/need-packages qemu-system-$(MACHINE):qemu-system-$(if $(filter aarch64,$(MACHINE)),arm,x86) \
		cpio:cpio depmod:kmod
	@$(LOCKED) scripts/fetch-slurm

build/kernels/verifier_log-%.so: tests/kernels/verifier_log.c | venv
	@mkdir -p $(@D)
	"$(BIN)/python" -m ziglang cc -target $*-linux-gnu.2.28 -shared -O2 -Wall -Wextra -Werror $< -o $@

test-kernels: wheel guest-tools ## Test Debian's kernels in QEMU guests; KERNEL=6.1 picks one, and ARGS tests
	$(IN_GUESTS) -- $(or $(ARGS),$(MEASURE_AGAIN) tests/kernels)

test-arm64: wheel wheel-arm64 guest-tools build/kernels/verifier_log-aarch64.so ## Test the arm64 wheel on Debian 12's arm64 kernel
	@$(LOCKED) scripts/need-packages qemu-system-aarch64:qemu-system-arm mmdebstrap:mmdebstrap
	$(IN_GUESTS) --kernels 6.1-arm64 --minutes 60 -- $(or $(ARGS),$(MEASURE_AGAIN) tests/kernels)

test-fleet: fleet-tools ## Test the Ansible collection over SSH, on three nodes that run systemd
	$(ROOT_PYTHON) -m pytest -p no:cacheprovider --suite $(SUITE) $(or $(ARGS),tests/fleet)

test-system: MACHINES = $(MACHINE)
test-system: packages fleet-tools guest-tools ## Test the .deb on whole Debian systems in QEMU, and upgrades from the first release
	@$(LOCKED) scripts/need-packages mkfs.ext4:e2fsprogs git:git
	@$(LOCKED) scripts/build-first-release build/first-release
	$(ROOT_PYTHON) -m pytest -p no:cacheprovider $(or $(ARGS),tests/system)

test-packaging: MACHINES = $(MACHINE)
test-packaging: packages network-tools ## Test the packages' files, and pip install of the wheel and of the last commit
	@$(LOCKED) scripts/need-packages git:git rpmlint:rpmlint
	"$(BIN)/pytest" $(or $(ARGS),tests/packaging)

# These are cargo-fuzz's flags without its sanitizer, which needs a nightly Rust. Naming the target spares build scripts.
fuzz: COVERAGE := $(addprefix -Cllvm-args=-sanitizer-coverage-,level=4 inline-8bit-counters pc-table trace-compares)
fuzz: TARGET = $(shell rustc --print host-tuple)
fuzz: rust venv ## Fuzz our parsers, a minute each; ARGS='--targets options --seconds 600' picks
	@$(LOCKED) scripts/need-packages c++:build-essential
	@$(LOCKED) "$(BIN)/pip" install --quiet --require-hashes -r requirements/fuzz.txt
	RUSTFLAGS='-Cpasses=sancov-module $(COVERAGE)' cargo build $(FUZZ_CRATE) --locked --release --features link \
		--target $(TARGET) --target-dir build/fuzz/target
	@"$(BIN)/python" -m tests.fuzz --programs build/fuzz/target/$(TARGET)/release --into build/fuzz $(ARGS)

demo: wheel network-tools ## Show three users on three links, in throw-away namespaces
	@$(ROOT_PYTHON) -m tests.demo

demo-web: wheel network-tools ## Start the dashboard with live example traffic, and print its login link
	@$(ROOT_PYTHON) -m tests.demo_web $(ARGS)

demo-fleet: fleet-tools ## Roll out to three throw-away nodes, and run an experiment across them
	@$(ROOT_PYTHON) -m tests.demo_fleet $(SUITE)

bench-fleet: fleet-tools ## Time a roll-out at 3 and at 20 nodes
	@$(ROOT_PYTHON) -m tests.bench.fleet $(SUITE) $(ARGS)

bench: wheel network-tools $(RATTAN) $(if $(ARGS),,bench-model) ## Measure speed and accuracy; ARGS='--help' tells how to pick rows
	@$(LOCKED) scripts/need-packages mmdebstrap:mmdebstrap
	@$(ROOT_PYTHON) -m tests.bench --rattan "$(abspath $(RATTAN))" $(ARGS)

bench-model: rust ## Measure the model's cost for each packet
	@cargo bench $(WORKSPACE) --locked --quiet --package ipfw --bench model_cost

validate: wheel guest-tools ## Compare with the papers, with ns-3 and with other emulators
	@$(LOCKED) scripts/need-packages mmdebstrap:mmdebstrap c++:build-essential /usr/include/ns3:libns3-dev
	@$(ROOT_PYTHON) -m tests.validate $(ARGS)

$(RATTAN): | rust
	cargo install rattan --version 0.1.1 --locked --root build/rattan

local-bundle: wheel
	@$(LOCKED) "$(BIN)/python" scripts/build_bundle.py --with-tools dist/netconfig_emulator-*.whl build/bundle

install: local-bundle ## Install the service under PREFIX, and start it
	@$(INSTALLER) install --prefix "$(PREFIX)" --bundle build/bundle

uninstall: ## Stop the service and remove it; its database stays
	@$(INSTALLER) uninstall --prefix "$(PREFIX)"

lock: venv ## Rewrite requirements/ from pyproject.toml; ARGS=--upgrade takes newer versions
	"$(BIN)/uv" pip compile $(LOCK_OPTIONS) pyproject.toml -o requirements/runtime.txt
	"$(BIN)/uv" pip compile $(LOCK_OPTIONS) pyproject.toml --extra tools -o requirements/tools.txt
	"$(BIN)/uv" pip compile $(LOCK_OPTIONS) pyproject.toml --extra tools --group dev -o requirements/dev.txt
	"$(BIN)/uv" pip compile $(LOCK_OPTIONS) --group fuzz -o requirements/fuzz.txt
	cargo update $(FUZZ_CRATE) --quiet --workspace
lock: LOCK_OPTIONS := --quiet --universal --python-version 3.10 --generate-hashes --custom-compile-command 'make lock' $(ARGS)

clean: ## Remove all that was built or fetched
	[ ! -d build/fleet ] || scripts/as-root rm -rf build/fleet
	[ ! -d build/system ] || scripts/as-root rm -rf build/system
	[ ! -d build/mahimahi ] || scripts/as-root rm -rf build/mahimahi
	rm -rf deploy/roles/netconfig/files/bundle .venv build dist backend/dummynet/target *.egg-info .mypy_cache .pytest_cache .ruff_cache
