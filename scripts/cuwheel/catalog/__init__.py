"""What is known about CUDA and the platforms, as data. Each table in data/ names its source."""
