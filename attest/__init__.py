"""Keys, DSSE envelopes, checkpoint signatures and the trust policy. Private."""
