"""`wfledger demo`: the main job, on a small repository that it builds."""
