"""Options and agents in words that a paper could print. An option's name carries its unit."""

from typing import TYPE_CHECKING

from beamgym.describing import printable, typed
from beamgym.games.scoring import Budget

if TYPE_CHECKING:
    from beamgym.evaluation.result import Result

_UNITS = {"db": "dB", "dbm": "dBm", "m": "m", "ms": "ms", "kmh": "km/h", "deg": "degrees", "mhz": "MHz", "ghz": "GHz"}
_CAPITALS = {"snr": "SNR", "ue": "UE", "ap": "AP", "aps": "APs"}


def quantity_and_unit(option: str) -> tuple[str, str]:
    *words, last = [_CAPITALS.get(word, word) for word in option.split("_")]
    return (" ".join(words), _UNITS[last]) if words and last in _UNITS else (" ".join([*words, last]), "")


def value_in_words(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, float):
        return f"{value:.10g}"
    return "none" if value is None else printable(typed(value))


def in_words(option: str, value: object) -> str:
    """Such as "power: -9 dBm" and "blockage: on"."""
    quantity, unit = quantity_and_unit(option)
    return f"{quantity}: {value_in_words(value)} {'' if value is None else unit}".rstrip()


def agent_label(row: Result, with_fit: bool = False, without: str = "") -> str:
    """An agent's name, the options that a grid added to it, and maybe how its fit differed; or a reference's words."""
    spec = row.spec
    if spec.is_reference:
        return row.scoring.references[spec.agent]
    added = spec.agent.removeprefix(spec.family)
    shown = [name for name in spec.agent_options if f" {name}=" in added and name != without]
    parts = [spec.family, *(in_words(name, spec.agent_options[name]) for name in shown)]
    if with_fit:
        parts += [in_words(f"training_{name}", value) for name, value in row.training.differences.items()]
    return ", ".join(parts)


def budget_in_words(budget: Budget) -> str:
    if budget.rounds == 1:
        return f"{budget.probes} probes in one round" if budget.probes > 1 else "one probe"
    if budget.rounds == budget.probes:
        return f"{budget.probes} probes with a report after each"
    return f"{budget.probes} probes in rounds of {budget.schedule}"
