"""Count the instructions of one call on an emulated Cortex-A53 and Cortex-A72.

    scripts/aarch64.sh ARM onnxruntime
    python benchmarks/instructions.py ARM --clip FILE [--campplus ONNX] [--gallery FILE]

A call goes from samples in memory to the result: CAM++ with its features, or `Gallery.identify`, whose
stages are then counted in a second call.
Instructions are not time: the count knows nothing of caches, or of how long an instruction takes.

Needs gcc, and the dynamically linked qemu-aarch64 of Debian 12's qemu-user (the static one loads no
plugin). The plugin prints its running total whenever the guest calls getppid, and this file, run
again inside the emulator, calls that at each mark, after printing the mark's name.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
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


def mark(name: str) -> None:
    os.write(2, f"mark {name}: ".encode())
    os.getppid()


def load(subject: str, args: argparse.Namespace) -> Callable[[Vector], None]:
    """A call that marks its start and its end."""
    if subject == "campplus":
        stages = campplus(args.campplus)

        def theirs(samples: Vector) -> None:
            mark("start")
            run_stages(stages, samples)
            mark("whole")

        return theirs
    from voxsieve import Audio, Gallery
    from voxsieve.options import QueryOptions

    gallery = Gallery(args.gallery)

    def ours(samples: Vector) -> None:
        mark("start")
        gallery.identify(Audio(samples, RATE_HZ))
        mark("whole")
        gallery._handle.engine().answer(Audio(samples, RATE_HZ), QueryOptions(), None, mark)

    return ours


def run_guest(args: argparse.Namespace) -> None:
    """Inside the emulator. Only the last call counts."""
    call = load(args.guest, args)
    recorded, rate_hz = soundfile.read(args.clip, dtype="float32", always_2d=True)
    samples = soxr.resample(recorded.mean(axis=1), rate_hz, RATE_HZ)
    for _ in range(WARM_UP_CALLS + 1):
        call(samples)


def count(python: Path, plugin: Path, subject: str) -> Counter[str]:
    """The instructions before each mark."""
    command, environment = [python, __file__, *sys.argv[1:], "--guest", subject], os.environ | ONE_THREAD
    if subject == "voxsieve":  # Compile the kernels without the plugin, which slows the emulator.
        subprocess.run(command, env=environment, stderr=subprocess.DEVNULL)
    settings = {"QEMU": "qemu-aarch64", "QEMU_PLUGIN": str(plugin), "PYTHONHASHSEED": "0"}
    guest = subprocess.run(command, env=environment | settings, stderr=subprocess.PIPE, text=True)
    if guest.returncode:
        raise SystemExit(f"{guest.stderr}{subject} failed under {python}")
    last_call = guest.stderr[guest.stderr.rindex("mark start") :]
    marks = re.findall(r"mark ([^:]+): instructions so far: (\d+)", last_call)
    counts: Counter[str] = Counter()
    for (_, before), (name, after) in pairwise(marks):
        counts[name] += int(after) - int(before)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("emulator", type=Path, metavar="ARM", help="the folder of scripts/aarch64.sh")
    parser.add_argument("--clip", type=Path, required=True, metavar="FILE", help="the query")
    parser.add_argument("--campplus", type=Path, metavar="ONNX", help="count CAM++")
    parser.add_argument("--gallery", type=Path, metavar="FILE", help="count voxsieve on this gallery")
    parser.add_argument("--cores", nargs="+", choices=CORES, default=CORES)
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
            for core in args.cores:
                counts = count(args.emulator.resolve() / f"python-{core}", plugin, subject)
                millions = ", ".join(f"{name} {n / 1e6:.2f}" for name, n in counts.items())
                print(f"{subject} on Cortex-{core.upper()}, in millions: {millions}", flush=True)


if __name__ == "__main__":
    main()
