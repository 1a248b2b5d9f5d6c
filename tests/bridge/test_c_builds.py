"""The C client on its own: fuzzed, built for microcontrollers, and inside the Arduino example."""

from pathlib import Path

import pytest

from bridge.rig import C_CLIENT, HERE, SANITIZERS, STRICT, tool
from live.voices import conversation

SOURCE = C_CLIENT / "voxsieve.c"
ARDUINO = Path("/usr/share/arduino/hardware/arduino/avr")  # Debian's arduino-core-avr.
TARGETS = {
    "avr": ["-mmcu=atmega328p"],
    "arm-none-eabi": ["-mcpu=cortex-m0", "-mthumb", "--specs=nano.specs", "-nostartfiles", "-Wl,-e,main"],
}


def test_fuzzing_under_sanitizers(tmp_path):
    tool("gcc", *STRICT, *SANITIZERS, "-I", C_CLIENT, HERE / "fuzz.c", "-o", tmp_path / "fuzz")
    events_of_each_type = tool(tmp_path / "fuzz", 300000).split()
    assert len(events_of_each_type) == 8
    assert min(map(int, events_of_each_type)) >= 20


@pytest.mark.parametrize("target", TARGETS)
def test_it_fits_a_small_microcontroller(target, tmp_path):
    flags, program = [*STRICT, *TARGETS[target], "-Os", "-I", C_CLIENT], tmp_path / "program.elf"
    tool(f"{target}-gcc", *flags, "-fstack-usage", "-c", SOURCE, "-o", tmp_path / "voxsieve.o")
    tool(f"{target}-gcc", *flags, HERE / "footprint.c", tmp_path / "voxsieve.o", "-o", program)
    text, data, bss = map(int, tool(f"{target}-size", program).splitlines()[1].split()[:3])
    rows = (row.split(":")[-1].split() for row in (tmp_path / "voxsieve.su").read_text().splitlines())
    frames = {name: int(size) for name, size, _ in rows}
    stack = sum(frames[name] for name in ("vs_receive", "ask_result", "send", "crc32"))  # The deepest chain.
    print(f"{target}: {text + data} bytes of flash, {data + bss} of static RAM, {stack} of stack")
    assert text + data <= 4096
    assert data + bss + stack <= 600
    assert "malloc" not in tool(f"{target}-nm", program)


def test_the_arduino_example_greets_on_a_simulated_mega(board, line, tape, voices, tmp_path):
    if not (ARDUINO.exists() and Path("/usr/include/simavr").exists()):
        pytest.skip("arduino-core-avr or libsimavr-dev is not installed")
    core, sketch, simulator = ARDUINO / "cores" / "arduino", tmp_path / "sketch.elf", tmp_path / "simulator"
    parts = [
        "main.cpp",
        "Print.cpp",
        "HardwareSerial.cpp",
        "HardwareSerial0.cpp",
        "HardwareSerial1.cpp",
        "abi.cpp",
    ]
    flags = ["-mmcu=atmega2560", "-DF_CPU=16000000L", "-Os", "-ffunction-sections", "-fdata-sections"]
    flags += ["-I", core, "-I", ARDUINO / "variants" / "mega", "-I", C_CLIENT]
    example = ["-x", "c++", "-include", "Arduino.h", C_CLIENT / "examples" / "Greeter" / "Greeter.ino"]
    tool(
        "avr-g++",
        *flags,
        "-std=gnu++11",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-c",
        *example,
        "-o",
        tmp_path / "a.o",
    )
    sources = [
        tmp_path / "a.o",
        SOURCE,
        core / "wiring.c",
        core / "hooks.c",
        *(core / part for part in parts),
    ]
    tool("avr-gcc", *flags, "-std=gnu++11", "-std=gnu11", "-w", "-Wl,--gc-sections", *sources, "-o", sketch)
    tool("gcc", HERE / "simulated_mega.c", "-lsimavr", "-o", simulator)
    tape.samples = conversation([voices.probe[voices.names[0]], voices.stranger])[0]
    printed = tool(simulator, sketch, line.host_port, 2).splitlines()
    assert printed[-2:] == [f"Hello, {voices.names[0]}!", "I do not know that voice."]
