import sys  # ALIAS

from cuwheel.binary import sparse_copy

sys.modules[__name__] = sparse_copy
