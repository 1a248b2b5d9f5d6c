from live.voices import gallery, household, voices  # noqa: F401
