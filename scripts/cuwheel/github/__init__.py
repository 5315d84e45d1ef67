"""GitHub Actions: inputs in; outputs, annotations and a step summary out."""
