"""--tty, as a person at a terminal uses it."""
import contextlib
import os
import signal
import termios

import pytest
from harness import PATIENCE, tool, wait_until
from sandboxes import started
from screens import Screen

END_OF_RESET = b";2004l"


@pytest.fixture(scope="module")
def box(module_mvbox):
    with started(module_mvbox) as box:
        yield box


@pytest.fixture(params=["run", "exec"])
def screen_of(request, box):
    words = ["run", "--image", "base"] if request.param == "run" else ["exec", box.id]
    return lambda *command: Screen(box.mvbox, *words, "-t", "--env", "PS1=ready>", "--", *command)


def test_shell_has_size_keys_and_job_control(screen_of):
    with screen_of("sh") as screen:
        screen.expect(b"ready>")
        assert not screen.modes()[3] & (termios.ICANON | termios.ECHO | termios.ISIG)
        screen.type(b"echo $TERM $(stty size) >/dev/stderr\r", b"xterm-256color 30 100\r\n")
        screen.type(b"sh -c 'trap \"stty size\" WINCH; echo $((6*7)); "
                    b"while :; do sleep 0.1; done'\r", b"42\r\n")
        screen.resize(41, 133)
        screen.expect(b"41 133\r\n")
        screen.type(b"\x1a", b"Stopped")
        screen.type(b"kill -9 %1; sh -c 'echo $((7*8)); exec sleep 999'\r", b"56\r\n")
        screen.type(b"\x03", b"ready>")
        screen.type(b"exit $?\r", END_OF_RESET)
        assert screen.end() == 128 + signal.SIGINT


def test_all_output_arrives_filtered_though_a_process_keeps_the_terminal(screen_of):
    script = (r"trap '' HUP; sleep 999 & seq 20000; "
              r"printf '\033[1ma\033]52;c;YQ==\007b\033[6n' >&2; printf 'c\033[' >/dev/tty")
    with screen_of("sh", "-c", script) as screen:
        lines = b"".join(b"%d\r\n" % number for number in range(1, 20001))
        assert screen.expect(b"\033[?1049h") == lines + b"\033[1mabc"
        assert screen.end() == 0


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_terminal_is_restored_when_mvbox_is_killed(screen_of, number):
    with screen_of("sh", "-c", r"printf '\033[?1000hup'; sleep 999") as screen:
        screen.expect(b"\033[?1000hup")
        assert screen.modes() != screen.original
        os.killpg(screen.process.pid, number)
        assert b"\033[?1049l" in screen.expect(END_OF_RESET)
        assert screen.end() == (-number if number == signal.SIGKILL else 143)


def test_vi_and_less(box):
    script = "vi note && seq 100 | less; cat note"
    with Screen(box.mvbox, "exec", box.id, "-t", "--", "sh", "-c", script) as screen:
        screen.expect(b"note")
        screen.type(b"ihello", b"hello")
        screen.type(b"\x1b", b"- note")
        assert b"\n30\r" not in screen.type(b":wq\r", b"standard input")
        screen.type(b"G", b"(END)")
        screen.type(b"q", b"hello\r\n")
        assert screen.end() == 0


@pytest.mark.extended
def test_vi_and_less_of_the_dev_image_in_tmux(mvbox, tmp_path):
    def tmux(*words):
        return tool("tmux", "-S", tmp_path / "tmux", "-f", "/dev/null", *words,
                    env={**mvbox.environment, "LANG": "C.UTF-8"})

    def type(keys, answer):
        tmux("send-keys", *keys)
        wait_until(lambda: answer in tmux("capture-pane", "-p"), PATIENCE / 2)

    def state():
        return tmux("display", "-p", "#{alternate_on}#{keypad_cursor_flag} #{pane_title}")

    with started(mvbox, "--image", "dev", "--memory", "256M") as box, \
            contextlib.ExitStack() as stack:
        tmux("new-session", "-d", "-x", 90, "-y", 20, "sh")
        stack.callback(tmux, "kill-server")
        tmux("set", "-s", "set-clipboard", "on")
        before = state()
        shell = mvbox.words("exec", box.id, "-t", "--env", "PS1=ready:", "--", "bash", "--norc")
        type([" ".join(shell) + "; echo ended $?", "Enter"], "\nready:")
        type(["vi note", "Enter"], "[New")
        assert state().startswith("11")
        type(["igrüß 世界", "Escape"], "grüß 世界")
        type([":wq", "Enter"], "\nready:")
        type([r"printf '\e]52;c;YQ==\a\e]2;title\a'; wc -c note", "Enter"], "14 note")
        assert (tmux("list-buffers"), state()) == ("", before)
        type(["seq 100 | less", "Enter"], "\n19\n:")
        tmux("resize-window", "-y", 30)
        type(["g"], "\n29\n:")
        assert mvbox("kill", box.id).returncode == 0
        type([""], "ended 1")
        assert state() == before


def test_pipes_get_a_terminal_of_the_default_size_and_its_input_ends(box):
    result = box.result("-t", "--", "sh", "-c", "cat >typed; stty size; cat typed", input=b"a\nb")
    assert (result["$?"], result["stdout"], result["stderr"]) == (0, "a\r\nb24 80\r\na\r\nb", "")
    assert box.events("job.start")[-1]["terminal"] is True


def test_command_is_hung_up_on_when_its_reader_goes(box):
    process = box.begin("yes", "-t")
    assert process.stdout.read(1) == b"y"
    process.stdout.close()
    assert process.wait(PATIENCE) == 128 + signal.SIGHUP
    wait_until(lambda: b"yes" not in box.shell("ps -o comm").stdout)


@pytest.mark.extended
def test_timeout_fires_while_the_terminal_takes_no_output(box):
    for words in ["run", "--image", "base", "-t"], ["exec", box.id, "-t"], ["exec", box.id]:
        with Screen(box.mvbox, *words, "--timeout", "3s", "--", "yes") as screen:
            assert screen.end() == 124


def test_bad_usage(mvbox):
    (mvbox.folder / "policy.yaml").write_text("version: 1\ntty: true\n")
    for words, complaint in ((["run", "-t", "--code", "-"], b"a cell has no terminal"),
                             (["start", "--policy", "policy.yaml"], b"only for 'mvbox run'")):
        done = mvbox(*words)
        assert done.returncode == 125 and complaint in done.stderr
