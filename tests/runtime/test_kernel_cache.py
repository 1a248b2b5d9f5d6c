"""The cache of machine code, tried on a copy of the runtime's kernel tools and a few tiny kernels."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import termios
from pathlib import Path

import pytest

import voxsieve

SOURCES = {
    "constants.py": """
import numpy as np
GAIN = 2.0
OFFSET = 1.0
TABLE = np.array([5.0, 6.0])
UNUSED = 1
""",
    "pieces.py": """
from voxsieve.constants import GAIN
from {tools}.jit import inline

@inline
def amplified(x, extra=0.0):
    return GAIN * x + extra
""",
    "tiny.py": """
from collections import namedtuple
from voxsieve import constants
from voxsieve.constants import TABLE
from {tools}.jit import kernel
from {tools}.simd import LANES, exp, splat, total
from voxsieve.pieces import amplified

Limits = namedtuple("Limits", ["low", "high"])

@kernel
def inlining(x):
    return amplified(x)

@kernel
def attribute(x):
    return x + constants.OFFSET

@kernel
def table(x):
    return x + TABLE[1]

@kernel
def vector(x):
    return total(exp(splat(x - 1))) / LANES

@kernel
def operator(x):
    return total(splat(x + 5) / splat(2.0)) / LANES

@kernel
def field(limits):
    return limits.low
""",
}
FIRST_ANSWERS = {"inlining": 2, "attribute": 2, "table": 7, "vector": 1, "operator": 3, "field": 1}
PROGRAM = """
import json, os, sys
import numba, platformdirs, tqdm
from voxsieve import constants, pieces
if user := os.environ.get("AS_USER"):
    numba.njit(lambda: constants.TABLE[0])()  # Imports the compiler, which that user may be unable to read.
    platformdirs.user_cache_path(), tqdm.tqdm(disable=True)
    os.setgroups([]), os.setgid(int(user)), os.setuid(int(user))
from voxsieve import tiny
kernels = {name: getattr(tiny, name) for name in sys.argv[1:] if hasattr(tiny, name)}
answers = {name: round(k(tiny.Limits(1., 2.) if name == "field" else 1.), 3) for name, k in kernels.items()}
print(json.dumps([answers, [name for name, k in kernels.items() if k.stats.cache_misses]]))
"""
NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as another user")


class Install:
    def __init__(self, root):
        self.root, self.package, self.home = root, root / "voxsieve", root / "home"

    def run(self, *kernels, **variables):
        """The kernels' answers in a new process, and the names of those that it had to compile."""
        inherited = {k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
        done = subprocess.run(
            [sys.executable, "-c", PROGRAM, *kernels],
            cwd=self.root,
            env=inherited | {"HOME": str(self.home)} | variables,
            capture_output=True,
            text=True,
            umask=0o002,
        )
        assert done.returncode == 0, done.stderr
        answers, compiled = json.loads(done.stdout)
        return answers, set(compiled)

    def edit(self, name, old, new):
        (path,) = self.package.rglob(name)
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        for bytecode in self.package.rglob(f"{path.stem}.*.pyc"):  # Python goes by whole seconds.
            bytecode.unlink()

    def cached(self, kernel=""):
        return [path for path in self.root.rglob(f"*tiny.{kernel}*") if path.suffix in (".kernel", ".nbc")]


@pytest.fixture(scope="module")
def warmed(tmp_path_factory):
    install = Install(tmp_path_factory.mktemp("warmed"))
    runtime = Path(voxsieve.__file__).parent
    shutil.copytree(runtime, install.package, ignore=shutil.ignore_patterns("__pycache__"))
    tools = ".".join(next(runtime.rglob("jit.py")).relative_to(runtime.parent).parts[:-1])
    for name, text in (SOURCES | {"__init__.py": ""}).items():
        (install.package / name).write_text(text.format(tools=tools))
    assert install.run(*FIRST_ANSWERS) == (FIRST_ANSWERS, set(FIRST_ANSWERS))
    return install


@pytest.fixture
def install(warmed):
    with tempfile.TemporaryDirectory() as folder:  # Other users cannot enter pytest's folders.
        install = Install(Path(folder))
        install.root.chmod(0o755)
        shutil.copytree(warmed.package, install.package)
        install.home.mkdir()
        yield install


def test_a_change_in_another_file_reaches_the_kernels_that_use_it(install):
    install.edit("constants.py", "GAIN = 2.0", "GAIN = 3.0")
    install.edit("constants.py", "OFFSET = 1.0", "OFFSET = 4.0")
    install.edit("constants.py", "6.0]", "8.0]")
    install.edit("simd.py", "splat(1.0000035)", "splat(2.0)")
    install.edit("simd.py", '"fdiv"', '"fmul"')
    answers, _ = install.run(*FIRST_ANSWERS)
    assert answers == {"inlining": 3, "attribute": 5, "table": 9, "vector": 2, "operator": 12, "field": 1}


def test_only_what_changed_is_compiled_again_and_old_files_go(install):
    install.edit("pieces.py", "extra=0.0", "extra=0.5")
    install.edit("constants.py", "UNUSED = 1", "UNUSED = 2")
    install.edit("tiny.py", '["low", "high"]', '["high", "low"]')
    install.edit("tiny.py", "@kernel\ndef table(x):\n    return x + TABLE[1]\n", "# Moves the rest.\n")
    leftover = install.package / "__pycache__" / "gmm._align-104.py311.1.nbc"
    leftover.touch()
    answers, compiled = install.run(*FIRST_ANSWERS)
    assert (answers["inlining"], answers["field"], compiled) == (2.5, 2, {"inlining", "field"})
    assert len(install.cached("inlining")) == 1
    assert not install.cached("table") and not leftover.exists()


def test_a_setting_of_the_compiler_counts(install):
    assert install.run("table", NUMBA_BOUNDSCHECK="1") == ({"table": 7}, {"table"})


def test_damaged_files_are_compiled_again_and_mended(install):
    def zero_a_block(data):
        start = data.index(b"\x7fELF") + 64
        return data[:start] + bytes(4096) + data[start + 4096 :]

    damage = {"vector": zero_a_block, "table": lambda data: data[:-100], "attribute": lambda data: b""}
    for kernel, spoil in damage.items():
        (path,) = install.cached(kernel)
        path.write_bytes(spoil(path.read_bytes()))
    assert install.run(*FIRST_ANSWERS) == (FIRST_ANSWERS, set(damage))
    assert install.run(*FIRST_ANSWERS) == (FIRST_ANSWERS, set())


@needs_root
def test_a_user_with_a_home_reads_the_package_and_keeps_only_the_rest_at_home(install):
    os.chown(install.home, NOBODY, NOBODY)
    install.cached("table")[0].unlink()
    assert install.run("vector", "table", AS_USER=str(NOBODY)) == ({"vector": 1, "table": 7}, {"table"})
    assert install.cached("table")[0].is_relative_to(install.home)
    assert install.run("vector", "table", AS_USER=str(NOBODY))[1] == set()


def test_files_that_others_could_have_written_are_not_loaded(install):
    install.cached("table")[0].chmod(0o646)
    install.cached("attribute")[0].chmod(0o664)
    unsafe = {"table", "attribute"}
    if os.geteuid() == 0:
        os.chown(install.cached("field")[0], NOBODY, NOBODY)
        unsafe.add("field")
    assert install.run(*FIRST_ANSWERS) == (FIRST_ANSWERS, unsafe)


def test_a_folder_that_others_can_write_is_neither_read_nor_written(install):
    (shared,) = install.cached("table")
    shared.parent.chmod(0o777)
    written = shared.stat().st_mtime_ns
    assert install.run("table") == ({"table": 7}, {"table"})
    assert shared.stat().st_mtime_ns == written
    assert any(path.is_relative_to(install.home) for path in install.cached("table"))


def test_kernels_run_where_nothing_can_be_written(install):
    assert install.run("table", NUMBA_CACHE_DIR=os.devnull)[0] == {"table": 7}


def test_a_second_start_compiles_no_kernel_of_the_runtime():
    """A kernel that used a value with no stable description would be compiled at every start."""
    program = """
from numba.core import event
from voxsieve.cli import main
with event.install_recorder("numba:compile") as compilations:
    main(["warm"])
print(sorted({str(e.data["dispatcher"]) for _, e in compilations.buffer}))
"""
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.splitlines()[-1] == "[]"


def test_after_warm_no_ordinary_call_compiles(tmp_path):
    program = """
import sys
import numpy as np
from numba.core import event
from voxsieve import Audio, Gallery, Listener
from voxsieve.audio.decode import read
from voxsieve.cli import main
from voxsieve_models import DEMO
main(["warm"])
with event.install_recorder("numba:compile") as compilations, Gallery(sys.argv[1], create=True) as gallery:
    clip = read(DEMO / "probe" / "john" / "1.opus")
    stereo = Audio((np.tile(clip.samples, (2, 12)).T * 30000).astype(np.int16), 22050)
    for name in ("john", "ljspeech"):
        gallery.enroll(name, DEMO / "enroll" / name)
        gallery.confirm(gallery.verify("john", clip, order=64), "john")
    for options in ({}, {"shortlist": 1}, {"budget_gaussian_frames": 2000}, {"decimate": "fixed:3"}):
        gallery.identify(stereo, **options)
    gallery.diarize(stereo), gallery.embed(clip), Listener(gallery, 16000).feed(np.pad(clip.samples, 16000))
print(sorted({str(e.data["dispatcher"]) for _, e in compilations.buffer}))
"""
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "g.vox"], text=True)
    assert printed.splitlines()[-1] == "[]"


def test_a_terminal_shows_the_progress_of_compiling(install):
    install.cached("table")[0].unlink()
    terminal, stderr = os.openpty()
    termios.tcsetwinsize(stderr, (24, 80))
    subprocess.run([sys.executable, "-c", PROGRAM, "table"], cwd=install.root, stderr=stderr, check=True)
    os.close(stderr)
    with os.fdopen(terminal, "rb", buffering=0) as screen:
        shown = screen.read(4096)
    assert b"compiling" in shown and shown.endswith(b" \r")  # It has been wiped.
