# `make run ARGS="pt2pt --headless"` runs something other than the quick profile.
ARGS ?= quick
SCRIPTS := .ci/run tests/fake_cuda/build examples/nightly.sh examples/acceptance.sbatch $(wildcard scripts/*)

.PHONY: run build dist test test-gpu lint bench schemas

run: build
	target/release/fabscope run $(ARGS)

build:
	@scripts/install-packages run || echo "Going on with the backends that are here." >&2
	@if command -v "$${MPICC:-mpicc}" >/dev/null && cargo build --release --locked --features mpi; then :; \
	else echo "Building without MPI, which needs mpicc and libclang." >&2; cargo build --release --locked; fi

# A tarball for hosts without Rust.
dist: build
	scripts/dist target/release

test: export MPICC = mpicc.openmpi
test:
	@scripts/install-packages test || echo "Going on: tests that need what is missing will fail." >&2
	scripts/kernels check
	cargo test --locked --features mpi --no-run
	RUST_TEST_THREADS=1 scripts/loopback-only cargo test --locked --features mpi

# On a host with a GPU, a CUDA-aware MPI and UCX. `make test` covers a stand-in for them.
test-gpu:
	scripts/test-gpu

lint:
	cargo fmt --check
	cargo clippy --locked --all-targets --features mpi -- -D warnings
	cargo clippy --locked --all-targets --features fuzz -- -D warnings
	shellcheck $(SCRIPTS)

schemas:
	for document in profile result comparison; do \
		cargo run --quiet --locked --features mpi -- schema $$document > assets/$$document.schema.json || exit; \
	done

# `make bench ONLY="mpi overhead"` runs some of the comparisons.
bench:
	cargo bench --locked --features mpi --bench peers --no-run
	scripts/loopback-only cargo bench --locked --features mpi --bench peers -- $(ONLY)
