"""`beamgym benchmark`."""

from pathlib import Path

import click

from beamgym.cli import parsing


@click.command(short_help="Run the named cases that papers can compare by.")
@click.option("--agents", metavar="A,B,...", help=f"Yours, to run beside the baselines. {parsing.AGENTS_HELP}")
@click.option("--cases", metavar="A,B,...", help="Some of the cases, such as surveyed,streets.  [default: all]")
@click.option("--baselines", metavar="A,B,...", help="Some of the cases' baselines, or none.  [default: all]")
@click.option("--set", "assignments", multiple=True, metavar="AGENT.NAME=VALUE", help="An option of your agent.")
@click.option("--jobs", type=click.IntRange(1), default=2, show_default=True, help="Runs at a time.")
@parsing.grid_options("beamgym-benchmark")
@click.option(
    "--into",
    "pages",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A Markdown file that gets the table, between <!-- benchmark --> and <!-- end -->.",
)
@click.pass_obj
def benchmark(
    arguments: list[str],
    agents: str | None,
    cases: str | None,
    baselines: str | None,
    assignments: tuple[str, ...],
    jobs: int,
    baseline: str | None,
    cluster: str | None,
    resume: bool,
    out: Path,
    pages: tuple[Path, ...],
) -> int:
    """Score the baselines and your agents on cases whose options, seeds and budgets are fixed.

    Each run is saved as it finishes, so the baselines run once in a folder, and an interrupted benchmark carries on.

    \b
    beamgym benchmark
    beamgym benchmark --agents Ours=method.py:Net --cases surveyed --baselines none
    beamgym benchmark --agents Ours=method.py:Net --cases surveyed,streets --baseline bayes
    """
    from beamgym import checks
    from beamgym.cli.watching import report, watched
    from beamgym.evaluation.benchmark import CASES, Benchmark, benchmark_runs
    from beamgym.report import marked_pages

    named = parsing.named_agents(agents) if agents else {}
    options, agent_options = parsing.split_by_owner(parsing.values_by_name(assignments), named)
    if options:
        raise ValueError(f"the benchmark's options are fixed: to set {next(iter(options))}, use beamgym evaluate")
    for page in pages:
        checks.known("case", marked_pages.named_cases(page), CASES)
    case_names = None if cases is None else parsing.listed(cases)
    runs = benchmark_runs(named, case_names, agent_options, None if baselines is None else parsing.listed(baselines))
    results = Benchmark(**vars(watched(runs, out, baseline, jobs=jobs, cluster=cluster, resume=resume)))
    status = report(results, f"{results!r}\n\nMeans, by agent and case\n\n{results.markdown()}", out, arguments)
    for page in pages:
        results.write_into(page)
        click.echo(f"Wrote the table into {page}")
    return status
