"""Signed validation reports, and the readiness that is recomputed from them."""
