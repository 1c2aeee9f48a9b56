#!/usr/bin/env bash
# fetch-arm-libraries.sh FOLDER PACKAGE...: unpacks Debian's arm64 packages into FOLDER.
# apt works on private lists, so the system gains no second architecture.
set -euo pipefail
sysroot=$1
shift
[[ -d $sysroot/usr ]] && exit

mkdir -p "$sysroot/apt/lists/partial"
cd "$sysroot/apt"
touch status
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State::lists="$PWD/lists" -o Dir::State::status="$PWD/status" -o Dir::Cache="$PWD")
"${apt[@]}" update
"${apt[@]}" download "$@"
for package in *.deb; do
    dpkg-deb --extract "$package" "$sysroot"
done
