"""Synthesise the clips of `voxsieve demo` with three Piper voices.

    pip install piper-tts huggingface_hub soundfile soxr
    python scripts/make_demo_clips.py

Piper draws random noise, so each run gives slightly different audio.
"""

from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

DEMO = Path(__file__).resolve().parents[1] / "models/voxsieve_models/demo"
RATE_HZ = 16000
PEAK = 0.7  # Room for the codec to overshoot.
COMPRESSION = 0.928  # libsndfile maps 0..1 to 256..6 kbit/s, so this asks for 24.

LJSPEECH = "en/en_US/ljspeech/medium/en_US-ljspeech-medium"
JOHN = "en/en_US/john/medium/en_US-john-medium"
CORI = "en/en_GB/cori/high/en_GB-cori-high"

# Voice, then folder, then the sentence of each clip.
SENTENCES = {
    LJSPEECH: {
        "enroll/ljspeech": [
            "Every morning I open the kitchen window, water the tomatoes, and listen for the first bus.",
            "The old bridge was closed in June, so we usually cycle through the orchard to reach the shops.",
            "Please put five yellow cushions on the garden bench "
            "before our new neighbours arrive for Sunday lunch.",
        ],
        "probe/ljspeech": [
            "Could you turn the heating down a little, and then switch off the big lamp in the hall?",
            "I think the parcel is still waiting for us behind the wooden garden gate.",
        ],
    },
    JOHN: {
        "enroll/john": [
            "After breakfast I walked along the harbour and watched the fishing boats unload their catch.",
            "There is a jar of brass screws on the third shelf, just above the box of measuring tapes.",
            "We should leave early on Thursday, because the mountain road gets very busy around noon.",
        ],
        "probe/john": [
            "Remind me to charge the bicycle lights before it gets dark.",
            "The soup needs another ten minutes on the stove, and maybe a little more black pepper.",
        ],
    },
    CORI: {
        "stranger": [
            "Good afternoon, I have come to read the meter, if somebody could show me where it is.",
            "Excuse me, does this path lead to the railway station, or have I taken a wrong turning?",
            "I found a striped umbrella outside the library and wondered whether it might be yours.",
        ],
    },
}


def load_voice(stem: str) -> PiperVoice:
    """Download a voice and its settings, which land side by side."""
    hf_hub_download("rhasspy/piper-voices", f"{stem}.onnx.json")
    return PiperVoice.load(hf_hub_download("rhasspy/piper-voices", f"{stem}.onnx"))


def write_clip(voice: PiperVoice, sentence: str, path: Path) -> None:
    spoken = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(sentence)])
    samples = PEAK * soxr.resample(spoken, voice.config.sample_rate, RATE_HZ)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE_HZ, format="OGG", subtype="OPUS", compression_level=COMPRESSION)
    print(f"{path.relative_to(DEMO)}: {len(samples) / RATE_HZ:.1f} s, {path.stat().st_size} bytes")


def main() -> None:
    for stem, folders in SENTENCES.items():
        voice = load_voice(stem)
        for folder, sentences in folders.items():
            for number, sentence in enumerate(sentences, 1):
                write_clip(voice, sentence, DEMO / folder / f"{number}.opus")


if __name__ == "__main__":
    main()
