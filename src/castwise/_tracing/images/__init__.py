"""Images in a trace: their symbols, how transforms are fused, and the checks on the kernels."""
