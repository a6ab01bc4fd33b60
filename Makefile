# The end-to-end tests mostly wait, so more of them run at once than there are cores.
E2E_THREADS ?= 4
# Always the whole workspace, so that every target uses the same build of the dependencies.
TEST = cargo test --locked --workspace
E2E = RUST_TEST_THREADS=$(E2E_THREADS) $(TEST) --test e2e --
MAIN_STORY = steps:: forcing:: aborting:: pinned_config::after_an_abort upgrade::an_upgrade_changes_nothing \
	surface::crds surface::help manual::every_link
# A test that disturbs its fleet has that to itself, so the tests run in two halves, with a fleet each.
FIRST_HALF = adoption:: applications:: audit:: autoscaling:: bad_input:: blocks:: budgets:: charts:: \
	cluster_policy:: commands:: crashes:: dashboard:: deleting:: deploying:: drift:: fleet:: neighbours:: random_operator:: \
	readiness:: redaction:: kept:: shipping:: strategies:: teams::

# The API servers use most of the CPU, and less of it when they collect their garbage less often.
test test-all test-crashes bench: export GOGC = 300
# Without a ceiling, that would outgrow the machine at 4,000 Applications.
bench: export GOMEMLIMIT = 10GiB

# `make test-all` needs these three, which conda-forge does not have. Off Debian, install them yourself.
INSTALL_SYSTEM_TOOLS = $$([ $$(id -u) = 0 ] || echo sudo) sh -c 'apt-get update && apt-get install --yes nftables iproute2 chromium'

.PHONY: demo bench test test-all scenarios transcripts first-half second-half test-crashes test-node test-alerts compare crds docs

# Four releases on a local fleet: a broken incumbent, a force and a config canary. DASHBOARD=1 stays up afterwards.
demo:
	cargo run --locked -- demo $(if $(DASHBOARD),--dashboard)

# Unit tests, scenarios, a sample of the histories, and the main story on real API servers.
test:
	$(TEST) --lib --test layers --test scenarios --test histories --test compare
	$(E2E) $(MAIN_STORY)

# The rest: all the histories, and every other end-to-end test that needs no root.
test-all: test test-alerts
	@PATH="$$PATH:/usr/sbin:/sbin"; { command -v nft && command -v ip && command -v chromium; } >/dev/null || $(INSTALL_SYSTEM_TOOLS)
	BATON_HISTORIES=4000 BATON_COMPARISONS=200 $(TEST) --test histories --test compare
	$(MAKE) --jobs=2 --output-sync=target first-half second-half
	$(E2E) requests::

scenarios:
	$(TEST) --test scenarios

# Writes each scenario's transcript anew. Read the diff.
transcripts:
	BATON_WRITE_TRANSCRIPTS=1 $(TEST) --test scenarios

first-half:
	$(E2E) $(FIRST_HALF)

second-half:
	$(E2E) $(addprefix --skip=,$(FIRST_HALF) $(MAIN_STORY) requests::)

# conda-forge has no promtool. Debian's package is only unpacked, since installing it would start a Prometheus.
UNPACKED = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/baton/promtool
PROMTOOL ?= $(or $(shell command -v promtool),$(UNPACKED)/usr/bin/promtool)

$(UNPACKED)/usr/bin/promtool:
	$$([ $$(id -u) = 0 ] || echo sudo) apt-get update
	mkdir -p "$(UNPACKED)"
	cd "$(UNPACKED)" && { apt-get download promtool 2>/dev/null || apt-get download prometheus; } && \
	dpkg-deb --extract *.deb . && rm *.deb

test-alerts: $(PROMTOOL)
	"$(PROMTOOL)" test rules tests/alerts.yaml

# The figures of docs/guides/compare-a-canary.md.
compare:
	BATON_COMPARISONS=2000 $(TEST) --test compare -- --nocapture

# Cuts the controller off after every write of a rollout, where `make test-all` takes a sample.
test-crashes:
	BATON_CRASH_POINTS=all $(TEST) --test e2e crashes:: -- --nocapture

# The figures of docs/performance.md. BENCH names some of them, as in BENCH="one hundred".
bench:
	cargo bench --locked --bench fleet -- $(BENCH)

# Real containers, on a real kubelet in private namespaces. It needs root. Only missing packages are
# installed, since Debian's containerd would replace Docker's.
test-node:
	@[ $$(id -u) = 0 ] || { echo 'make test-node needs root' >&2; exit 1; }
	@PATH="$$PATH:/usr/sbin:/sbin:/usr/lib/cni"; \
	missing=$$(for need in containerd:containerd runc:runc ptp:containernetworking-plugins busybox:busybox-static \
		nft:nftables ip:iproute2; do command -v $${need%:*} >/dev/null || echo $${need#*:}; done); \
	[ -z "$$missing" ] || { apt-get update && apt-get install --yes --no-install-recommends $$missing; }
	$(TEST) --test e2e -- --ignored --test-threads=1 node::

# Regenerates crds/ from the types.
crds:
	BATON_WRITE_CRDS=1 $(TEST) --lib crds

# Regenerates the field reference from the kinds, and the command reference from the program.
docs: crds
	BATON_WRITE_DOCS=1 $(TEST) --lib reference::

# The program as an archive, and the whole installation as one file. DIST_IMAGE names the controller's image.
DIST ?= dist
DIST_PROFILE ?= release
KUBECTL ?= kubectl
DIST_PROGRAM = $(or $(CARGO_TARGET_DIR),target)/$(patsubst dev,debug,$(DIST_PROFILE))/baton

.PHONY: dist dist-yaml

dist: dist-yaml
	cargo build --locked --profile $(DIST_PROFILE) --bin baton
	version=$$("$(DIST_PROGRAM)" --version) && name=baton-$${version#baton }-$$(rustc --print host-tuple) && \
	mkdir -p "$(DIST)/$$name" && cp "$(DIST_PROGRAM)" LICENSE README.md "$(DIST)/$$name" && \
	tar -czf "$(DIST)/$$name.tar.gz" --owner=0 --group=0 -C "$(DIST)" "$$name" && rm -r "$(DIST)/$$name"

dist-yaml:
	mkdir -p "$(DIST)"
	"$(KUBECTL)" kustomize deploy --output "$(DIST)/baton.yaml"
	$(if $(DIST_IMAGE),sed -i 's|image: baton:.*|image: $(DIST_IMAGE)|' "$(DIST)/baton.yaml")
