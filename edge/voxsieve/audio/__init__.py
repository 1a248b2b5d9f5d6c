"""Recordings: decoded, checked, and brought to the form that is analysed."""
