"""The query: pre-screen, rescoring and decision."""
