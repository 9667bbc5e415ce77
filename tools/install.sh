#!/bin/sh
# Installs, with apt, the system packages that a make target needs and this machine lacks.
# Usage: install.sh build|demo|test|browser|full|lint
set -eu

missing=
want() {
    package=$1
    shift
    "$@" >/dev/null 2>&1 || missing="$missing $package"
}
has_header() {
    printf '#include <%s>\n' setjmp.h stdarg.h stddef.h stdint.h "$1" | ${CC:-cc} -E -
}

case $1 in
build)
    want build-essential has_header stdio.h
    want cmake command -v cmake
    ;;
demo)
    want curl command -v curl
    ;;
test)
    want libcmocka-dev has_header cmocka.h
    want libexpat1-dev has_header expat.h
    [ "$(uname -m)" != x86_64 ] || want libze-dev has_header level_zero/ze_api.h
    want clang-14 command -v clang-14
    want libclang-rt-14-dev sh -c 'ls "$(clang-14 -print-runtime-dir)"/libclang_rt.fuzzer-*'
    want gcc-aarch64-linux-gnu command -v aarch64-linux-gnu-gcc
    want libc6-dev-arm64-cross test -e /usr/aarch64-linux-gnu/include/stdio.h
    want qemu-user command -v qemu-aarch64
    want groff-base command -v groff
    want zsh command -v zsh
    want fish command -v fish
    want valgrind command -v valgrind
    want g++ command -v c++
    want curl command -v curl
    want pkg-config command -v pkg-config
    want file command -v file
    want python3-dev "${PYTHON:-python3}" -c \
        "import sysconfig; open(sysconfig.get_path('include') + '/Python.h')"
    want python3-venv "${PYTHON:-python3}" -c "import ensurepip"
    ;;
browser)
    want brotli command -v brotli
    want chromium command -v chromium
    want chromium-driver command -v chromedriver
    ;;
full)
    want libc6-armhf-cross test -e /usr/arm-linux-gnueabihf/lib/libc.so.6
    want libvulkan1 sh -c 'ls /usr/lib/*/libvulkan.so.1'
    want llvm-14 command -v llvm-objdump-14
    want musl sh -c 'ls /lib/ld-musl-*'
    want iproute2 command -v ip
    [ "$(uname -m)" != x86_64 ] || want wine command -v wine
    ;;
lint)
    want clang-format-14 command -v clang-format-14
    want clang-tidy-14 command -v clang-tidy-14
    ;;
esac
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
    echo "Please install these, by your system's names for them:$missing" >&2
    exit 1
fi
echo "Installing:$missing"
as_root=
[ "$(id -u)" = 0 ] || as_root=sudo
$as_root apt-get update -qq
# shellcheck disable=SC2086
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $missing
