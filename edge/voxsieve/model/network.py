"""Runs the embedder's `.tflite` file in the way that is quickest on this processor."""

import threading
from collections.abc import Callable
from contextlib import suppress

from voxsieve.arrays import Floats
from voxsieve.errors import FormatError
from voxsieve.kernels.jit import CPU_FEATURES, CPU_NAME
from voxsieve.quiet import quiet

Network = Callable[[Floats], Floats]  # From (rows, bands) to (frames, outputs).

# LiteRT multiplies in int16 on these. Elsewhere it has int8 instructions that our kernel cannot beat.
_INT16_IS_QUICKEST = CPU_NAME == "cortex-a53" or (
    "+avx2" in CPU_FEATURES and not {"+avxvnni", "+avx512f"} & set(CPU_FEATURES)
)
_INTERPRETERS = 3


def network_of(content: bytes) -> Network:
    if _INT16_IS_QUICKEST:
        from voxsieve.model import convolution, tflite

        with suppress(Exception):  # LiteRT runs any other kind of network, or says how the file is damaged.
            return convolution.Layers(tflite.convolutions(content))
    return LiteRt(content)


class LiteRt:
    """Resizing an interpreter costs a sixth of running it, so a few are kept at their lengths."""

    def __init__(self, content: bytes) -> None:
        self._content, self._lock = content, threading.Lock()
        self._kept: dict[int, _Interpreter] = {}

    def __call__(self, bands: Floats) -> Floats:
        with self._lock:
            kept = self._kept
            interpreter = kept.pop(len(bands), None)
            if interpreter is None:
                full = len(kept) >= _INTERPRETERS
                interpreter = kept.pop(next(iter(kept))) if full else _Interpreter(self._content)
            kept[len(bands)] = interpreter
            return interpreter(bands)


class _Interpreter:
    def __init__(self, content: bytes) -> None:
        from ai_edge_litert.interpreter import Interpreter

        try:
            with quiet():
                self._interpreter = Interpreter(model_content=content, num_threads=1)
                self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise FormatError(f"the model's embedder is damaged: {str(error).splitlines()[0]}") from error
        details = self._interpreter.get_input_details()[0]
        self._input, self._shape = details["index"], details["shape"].tolist()
        self._output = self._interpreter.get_output_details()[0]["index"]

    def __call__(self, bands: Floats) -> Floats:
        if len(bands) != self._shape[1]:
            self._shape[1] = len(bands)
            self._interpreter.resize_tensor_input(self._input, self._shape)
            self._interpreter.allocate_tensors()
        self._interpreter.set_tensor(self._input, bands.reshape(self._shape))
        self._interpreter.invoke()
        return self._interpreter.get_tensor(self._output)[0, :, 0]
