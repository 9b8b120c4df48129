# shellcheck shell=bash
# The binary from `cargo install --git` and the one in the release archive each run the demo, away from the checkout.
# It builds the committed HEAD from nothing, so it is slow.

need postgres nats opencode
git clone --quiet . "${scratch:?}/source"
cargo install --quiet --debug --locked --git "file://$scratch/source" --root "$scratch/installed" goalpost
rm -rf "$scratch/source"

archive=$(./x release dev)
tar -C "$scratch" -xzf "$archive"
rm "$archive" "$archive.sha256"

for binary in "$scratch/installed/bin/goalpost" "$scratch"/goalpost-*/goalpost; do
    step "$binary"
    DEMO_BINARY=$binary ./x demo --scripted
done
