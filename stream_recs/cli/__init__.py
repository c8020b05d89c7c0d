"""The `stream-recs` command. A subcommand's module is imported only when it runs, so lookups start fast."""

import importlib
from importlib.util import find_spec

import click

from stream_recs.errors import StreamRecsError

# Each command, and the module of this package that defines it.
COMMANDS = {
    "demo": "demo",
    "up": "serve",
    "serve": "serve",
    "worker": "worker",
    "inspect": "inspect",
    "publish": "publish",
    "load": "load",
    "recommend": "lookups",
    "similar": "lookups",
    "trending": "lookups",
    "page": "lookups",
    "predict": "lookups",
    "status": "lookups",
    "export": "export",
    "outcomes": "outcomes",
    "experiment": "experiments",
    "evaluate": "evaluate",
    "dead-letters": "dead_letters",
    "replay": "worker",
    "copy-tombstones": "tombstones",
    "dump": "backup",
    "restore": "backup",
}
# These need POSIX signals, file locks or uvloop.
POSIX_ONLY = {"up", "serve", "worker"}


def _refuse(**_: object) -> None:
    name = click.get_current_context().info_name
    raise click.ClickException(f"`{name}` needs Linux or macOS: on Windows, run it in WSL 2")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        command.short_help = command.get_short_help_str(limit=200)  # or the list of commands would cut it short
        if cmd_name in POSIX_ONLY and not find_spec("fcntl"):
            command.callback = _refuse
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except StreamRecsError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="stream-recs")
def main() -> None:
    """A streaming recommender: Kafka in, Redis out, no tuning.

    Every setting can also be given as an environment variable, STREAM_RECS_<NAME>.
    """
