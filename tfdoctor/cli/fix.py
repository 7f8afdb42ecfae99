import os
import sys
from pathlib import Path

import click

from tfdoctor.cli import common
from tfdoctor.collect.child import DEFAULT_TIMEOUT
from tfdoctor.collect.target import find_python
from tfdoctor.project.public_index import learn_public_url
from tfdoctor.report import terminal
from tfdoctor.report.spinner import live_progress
from tfdoctor.settings import load_settings
from tfdoctor.snapshot.stage import stage_title


class _EndsInACommand(click.Command):
    """click drops the `--` that tells the user's command from the PATHs."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:split])
        if args[split:] == ["--"] and not ctx.resilient_parsing:
            ctx.fail("Write the command after `--`, as in: tfdoctor fix --apply -- python train.py")
        ctx.params["words"] = tuple(args[split + 1 :])
        return rest


@click.command(cls=_EndsInACommand)
@click.argument("paths", metavar="[PATH]... [-- COMMAND...]", nargs=-1)
@common.python_option
@click.option("--apply", is_flag=True, help="Make the changes, test them, and roll back those that did not help.")
@click.option(
    "--unsafe", is_flag=True, help="Allow changing TensorFlow's version, removing a package or editing your files."
)
@click.option("--tensorflow", metavar="SPEC", help="The TensorFlow to have, such as 2.15 or tensorflow-cpu==2.15.1.")
@common.require_gpu_option
@click.option("--new-env", metavar="PATH", help="Build and prove a new environment here; leave the old one alone.")
@click.option("--newest", is_flag=True, help="With --new-env: take the newest versions that pass, whatever is pinned.")
@click.option("--save", is_flag=True, help="Write the proven change into the project's dependency files.")
@common.strict_option
@common.ignore_option
@common.timeout_option
@common.format_option
@common.verbose_option
def command(
    paths: tuple[str, ...],
    words: tuple[str, ...],
    python: str | None,
    apply: bool,
    unsafe: bool,
    tensorflow: str | None,
    require_gpu: bool | None,
    new_env: str | None,
    newest: bool,
    save: bool,
    strict: bool | None,
    ignore: tuple[str, ...],
    timeout: float,
    output_format: str,
    verbose: bool,
) -> None:
    """Show the fix, or with --apply make it.

    Each PATH is a script, a notebook, a saved model or a folder, and is only
    read. COMMAND is your own job, a notebook to run or a model to load. With
    --apply it may be run several times. It passes if it ends without an error,
    or is still computing or serving at --timeout. A run that fails or is
    stopped leaves your project's files as they were.

    \b
    Examples:
      tfdoctor fix
      tfdoctor fix --apply
      tfdoctor fix --apply -- python train.py --epochs 1
      tfdoctor fix --apply -- analysis.ipynb
      tfdoctor fix --apply --tensorflow 2.15 --new-env ./tf215
      tfdoctor fix --apply --new-env .venv -- python train.py
    """
    if newest and not (new_env and (paths or words)):
        raise click.UsageError("--newest needs a folder and your program: --newest --new-env .venv -- python train.py")
    if paths and paths[0].startswith("python") and not os.path.exists(paths[0]):
        raise click.UsageError(f"A command goes after `--`, as in: tfdoctor fix --apply -- {' '.join(paths)}")
    # uv answers while the rest of tfdoctor is imported.
    learn_public_url()
    from tfdoctor.repair.fix import Fixer

    with live_progress() as show:

        def tell(news: str) -> None:
            terminal.write(terminal.wrapped("→ ", news, terminal.width_of(sys.stderr)), sys.stderr)
            show("working")

        fixer = Fixer(
            python=find_python(python, any_will_do=new_env is not None),
            named=python is not None,
            settings=load_settings(require_gpu=require_gpu, strict=strict, ignore=ignore),
            tensorflow=tensorflow,
            paths=paths,
            command=words,
            unsafe=unsafe,
            save=save,
            timeout=timeout,
            own_timeout=max(timeout, DEFAULT_TIMEOUT) if words or new_env is not None else timeout,
            tell=tell,
            progress=lambda stage: show(stage_title(stage)),
        )
        if new_env is not None:
            from tfdoctor.repair.fresh.command import build, preview

            prefix = Path(os.path.realpath(os.path.expanduser(new_env)))
            diagnosis = build(fixer, prefix, newest) if apply else preview(fixer, prefix, newest)
        else:
            diagnosis = fixer.apply() if apply else fixer.preview()
    common.finish(diagnosis, output_format, verbose)
