"""What `covary --help` says."""

import pytest
from click.testing import CliRunner

from covary_cli.main import main


@pytest.mark.parametrize("group", [[], ["unit"], ["shadow"]])
def test_no_commands_summary_is_cut_short(group):
    commands = CliRunner().invoke(main, [*group, "--help"]).output.partition("Commands:")[2]
    assert commands and "..." not in commands
