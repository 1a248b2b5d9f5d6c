"""From samples to frames: one spectrum, speech detection, features and decimation."""
