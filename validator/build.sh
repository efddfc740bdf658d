#!/usr/bin/env bash
# Build Agave's solana-test-validator from its crate, unless it is built, and see that clang is there.
set -euo pipefail

agave=4.2.2 # From 4.3 it needs Rust 1.97.
oldest_rust=1.95
rocksdb='rocksdb=10.9.1=*default'
packages=(build-essential clang libclang-dev libprotobuf-dev libssl-dev libudev-dev llvm
  pkg-config protobuf-compiler)
cache=${FAIRWATCH_TEST_VALIDATOR_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/fairwatch-validator}

fail() {
  echo "Cannot build the validator: $*" >&2
  exit 1
}

install_packages() {
  local package missing=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so see to your system's equivalents of: $*" >&2
    return
  fi
  for package; do
    [[ $(dpkg-query --show --showformat='${Status}' "$package" 2>/dev/null) == *'ok installed' ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) ||
    fail "packages are missing, and only root can install them. Run: sudo apt-get install ${missing[*]}"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

check_tools() {
  command -v cargo >/dev/null ||
    fail "cargo is not on PATH. Install Rust $oldest_rust or newer, for instance with rustup."
  local rust
  rust=$(cargo --version | cut -d' ' -f2)
  printf '%s\n' "$oldest_rust" "$rust" | sort --version-sort --check=quiet ||
    fail "Rust $rust is too old. Install $oldest_rust or newer: rustup update"
  [[ -e $cache/rocks/lib/librocksdb.so ]] || command -v micromamba >/dev/null ||
    fail "micromamba is not on PATH. Install it: it fetches a ready-built RocksDB."
}

unpack_crate() {
  cargo info --quiet "agave-validator@$agave" >/dev/null
  local crates=("${CARGO_HOME:-$HOME/.cargo}"/registry/cache/*/"agave-validator-$agave.crate")
  tar --extract --gzip --file "${crates[0]}"
  # The flag for blockSubscribe requires one that the test validator lacks, and so it panics. That
  # validator always keeps the history which the other flag stands for.
  sed -i '/requires("enable_rpc_transaction_history")/d' \
    "agave-validator-$agave/src/commands/run/args/pub_sub_config.rs"
}

# Optimising only the hot arithmetic keeps the build short and the validator fast enough.
configure() {
  mkdir -p .cargo
  cat >.cargo/config.toml <<TOML
# Use the system's protoc instead of compiling one.
[target.$(rustc -vV | sed -n 's/^host: //p').protobuf-src]
rustc-env = { INSTALL_DIR = "/usr" }

[profile.dev]
debug = false
debug-assertions = false
overflow-checks = false
incremental = false

[profile.dev.package]
blake3.opt-level = 2
blst.opt-level = 2
curve25519-dalek.opt-level = 2
reed-solomon-erasure.opt-level = 2
sha2.opt-level = 2
solana-lattice-hash.opt-level = 2
solana-sha256-hasher.opt-level = 2
TOML
}

is_built() {
  [[ -e $cache/serves-blocks &&
    $("$cache/solana-test-validator" --version 2>/dev/null) == *" $agave "* ]]
}

# A build that fails keeps its intermediates, so that the next goes on from there.
build() {
  local source=$cache/agave-validator-$agave
  echo "Building Agave $agave in $cache. It takes 8 to 15 minutes on 2 cores, once." >&2
  [[ -e rocks/lib/librocksdb.so ]] ||
    micromamba create --yes --quiet --prefix "$cache/rocks" --channel conda-forge "$rocksdb"
  unpack_crate
  cd "$source"
  configure
  ROCKSDB_LIB_DIR=$cache/rocks/lib SNAPPY_LIB_DIR=$cache/rocks/lib OPENSSL_NO_VENDOR=1 \
    PROTOC=$(command -v protoc) \
    cargo rustc --locked --target-dir target --features agave-unstable-api \
    --bin solana-test-validator -- -C link-arg=-Wl,-rpath,"$cache/rocks/lib"
  target/debug/solana-test-validator --version
  mv target/debug/solana-test-validator "$cache/"
  cd "$cache"
  touch serves-blocks
  rm -rf "$source"
}

[[ $(uname -s) == Linux ]] ||
  fail "it runs in a network namespace, which only Linux has. Use a Linux machine, or run: make demo"

if is_built; then
  command -v clang >/dev/null || install_packages clang
  exit
fi

check_tools
install_packages "${packages[@]}"
mkdir -p "$cache"
cd "$cache"
cache=$PWD
# Checkouts share the cache, and another may be building.
exec 9>build.lock
flock 9
is_built || build
