"""WorldModelBench (arXiv:2502.20694), as its evaluator at commit 00b7aa1 scores it."""
