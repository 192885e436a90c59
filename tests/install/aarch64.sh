#!/usr/bin/env bash
# Cross-compiles the core, the ops, krm and the virtual GPU as docs/install.md says, and runs the
# runtime's tests on them under QEMU. QEMU keeps the host's memory order, so this says nothing of
# the fences.
# Usage: aarch64.sh NATIVE_BUILD WORK_DIRECTORY [TEST...]
set -euo pipefail
source=$(readlink -f "$(dirname "$0")/../..") native=$(readlink -f "$1") work=$(readlink -m "$2")
root=$work/root build=$work/build
tests=("${@:3}")
# QEMU 7.2 cannot run `device`, whose child of fork starts threads, or hold `memory`'s reservations.
[ $# -gt 2 ] || tests=(sharing copy launch stream loader hazard graph random)

# Debian's arm64 libraries, unpacked beside the system and not into it.
if [ ! -e "$root/complete" ]; then
    mkdir -p "$work"/apt/{lists,archives}/partial "$root"
    : >"$work/apt/status"
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o "Dir::State=$work/apt" -o "Dir::State::status=$work/apt/status" -o "Dir::Cache=$work/apt")
    [ ! -d "$source/.cache/apt" ] || apt+=(-o "Dir::Etc::SourceParts=$source/.cache/apt")
    "${apt[@]}" update || true
    "${apt[@]}" install -y --download-only --no-install-recommends libdrm-dev libelf-dev libdw-dev \
        libmsgpack-dev libzstd-dev zlib1g-dev libjansson-dev libcmocka-dev libllvm22
    for package in "$work"/apt/archives/*.deb; do dpkg-deb -x "$package" "$root"; done
    find "$root" -lname '/*' | while read -r link; do ln -sfnr "$root$(readlink "$link")" "$link"; done
    touch "$root/complete"
fi

cat >"$work/cross.ini" <<END
[binaries]
c = ['aarch64-linux-gnu-gcc', '--sysroot=$root']
ar = 'aarch64-linux-gnu-ar'
objcopy = 'aarch64-linux-gnu-objcopy'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'
[properties]
sys_root = '$root'
pkg_config_libdir = ['$root/usr/lib/aarch64-linux-gnu/pkgconfig', '$root/usr/share/pkgconfig']
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END
[ -f "$build/build.ninja" ] || meson setup "$build" "$source" --cross-file "$work/cross.ini" \
    -Dwerror=true -Ddebug=false -Dauto_features=disabled -D{ops,vgpu,command}=enabled \
    "-Dkrm_cc=${KRM_CC:-$native/compiler/worker/krm-cc}"
ninja -C "$build"

link_test() {
    aarch64-linux-gnu-gcc "--sysroot=$root" -std=c17 -O1 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 \
        -I"$source" -I"$source/include" "-DTEST_CODE_DIRECTORY=\"$native/tests/runtime\"" \
        "$source"/tests/{fixture,runtime/ordering_fixture}.c "${@:2}" -o "$work/$1" -rdynamic \
        -L"$build/runtime" -L"$build/kernels" -Wl,-rpath,"$build/runtime:$build/kernels" \
        -lkermes-ops -lkermes -lcmocka -lm
}

# The native krm describes the machine, and the emulated program loads its own virtual GPU.
emulate() {
    TEST_CHIP=$1 KRM_PATH=$2 "$native/tools/krm" sim --chip "$1" --gpus 2 -- env -u LD_PRELOAD \
        qemu-aarch64 -L "$root" -E "LD_PRELOAD=$build/vgpu/libkermes-vgpu.so" "${@:3}"
}

status=0
for test in "${tests[@]}"; do
    link_test "$test" "$source/tests/runtime/${test}_test.c"
    for machine in gfx1100:userq gfx942:kfd gfx1030:cs; do
        log=$work/$test.${machine%:*}.log
        emulate "${machine%:*}" "${machine#*:}" "$work/$test" &>"$log" || { status=1; cat "$log"; }
        echo "$test on $machine: $(grep -E 'PASSED|(FAILED|SKIPPED) +\] [0-9]' "$log" | xargs)"
    done
done

link_test demo "$source"/tests/ops/{demo,reference,attention_reference}.c
emulate gfx1100 userq "$work/demo" gemm || status=1
refusal=$(emulate gfx1100 userq -p 16384 "$build/tools/krm" info 2>&1 || true)
grep 'pages of 16 KiB' <<<"$refusal" || { status=1; echo "$refusal"; }
exit $status
