# Sourced by the benchmarks, from the top of the checkout. Unless MIDFUZZ names a binary, builds the optimised one and names that.
if [ -z "${MIDFUZZ:-}" ]; then
    scripts/install-packages
    cargo build --release --locked --quiet
    MIDFUZZ=$PWD/target/release/midfuzz
fi
export MIDFUZZ PATH=$PATH:/usr/sbin
