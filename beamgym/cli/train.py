"""`beamgym train` and `beamgym play`."""

from pathlib import Path

import click

from beamgym.cli import parsing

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
@click.option("--device", help="The torch device of ppo, cgan, fixed or learned-probes, such as cuda.")
@click.option("--tensorboard", metavar="FOLDER", help="Write ppo's TensorBoard logs here.")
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

    ppo keeps the policy that is best on validation users, also after Ctrl-C, and draws its learning curve.
    """
    from beamgym import agents
    from beamgym.agents.saving import save_agent
    from beamgym.evaluation.fitting import fit
    from beamgym.games.setting import load_setting

    options, agent_options = parsing.single_options(assignments, name, probes)
    agent = agents.make(name, **agent_options, **{o: v for o, v in (("device", device), ("log_dir", tensorboard)) if v})
    if out is None and Path(f"{name}.npz").exists():
        raise ValueError(f"{name}.npz exists already: name the file to write with --out")
    out = out or Path(f"{name}.npz")
    parsing.check_output(out, "agent", options)
    if isinstance(agent, agents.PPO):
        parsing.check_output(out.with_suffix(".curve.png"), "picture")
    setting = load_setting(env, **options)
    for line in setting.table.notes:
        parsing.note(line)
    interrupted = False
    with parsing.progress_bar() as bar:
        task = bar.add_task(f"fitting {name}", total=None)

        def show(steps: int, gap_db: float) -> None:
            bar.update(task, completed=steps, total=agent.steps)
            parsing.note(f"{steps:,} steps: validation gap {gap_db:.2f} dB")

        agent.on_validation = show
        try:
            fit(agent, setting, seed=seed, survey_size=survey_size)
        except KeyboardInterrupt:
            if not (isinstance(agent, agents.PPO) and agent.fitted):
                raise
            interrupted = True
    save_agent(agent, out)
    click.echo(f"Interrupted. Saved the best policy so far to {out}" if interrupted else f"Saved {out}")
    if isinstance(agent, agents.PPO):
        from beamgym.report.pictures import save_figure
        from beamgym.report.plots import training_curve

        save_figure(training_curve(agent.curve), out.with_suffix(".curve.png"))
        click.echo(f"Drew {out.with_suffix('.curve.png')}")
    return 130 if interrupted else 0


@click.command(short_help="Record an episode as a GIF.")
@click.argument("env")
@click.option(
    "--agent",
    "name",
    default="bayes",
    show_default=True,
    help="A built-in name, FILE.npz, module:name or file.py:name.",
)
@_probes_option
@parsing.set_option
@_seed_option
@click.option("--out", type=_FILE, default="episode.gif", show_default=True)
def play(env: str, name: str, probes: str | None, assignments: tuple[str, ...], seed: int, out: Path) -> None:
    """Record an agent playing one test episode of ENV."""
    from beamgym.evaluation.recording import record_gif
    from beamgym.evaluation.runs import Run

    options, agent_options = parsing.single_options(assignments, name, probes)
    if out.suffix != ".gif":
        raise ValueError(f"--out must end in .gif, and {out} does not")
    parsing.check_output(out, "picture")
    record_gif(out, Run(env, name, name, options, agent_options, seed=seed))
    click.echo(f"Wrote {out}")
