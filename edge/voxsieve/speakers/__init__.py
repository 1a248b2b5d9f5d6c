"""From frames to what is kept of a voice: voiceprints, templates and bits."""
