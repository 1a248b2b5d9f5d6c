"""Simulated recording set-ups, so that training hears what homes have and its corpus lacks."""
