"""A GPU host's unattended suite, its schedule, and references taken over from WorldFoundry."""
