"""Audio that keeps coming: finding utterances in it, and naming them."""
