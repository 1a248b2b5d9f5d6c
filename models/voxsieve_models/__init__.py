"""The shipped models, their card, and the demo's synthetic clips."""

from pathlib import Path

_FOLDER = Path(__file__).parent
DEMO = _FOLDER / "demo"
REFITTED = _FOLDER / "refitted"  # Newer decisions for released models, each named by its model file's CRC.


def shipped() -> dict[str, Path]:
    """Each shipped model's file, by its name."""
    return {path.stem: path for path in sorted(_FOLDER.glob("*.npz"))}
