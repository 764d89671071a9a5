"""Records, their strict decoding and their digests. Private."""
