"""`beamgym train` and `beamgym play`."""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING

import click

from beamgym.cli import parsing
from beamgym.cli.lineups import played_agent

if TYPE_CHECKING:
    from beamgym.agents.base import BuiltIn
    from beamgym.games.setting import Setting

_probes_option = click.option(
    "--probes", metavar="SCHEDULE", help="8 has a report after each probe; 16+16 is two rounds."
)
_seed_option = click.option("--seed", type=parsing.SEED, default=0, show_default=True)
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command(short_help="Fit a built-in agent, and save it.")
@click.argument("env")
@click.option("--agent", "name", required=True, help="A built-in agent's name.")
@_probes_option
@parsing.set_option
@_seed_option
@click.option("--survey-size", type=click.IntRange(1), help="The most sweeps that it may learn from.")
@click.option("--device", help="Sets the option device, of an agent that trains with torch; such as cuda.")
@click.option(
    "--tensorboard", metavar="FOLDER", help="Sets the option log_dir, of an agent that writes TensorBoard logs."
)
@click.option("--out", type=_FILE, help="A .npz or .mat file.  [default: AGENT.npz, if there is none yet]")
def train(
    env: str,
    name: str,
    probes: str | None,
    assignments: tuple[str, ...],
    seed: int,
    survey_size: int | None,
    device: str | None,
    tensorboard: str | None,
    out: Path | None,
) -> int:
    """Fit an agent on the training users of ENV. Score it with `beamgym evaluate ENV --agents FILE`.

    It prints the agent's Set B, if it has one, and its score on the validation users.
    An agent that is validated as it trains draws its learning curve, and keeps a checkpoint until it is done. After
    Ctrl-C its best state so far is saved, and never in place of a file that exists.
    """
    from beamgym import agents
    from beamgym.agents.base import Validated
    from beamgym.agents.saving import save_agent
    from beamgym.evaluation.fitting import fit
    from beamgym.games.setting import load_setting

    options, agent_options = parsing.single_options(assignments, name, probes)
    shortcuts = {"device": device, "log_dir": tensorboard}
    agent = agents.make(name, **agent_options | {option: value for option, value in shortcuts.items() if value})
    if out is None and Path(f"{name}.npz").exists():
        raise ValueError(f"{name}.npz exists already: name the file to write with --out")
    out = out or Path(f"{name}.npz")
    parsing.check_output(out, "agent", options)
    if isinstance(agent, Validated):
        parsing.check_output(out.with_suffix(".curve.png"), "picture")
    setting = load_setting(env, **options)
    for line in setting.table.notes:
        parsing.note(line)
    metric = setting.kind.scoring.metric
    is_interrupted = False
    checkpoint = _unused_name(out.with_stem(f"{out.stem}.checkpoint"))
    with parsing.progress_bar() as bar:
        task = bar.add_task(f"fitting {name}", total=None)

        def show(steps: int, score: float) -> None:
            bar.update(task, completed=steps, total=agent.steps)
            parsing.note(f"{steps:,} steps: validation {metric.name} {score:.2f} {metric.unit}")
            if agent.fitted:
                save_agent(agent, checkpoint)

        if isinstance(agent, Validated):
            agent.on_validation = show
        try:
            fit(agent, setting, seed=seed, survey_size=survey_size)
        except KeyboardInterrupt:
            if not (isinstance(agent, Validated) and agent.fitted):
                raise
            is_interrupted = True
            out = _unused_name(out)
    save_agent(agent, out)
    checkpoint.unlink(missing_ok=True)
    click.echo(f"Interrupted. Saved the best so far to {out}" if is_interrupted else f"Saved {out}")
    if isinstance(agent, Validated):
        from beamgym.report.pictures import save_figure
        from beamgym.report.plots import training_curve

        save_figure(training_curve(agent.curve, metric), out.with_suffix(".curve.png"))
        click.echo(f"Drew {out.with_suffix('.curve.png')}")
    if is_interrupted:
        return 130
    _describe(agent, setting, seed)
    return 0


def _describe(agent: BuiltIn, setting: Setting, seed: int) -> None:
    """Print the agent's Set B, and its score on the validation users."""
    from beamgym.agents.live import beam_ids
    from beamgym.describing import printable
    from beamgym.evaluation.api import evaluate
    from beamgym.games.kind import AgentHooks

    set_b = AgentHooks(agent).set_b
    if set_b is not None:
        ids = beam_ids(agent.as_played())
        click.echo(f"Set B: {', '.join(printable(str(ids[beam])) for beam in set_b)}")
    metric = setting.kind.scoring.metric
    try:
        result = evaluate(agent, setting, split="val", seed=seed)
    except ValueError as error:
        parsing.note(f"It could not be validated: {error}")
    else:
        click.echo(f"Validation {metric.name}: {result.figures[metric.mean]:.2f} {metric.unit}")


def _unused_name(out: Path) -> Path:
    """The first of NAME, NAME.partial, NAME.partial-2 and so on that has neither an agent nor a curve."""
    numbered = (f"{out.stem}.partial-{number}" for number in itertools.count(2))
    paths = map(out.with_stem, itertools.chain([out.stem, f"{out.stem}.partial"], numbered))
    return next(path for path in paths if not path.exists() and not path.with_suffix(".curve.png").exists())


@click.command(short_help="Record an episode as a GIF.")
@click.argument("env")
@click.option(
    "--agent",
    "name",
    help="A built-in name, FILE.npz, module:name or file.py:name.  [default: bayes; network: coordinated]",
)
@_probes_option
@parsing.set_option
@_seed_option
@click.option("--out", type=_FILE, default="episode.gif", show_default=True)
def play(env: str, name: str | None, probes: str | None, assignments: tuple[str, ...], seed: int, out: Path) -> None:
    """Record an agent playing one test episode of ENV, or a network's first 100 slots."""
    from beamgym.evaluation.recording import record_gif
    from beamgym.evaluation.runs import Run

    name = name or played_agent(env)
    options, agent_options = parsing.single_options(assignments, name, probes)
    if out.suffix != ".gif":
        raise ValueError(f"--out must end in .gif, and {out} does not")
    parsing.check_output(out, "picture")
    record_gif(out, Run(env=env, options=options, seed=seed, name=name, agent=name, agent_options=agent_options))
    click.echo(f"Wrote {out}")
