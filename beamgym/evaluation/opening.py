"""Makes an agent from its name, its file or its class."""

import copy
import inspect
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from beamgym import agents, checks, user_code
from beamgym.agent_errors import as_agent_error
from beamgym.agents.saving import load_agent
from beamgym.agents.sb3 import SB3Agent, is_sb3_model
from beamgym.games.kind import AgentHooks

_AGENT_FILES = (".npz", ".mat", ".zip")


def name_of(agent: Any) -> str:
    if agent is None:
        raise ValueError("an agent is None: pass the agent itself, its class or its name")
    if isinstance(agent, str | os.PathLike):
        return str(agent)
    return getattr(agent, "__name__", type(agent).__name__)


def is_saved(agent: Any) -> bool:
    return isinstance(agent, str | os.PathLike) and str(agent).endswith(_AGENT_FILES)


def is_code(agent: Any) -> bool:
    """Whether it is anything but a built-in's name or a saved file."""
    return not isinstance(agent, str | os.PathLike) or (":" in str(agent) and not is_saved(agent))


@contextmanager
def opened_agent(name: str, agent: Any, options: dict[str, Any] | None = None) -> Iterator[tuple[Any, bool]]:
    """The agent behind a built-in's name, a saved file, `module:name`, `file.py:name`, a class or an object.

    Also whether it was made just now, so that nobody else holds it. Use it within the block.
    """
    options = copy.deepcopy(options or {})
    with ExitStack() as stack:
        is_new = is_saved(agent)
        if is_new:
            agent = load_agent(agent)
        elif not is_code(agent):
            checks.known("agent (nor is it FILE.npz, module:name or file.py:name)", [str(agent)], agents.BUILT_IN)
            yield agents.make(agent, **options), True
            return
        elif isinstance(agent, str | os.PathLike):
            with as_agent_error(name, "load"):
                agent = stack.enter_context(user_code.imported(str(agent)))
        with as_agent_error(name, "start"):
            if inspect.isclass(agent):
                agent = agent(**options)
                is_new = True
            elif isinstance(agent, SB3Agent):
                agent = replace(agent, **options)
            elif is_sb3_model(agent) and AgentHooks(agent).act is None:
                agent = SB3Agent(agent, **options)
            elif options:
                raise ValueError(f"it is ready-made, so it takes no options: leave out {', '.join(options)}")
        yield agent, is_new
