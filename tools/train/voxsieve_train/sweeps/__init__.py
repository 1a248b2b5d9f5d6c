"""The experiments of the two papers behind the method, on any corpus."""
