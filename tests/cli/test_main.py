from importlib.metadata import version

from keelsight.cli.main import COMMANDS


def test_it_gives_its_release(cli):
    result = cli("--version")
    assert (result.status, result.out) == (0, f"keelsight {version('keelsight')}\n")


def test_the_help_describes_each_command_in_full(cli):
    listed = cli("--help").out.partition("Commands:")[2]
    assert all(f"\n  {name} " in listed for name in COMMANDS)
    assert "..." not in listed
