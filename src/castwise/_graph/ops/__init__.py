"""The operations, by family. Each has a batched form and a per-sample twin."""
