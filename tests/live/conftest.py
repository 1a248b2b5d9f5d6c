from live.voices import gallery, voices  # noqa: F401
