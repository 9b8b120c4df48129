#!/bin/sh
# Usage: rootfs.sh BINARY FOLDER
# Gathers all that the image holds: the binary, the libraries it links, and the trusted certificates.
set -eu
umask 022
binary=$1 rootfs=$2

install -D -s "$binary" "$rootfs/usr/bin/goalpost"
for library in $(ldd "$binary" | grep -o '/[^ ]*'); do
    install -D "$library" "$rootfs$library"
done
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$rootfs/etc/ssl/certs/ca-certificates.crt"
install -D -m 644 "$(dirname "$0")/../LICENSE" "$rootfs/usr/share/doc/goalpost/LICENSE"
echo 'goalpost:x:65532:65532::/:/sbin/nologin' >"$rootfs/etc/passwd"
