"""How well a model works: identification, households and verification, scored by the runtime."""
