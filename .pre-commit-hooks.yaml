- id: castwise-lint
  name: castwise lint
  description: Find ambiguous dtypes in calls to NumPy, pandas, torch, JAX and TVM.
  entry: scripts/castwise-lint
  language: script
  types: [python]
