"""Count the instructions of one call on an emulated Cortex-A53 and Cortex-A72.

    scripts/aarch64.sh ARM onnxruntime
    python benchmarks/instructions.py ARM --clip FILE [--campplus ONNX] [--gallery FILE]

A call goes from samples in memory to the result: CAM++ with its features, or `Gallery.identify`.
Instructions are not time: the count knows nothing of caches, or of how long an instruction takes.

Needs gcc, and the dynamically linked qemu-aarch64 of Debian 12's qemu-user (the static one loads no
plugin). The plugin prints its running total whenever the guest calls getppid, and this file, run
again inside the emulator, calls that between one call and the next.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import soundfile
import soxr

from peers import ONE_THREAD, RATE_HZ, Vector, campplus, run_stages

CORES = ("a53", "a72")
WARM_UP_CALLS = 2  # The first compiles and loads; in the second, onnxruntime plans its memory.

# Debian ships no qemu-plugin.h, hence the declarations. 173 is getppid on aarch64.
PLUGIN = r"""
#include <stdint.h>
#include <stdio.h>
size_t qemu_plugin_tb_n_insns(void *block);
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void *callback, int flags, void *data);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void *callback);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id, void *callback);
int qemu_plugin_version = 1;
static size_t total;
static void executed(unsigned cpu, void *count) { total += (size_t)count; }
static void translated(uint64_t id, void *block) {
    qemu_plugin_register_vcpu_tb_exec_cb(block, executed, 0, (void *)qemu_plugin_tb_n_insns(block));
}
static void called(uint64_t id, unsigned cpu, int64_t number) {
    if (number == 173) fprintf(stderr, "instructions so far: %zu\n", total);
}
int qemu_plugin_install(uint64_t id, void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
    qemu_plugin_register_vcpu_syscall_cb(id, called);
    return 0;
}
"""


def load(subject: str, args: argparse.Namespace) -> Callable[[Vector], object]:
    if subject == "campplus":
        stages = campplus(args.campplus)
        return lambda samples: run_stages(stages, samples)
    import voxsieve

    gallery = voxsieve.Gallery(args.gallery)
    return lambda samples: gallery.identify(voxsieve.Audio(samples, RATE_HZ))


def run_guest(args: argparse.Namespace) -> None:
    """Inside the emulator: warm up, then make the counted calls between marks."""
    call = load(args.guest, args)
    recorded, rate_hz = soundfile.read(args.clip, dtype="float32", always_2d=True)
    samples = soxr.resample(recorded.mean(axis=1), rate_hz, RATE_HZ)
    for _ in range(WARM_UP_CALLS):
        call(samples)
    os.getppid()
    for _ in range(args.calls):
        call(samples)
        os.getppid()


def count(python: Path, plugin: Path, subject: str, calls: int) -> list[int]:
    """The instructions of each counted call."""
    settings = {"QEMU": "qemu-aarch64", "QEMU_PLUGIN": str(plugin), "PYTHONHASHSEED": "0"}
    guest = subprocess.run(
        [python, __file__, *sys.argv[1:], "--guest", subject],
        env=os.environ | ONE_THREAD | settings,
        stderr=subprocess.PIPE,
        text=True,
    )
    if guest.returncode:
        raise SystemExit(f"{guest.stderr}{subject} failed under {python}")
    marks = [int(mark) for mark in re.findall(r"instructions so far: (\d+)", guest.stderr)]
    if len(marks) != calls + 1:
        raise SystemExit(f"expected {calls + 1} marks from the plugin, but got {len(marks)}")
    return [after - before for before, after in pairwise(marks)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("emulator", type=Path, metavar="ARM", help="the folder of scripts/aarch64.sh")
    parser.add_argument("--clip", type=Path, required=True, metavar="FILE", help="the query")
    parser.add_argument("--campplus", type=Path, metavar="ONNX", help="count CAM++")
    parser.add_argument("--gallery", type=Path, metavar="FILE", help="count voxsieve on this gallery")
    parser.add_argument("--calls", type=int, default=1, metavar="N", help="calls to count (default: 1)")
    parser.add_argument("--guest", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.guest:
        return run_guest(args)
    subjects = [name for name, file in (("campplus", args.campplus), ("voxsieve", args.gallery)) if file]
    if not subjects:
        parser.error("give --campplus, --gallery or both")
    print(f"Emulated instructions for a clip of {soundfile.info(args.clip).duration:.1f} s")
    with tempfile.TemporaryDirectory() as folder:
        plugin = Path(folder, "count.so")
        build = ["gcc", "-O2", "-shared", "-fPIC", "-x", "c", "-", "-o", str(plugin)]
        subprocess.run(build, input=PLUGIN, text=True, check=True)
        for subject in subjects:
            for core in CORES:
                counts = count(args.emulator.resolve() / f"python-{core}", plugin, subject, args.calls)
                print(f"{subject} on Cortex-{core.upper()}:", *(f"{n:,}" for n in counts), flush=True)


if __name__ == "__main__":
    main()
