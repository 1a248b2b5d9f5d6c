"""Whether emulated aarch64 gives the host's answers, on galleries made on either, and whether it uses NEON.

python benchmarks/portability.py SPEECH DIR        DIR is from scripts/aarch64.sh
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import sets
from voxsieve import model_file
from voxsieve_train.bulk import enrol

VECTOR_INSTRUCTIONS = """import re, sys
from voxsieve import model_file
from voxsieve.frontend import spectrum
from voxsieve.gallery import warm_up
from voxsieve.kernels import layers, linalg
from voxsieve.model import gmm, nap
from voxsieve.search import llr, prescreen
warm_up.warm(model_file.load(sys.argv[1]))
for kernel in (spectrum._powers, layers.run, gmm._align, llr._llr, linalg.project,
               nap.inner_products, prescreen._similarities, prescreen._nearest_codes):
    code = next(iter(kernel.inspect_asm().values()))
    names = "fmla", "smlal", "cnt"
    counts = {name: len(re.findall(name + r"\\s+v\\d+\\.(?:4s|16b)", code)) for name in names}
    print(kernel.__name__, counts)
"""


def main() -> None:
    parser = sets.parser(__doc__)
    parser.add_argument("emulator", type=Path)
    args = parser.parse_args()
    pythons = {"the host": sys.executable, "aarch64": args.emulator / "python-a53"}
    probes = [path for name in sets.CROWD for path in sorted(args.speech.glob(f"eval/{name}/probe/*/*"))][
        ::13
    ]

    def run(side: str, *words: object) -> list[dict]:
        done = subprocess.run(
            [pythons[side], "-m", "voxsieve", *map(str, words), "--json"], stdout=subprocess.PIPE
        )
        assert done.returncode < 2
        return [json.loads(line) for line in done.stdout.splitlines()]

    with tempfile.TemporaryDirectory() as folder:
        galleries = {side: Path(folder, f"{side}.vox") for side in pythons}
        speakers = enrol(model_file.load(args.model), sets.clips(args.speech, "crowd", "enroll"), 1)
        sets.gallery_of(galleries["the host"], model_file.content_of(args.model), speakers).close()
        for voice in sorted(args.speech.glob("eval/books/enroll/*"))[:3]:
            run(
                "aarch64",
                "enroll",
                voice.name,
                *voice.iterdir(),
                "--gallery",
                galleries["aarch64"],
                "--model",
                args.model,
            )
        for maker, path in galleries.items():
            answers = [run(side, "identify", *probes, "--gallery", path) for side in pythons]
            firsts = [
                (a["candidates"][0], b["candidates"][0])
                for a, b in zip(*answers, strict=True)
                if a["candidates"]
            ]
            same = sum(a["name"] == b["name"] for a, b in firsts)
            gap = max(abs(a["score"] - b["score"]) for a, b in firsts)
            print(
                f"made on {maker}: {same} of {len(firsts)} first candidates agree; scores within {gap:.3f}",
                flush=True,
            )
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}  # Cached code cannot be inspected.
        subprocess.run(
            [pythons["aarch64"], "-c", VECTOR_INSTRUCTIONS, args.model], env=environment, check=True
        )


if __name__ == "__main__":
    main()
