import subprocess
import sys
import types

import pytest

import tfxio_lite as tl
from tfxio_lite.cli.main import COMMANDS, main
from tfxio_lite.errors import DataError


@pytest.fixture
def command(monkeypatch):
    """A subcommand `probe`, with one option, whose `run` the test supplies."""
    module = types.ModuleType("tfxio_lite.cli.probe")
    module.add_arguments = lambda parser: parser.add_argument("--runs", type=int)
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setitem(COMMANDS, "probe", "A probe.")
    monkeypatch.delenv("TFXIO_LITE_TRACEBACK", raising=False)
    return module


def raising(error):
    def run(arguments):
        raise error

    return run


@pytest.mark.parametrize("argv", [[], ["--help"]])
def test_help_lists_every_command(argv, capsys):
    assert main(argv) == 0
    assert set(COMMANDS) <= set(capsys.readouterr().out.split())


def test_python_m_prints_the_version():
    output = subprocess.check_output([sys.executable, "-m", "tfxio_lite", "--version"], text=True)
    assert output == f"tfxio-lite {tl.__version__}\n"


def test_the_commands_result_is_the_exit_code(command):
    command.run = lambda arguments: arguments.runs
    assert main(["probe", "--runs", "3"]) == 3


@pytest.mark.parametrize(
    "argv", [["nothing"], ["--nothing"], ["probe", "--runs", "x"], ["probe", "--runner=x"]]
)
def test_a_bad_command_line_gets_one_line_and_code_2(argv, command, capsys):
    assert main(argv) == 2
    output, complaint = capsys.readouterr()
    assert output == ""
    assert complaint.count("\n") == 1
    assert "--help" in complaint


def test_a_command_may_take_unknown_arguments(command):
    seen = []
    command.TAKES_UNKNOWN_ARGUMENTS = True
    command.run = lambda arguments: seen.append(vars(arguments)) or 0
    assert main(["probe", "--run", "x", "--runs", "2"]) == 0
    assert seen == [{"runs": 2, "unknown_arguments": ["--run", "x"]}]


@pytest.mark.parametrize(
    ("error", "line"),
    [
        (
            DataError("é\x1b[2J\r\u202e\n  next", "x", 3),
            r"tensor 'x', row 3: é\x1b[2J\r\u202e next",
        ),
        (PermissionError(13, "Denied", "a"), "[Errno 13] Denied: 'a'"),
        (KeyError("k"), "KeyError: 'k' (set TFXIO_LITE_TRACEBACK=1 for the traceback)"),
    ],
)
def test_an_error_is_one_line_of_plain_text(error, line, command, capsys):
    command.run = raising(error)
    assert main(["probe"]) == 1
    assert capsys.readouterr().err == f"tfxio-lite: error: {line}\n"


def test_the_traceback_can_be_had(command, monkeypatch):
    monkeypatch.setenv("TFXIO_LITE_TRACEBACK", "1")
    command.run = raising(KeyError("k"))
    with pytest.raises(KeyError):
        main(["probe"])


def test_ctrl_c_ends_quietly(command, capsys):
    command.run = raising(KeyboardInterrupt())
    assert main(["probe"]) == 130
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("lines", [1, 100_000], ids=["still buffered", "in mid-run"])
def test_a_closed_pipe_ends_quietly(lines):
    script = f"""
import sys, types
from tfxio_lite.cli import main
main.COMMANDS["probe"] = ""
sys.modules["tfxio_lite.cli.probe"] = types.SimpleNamespace(
    add_arguments=id, run=lambda arguments: sys.stdin.read() or print("row\\n" * {lines}) or 0
)
sys.exit(main.main(["probe"]))
"""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        process.stdout.close()
        process.stdin.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141
