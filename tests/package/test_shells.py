"""The man page and the completions that the build makes, in the programs that read them."""

import os
import pty
import re
import select
import shlex
import shutil
import subprocess

import pytest

from tests.support import command
from tools.native import BUILD

SHARE = BUILD / "share"
VERBS = ["run", "inspect", "bench", "check", "devices"]
CASES = [
    ("linnet ins", "inspect"),
    ("linnet inspect m.onnx --ht", "--html"),
    ("linnet run m.onnx --policy prefer-n", "prefer-npu"),
]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def flags_of(verb):
    return set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", command(verb, "--help").stdout, re.M))


def output_of(*words):
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def bash_offers(line):
    words = shlex.join(line.split(" "))
    script = f'. "$0"; COMP_WORDS=({words}); COMP_CWORD={line.count(" ")}; '
    script += "_linnet; echo ${COMPREPLY[@]}"
    return output_of("bash", "-c", script, SHARE / "bash-completion/completions/linnet").split()


@needs("groff")
def test_the_man_page_has_every_option():
    page = output_of("groff", "-man", "-ww", "-Tascii", "-P-cbou", SHARE / "man/man1/linnet.1")
    for verb in VERBS:
        assert "--json" in flags_of(verb) and flags_of(verb) <= set(page.split())
        assert f"linnet {verb}" in page


def test_bash():
    for line, word in CASES:
        assert bash_offers(line) == [word]
    for verb in VERBS:
        assert set(bash_offers(f"linnet {verb} --")) == flags_of(verb)
    assert bash_offers("linnet run --policy = fa") == ["fastest"]
    assert bash_offers("linnet run -i ") == bash_offers("linnet run mod") == []


@needs("fish")
@pytest.mark.parametrize(("line", "word"), CASES)
def test_fish(line, word, tmp_path):
    script = f"source {SHARE}/fish/vendor_completions.d/linnet.fish; complete -C '{line}'"
    shown = output_of("env", f"HOME={tmp_path}", "fish", "--no-config", "-c", script)
    assert shown.split()[0] == word


@needs("zsh")
def test_zsh(tmp_path):
    """It completes only on a terminal. `linnet` here is a function that says what it was given."""
    (tmp_path / ".zshrc").write_text(
        f"fpath=({SHARE}/zsh/site-functions $fpath); autoload compinit; compinit -uD\n"
        'linnet() { echo "got:${@[-1]%=}:"; }\n'
    )
    ours, theirs = pty.openpty()
    env = {"HOME": tmp_path, "PATH": os.environ["PATH"], "TERM": "vt100"}
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    with subprocess.Popen(["zsh", "-di"], env=env, start_new_session=True, **streams) as shell:
        os.close(theirs)
        os.write(ours, "".join(f"{line}\t\n" for line, _ in CASES).encode())
        shown = b""
        while (
            len(re.findall(rb"got:.*:", shown)) < len(CASES)
            and select.select([ours], [], [], 20)[0]
        ):
            shown += os.read(ours, 4096)
        shell.kill()
    os.close(ours)
    assert re.findall("got:(.*?):", shown.decode()) == [word for _, word in CASES]
