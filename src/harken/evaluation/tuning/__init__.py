"""`harken tune`'s work: sweeps decoding settings, and keeps those that are shown to be better."""
