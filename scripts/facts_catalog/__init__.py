"""Write the facts of NVIDIA's and torch's wheels that come with cuwheel. `scripts/facts.py` starts it."""
