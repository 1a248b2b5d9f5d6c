"""Cutting audio into turns: at pauses, at changes of level and at changes of voice."""

DEFAULT_PAUSE_S = 0.8
