#!/bin/sh
# Qt and OpenGL need libraries that pip cannot bring, and a machine with no display needs Xvfb.
set -eu
[ "$(uname -s)" = Linux ] || exit 0

packages="libgl1 libegl1 libgl1-mesa-dri libglx-mesa0 libglib2.0-0 libdbus-1-3 libfontconfig1 fonts-dejavu-core
libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-randr0 libxcb-render-util0
libxcb-shape0 libxcb-xinerama0"
[ -n "${DISPLAY:-}${WAYLAND_DISPLAY:-}" ] || packages="$packages xvfb xauth"

if ! command -v dpkg-query >/dev/null; then
    echo "If no window opens, install your distribution's equivalents of:" $packages >&2
    exit 0
fi

installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n')
missing=""
for package in $packages; do
    # Newer releases add t64 to some names.
    echo "$installed" | grep -qx "installed $package\(t64\)\?" || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

if [ "$(id -u)" != 0 ]; then
    echo "Some system libraries are missing. Install them, then try again:" >&2
    echo "    sudo apt-get update && sudo apt-get install$missing" >&2
    exit 1
fi
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
