"""Recovers a failed stage's cause from Spark's error, which carries only text.

No other module parses an error's text.
"""

import base64
import pickle
import re

from ..common.agent import pickled
from ..common.errors import WorkerLostError


def encode(error: BaseException, tag: str) -> RuntimeError:
    """Pickle the error into a message. A random `tag` tells that from any text of the user's."""
    text = base64.b64encode(pickled(error)).decode()
    return RuntimeError(f"{error!r} <{tag} {text}>")


def decode(spark_error: Exception, tag: str) -> BaseException | None:
    """Return the exception that a task encoded, or a WorkerLostError, or None if it is neither."""
    text = str(spark_error)
    if found := re.search(rf"<{tag} ([\w+/=]+)>", text):
        error: BaseException = pickle.loads(base64.b64decode(found[1]))
        return error
    return _lost_task(text)


def _lost_task(text: str) -> WorkerLostError | None:
    """A barrier stage that fails without a Python traceback has lost an executor or a task."""
    found = re.search(r"failed barrier ResultStage.*", text, re.DOTALL)
    if not found or "Traceback (most recent call last)" in text:
        return None
    cause = re.search(r"executor (\S+) exited[^\n]*?Reason: ([^\n]*)", found[0])
    if cause:
        return WorkerLostError(f"executor {cause[1]} was lost: {cause[2]}")
    reason = " ".join(found[0].partition("reason: ")[2].splitlines()[:2])
    return WorkerLostError(f"a task was lost: {reason}")
