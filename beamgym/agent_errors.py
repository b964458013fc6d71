"""Names the agent in whatever goes wrong with it."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from beamgym.describing import printable


class AgentError(ValueError):
    """An agent raised, broke the rules, or cannot be scored fairly. The message names the agent and the cause.

    Example:
        >>> beamgym.evaluate(lambda obs: -1, "cell")
        Traceback (most recent call last):
        beamgym.agent_errors.AgentError: agent '<lambda>' chose beam -1, out of the range 0 to 63
    """


@contextmanager
def as_agent_error(name: str, action: str) -> Iterator[None]:
    """Turn any error in the block into "agent NAME failed to ACTION", with the cause and where it was raised."""
    try:
        yield
    except AgentError:
        raise
    except (Exception, SystemExit) as error:
        frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
        if isinstance(error, ValueError) and frame.f_globals.get("__name__", "").startswith("beamgym."):
            cause = str(error)
        else:
            cause = f"{type(error).__name__}: {error} ({Path(frame.f_code.co_filename).name}, line {line})"
        raise AgentError(printable(f"agent {name!r} failed to {action}: {' '.join(cause.split())}")) from error
