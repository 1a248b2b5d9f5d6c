"""Fitting the decision: trials under many conditions, the queries that they make, and the fit itself."""
