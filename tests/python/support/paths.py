"""The folders of the repository that tests read."""

from pathlib import Path

SUPPORT = Path(__file__).parent
"""pytest puts this on `sys.path`. A fresh interpreter needs it in PYTHONPATH."""
ROOT = SUPPORT.parents[2]
FIXTURE_FOLDER = ROOT / "tests" / "fixtures"
