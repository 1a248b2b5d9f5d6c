"""The files: galleries and exports. No arithmetic happens here."""
