# shellcheck shell=bash
# ./x image [PROFILE]
# Builds deploy/Containerfile with no engine and no base image: the binary built here stands in for its first stage.

have buildah || die "install buildah, or use: docker build --file deploy/Containerfile ."
[[ $(uname) == Linux ]] || die "the image holds a Linux binary; use: docker build --file deploy/Containerfile ."
binary=$(build "${1:-release}")

make_scratch
buildah() { command buildah --root "${scratch:?}/storage" --runroot "$scratch/run" --storage-driver vfs "$@"; }
mkdir -p "$scratch/stage" target/dist
deploy/rootfs.sh "$binary" "$scratch/stage/rootfs"
sed -n '/^FROM scratch/,$p' deploy/Containerfile >"$scratch/Containerfile"
buildah build --quiet --isolation chroot --build-context "build=$scratch/stage" --tag goalpost --file "$scratch/Containerfile" "$scratch/stage"

step "running the image's binary as user $(buildah inspect --format '{{.OCIv1.Config.User}}' goalpost)"
container=$(buildah from --pull-never goalpost)
buildah run --isolation chroot "$container" /usr/bin/goalpost --version
rm -f target/dist/goalpost-image.tar
buildah push --quiet goalpost oci-archive:target/dist/goalpost-image.tar:goalpost
du -h target/dist/goalpost-image.tar
