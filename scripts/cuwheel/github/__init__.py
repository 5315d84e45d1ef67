"""The Python side of the actions: their inputs and outputs, annotations, and what they ask of GitHub's API."""
