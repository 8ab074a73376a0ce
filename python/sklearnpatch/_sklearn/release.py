"""The installed release of scikit-learn."""

import re

import sklearn

VERSION: str = sklearn.__version__
RELEASE = tuple(map(int, re.findall(r"\d+", VERSION)[:2]))
