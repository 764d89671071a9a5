"""The networks that turn pixels into features or scores. No library here may fetch weights."""
