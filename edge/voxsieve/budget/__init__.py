"""What a query costs on this machine, and how much of it a budget buys."""
