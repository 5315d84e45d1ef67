"""`cuwheel report`: merge the reports of a matrix's jobs into one, with a verdict on every cell.

The matrix is a CI run's builds and tests for several systems, CUDA versions and Pythons. A "cell" is one of them.
"""

from cuwheel.analysis.job_reports import read_report
from cuwheel.merge.command import merge

__all__ = ["merge", "read_report"]
