"""What training gives the runtime, and the arithmetic of each part."""
