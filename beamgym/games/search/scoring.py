"""A search is judged by its gap. These are its other figures, and their cells in the tables."""

from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym.games.scoring import Cells, Level, Metric, Quantity, Records, Row, Scoring, cell, weighted_mean
from beamgym.games.search.moves import NO_BEAM
from beamgym.games.spec import Game

_TOP_K = (1, 2, 4, 8, 16)
_COHERENCE_MS = (1, 1.5, 2, 3, 5, 7, 10, 15, 20, 30, 50, 100, 200, 500)
_PRICED = {"probe_cost_db": "probes_made", "round_cost_db": "rounds_made"}  # a rule, and what it is the price of
_PREDICTION = (
    "top_k",
    "top_1_of_k",
    "predicted_top1",
    "predicted_within_1db",
    "predicted_gap_db",
    "level_error_db",
    "set_b_top1",
    "set_b_gap_db",
)


class SearchScoring(Scoring):
    metric = Metric("gap", "_db", "dB", "gap to the best beam", lower_is_better=True, largest_drawn=20)
    glossary = (
        "The gap is the true RSRP of the best beam minus that of the served one. The row exhaustive sweeps every beam "
        "with the same report errors, and egc is the equal-gain bound. Rates are bit/s/Hz. The column saved is the "
        "share of a full sweep that was not probed, and the columns top-K/1 and after are 3GPP's figures."
    )
    references = MappingProxyType({"exhaustive": "exhaustive sweep", "egc": "equal-gain bound"})
    moves = "probes"
    group_columns = ("rate_bps_hz",)
    level = Level("served_db", "best_db", "RSRP", "best beam", "the served beam's level, against the best beam's")
    net_rate_model = (
        "The mean Shannon rate of the served beam, if a search is made once in each coherence time and no data is sent "
        "until it ends. As in NR at 120 kHz, a probe takes one symbol (8.9 µs) and a round's report 56 (0.5 ms)."
    )

    def scores(self, records: Records, options: Row) -> NDArray:
        costs_db = (options[price] * records[made] for price, made in _PRICED.items() if options.get(price))
        return records["gap_db"] + sum(costs_db)

    def price(self, row: Row) -> float:
        return row["score_db"] - row["mean_gap_db"]

    def spent(self, option: str, row: Row) -> Quantity | None:
        if option in _PRICED and row["options"]["stop"]:
            return Quantity(row["mean_probes"], "mean probes", "the mean number of probes")
        return None

    def effect(self, option: str, records: Records) -> Quantity | None:
        if option not in ("noise_figure_db", "power_dbm") or "rate_bps_hz" not in records:
            return None
        top = records["rate_bps_hz"].argmax()  # old results know their noise only by their rates
        noise_db = records["served_db"][top] - 10 * np.log10(2 ** records["rate_bps_hz"][top] - 1)
        best_db = np.quantile(records["best_db"], 0.5, weights=records["weight"], method="inverted_cdf")
        meaning = "the median over the users of the best beam's true signal-to-noise ratio"
        return Quantity(float(best_db - noise_db), "median SNR of the best beam (dB)", meaning)

    def net_rate(
        self, records: Records, row: Row, coherence_ms: list[float], probe_us: float, round_us: float
    ) -> dict[float, float]:
        if "rate_bps_hz" not in records:
            return {}
        if "slot" in records and (period_ms := row["options"].get("period_ms")):  # the gap depends on it too
            if set(coherence_ms) - {period_ms}:
                raise ValueError(f"these users search every {period_ms:g} ms: for another time, set period_ms")
            coherence_ms = [period_ms]
        made = {"probes_made": row["probes"], "rounds_made": row["rounds"], **records}  # as in results of format 1
        search_ms = (made["probes_made"] * probe_us + made["rounds_made"] * round_us) / 1000
        mean = weighted_mean(records)
        return {
            time_ms: mean(records["rate_bps_hz"] * np.maximum(1 - search_ms / time_ms, 0))
            for time_ms in coherence_ms or _COHERENCE_MS
        }

    def cells(self, row: Row) -> Cells:
        return {
            "spent": f"{row['mean_probes']:.1f} in {row['mean_rounds']:.1f}" if _may_stop(row) else "",
            "score dB": f"{row['score_db']:.2f}" if self.price(row) else "",
            "p95": cell(row["gap_percentiles_db"]["95"], ".1f"),
            "on best": cell(row["top1"], ".0%"),
            "in 1 dB": cell(row["within_1db"], ".0%"),
            "3GPP top-1": cell(row["predicted_top1"], ".0%"),
            "rate": cell(row["rate_bps_hz"], ".2f"),
            "saved": cell(row["overhead_reduction"], ".0%"),
        }

    def detail_cells(self, row: Row) -> Cells:
        cells = {f"top-{k}/1": f"{share:.0%}" for k, share in (row["top_k"] or {}).items()}
        cells |= {f"top-1/{k}": f"{share:.0%}" for k, share in (row["top_1_of_k"] or {}).items() if k in ("2", "4")}
        cells |= {
            "1 dB margin": cell(row["predicted_within_1db"], ".0%"),
            "level error dB": cell(row["level_error_db"], ".2f"),
            "Set B alone, top-1": cell(row["set_b_top1"], ".0%"),
        }
        return {heading: text for heading, text in cells.items() if text}

    def paper_cells(self, row: Row) -> Cells:
        cells = {"in 1 dB": cell(row["within_1db"], ".0%")}
        if not any(row["options"].get(price) for price in _PRICED):  # or the score takes its room
            cells["bit/s/Hz"] = cell(row["rate_bps_hz"], ".2f")
        return cells

    def spreadsheet_columns(self, row: Row) -> dict[str, float]:
        columns = {f"top_{k}_of_ranking": share for k, share in (row["top_k"] or {}).items()}
        return columns | {f"top_1_of_{k}_best": share for k, share in (row["top_1_of_k"] or {}).items()}

    def spent_cell(self, row: Row) -> str:
        return f"{row['mean_probes']:.1f}" if _may_stop(row) else ""


def figures(records: Records, game: Game) -> dict[str, Any]:
    """Those of a search, besides the statistics of its gap."""
    mean = weighted_mean(records)
    gap_db = records["gap_db"]
    probes = round(mean(records["probes_made"]), 9)
    rounds = round(mean(records["rounds_made"]), 9)
    return {
        "mean_probes": probes,
        "mean_rounds": rounds,
        "score_db": mean(gap_db) + game.rules.probe_cost_db * probes + game.rules.round_cost_db * rounds,
        "top1": mean(gap_db <= 0),
        "within_1db": mean(gap_db <= 1),
        **dict.fromkeys(_PREDICTION) | _prediction(records),
        "rate_bps_hz": mean(records["rate_bps_hz"]) if "rate_bps_hz" in records else None,
        "overhead_reduction": 1 - probes / game.serving_beams,
    }


def _prediction(records: Records) -> dict[str, Any]:
    """The figures of TR 38.843 §6.3.1, for an agent that ranks the beams."""
    if "rank" not in records:
        return {}
    mean = weighted_mean(records)
    gap_db = records["predicted_gap_db"]
    figures = {
        "predicted_top1": mean(gap_db <= 0),
        "predicted_within_1db": mean(gap_db <= 1),
        "predicted_gap_db": mean(gap_db),
        "top_k": {str(k): mean(records["rank"] <= k) for k in _TOP_K},
        "top_1_of_k": {str(k): mean(records["predicted_true_rank"] <= k) for k in _TOP_K},
    }
    if "level_error_db" in records:
        figures["level_error_db"] = mean(abs(records["level_error_db"]))
    if (records["set_b_beam"] != NO_BEAM).any():
        figures["set_b_top1"] = mean(records["set_b_gap_db"] <= 0)
        figures["set_b_gap_db"] = mean(records["set_b_gap_db"])
    return figures


def _may_stop(row: Row) -> bool:
    return bool(row["options"].get("stop") and row["probes"])
