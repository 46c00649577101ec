"""Policies, server configurations and files of variables, as people paste and export them."""
import json

import pytest
from harness import output_of

pytestmark = pytest.mark.emulated
POLICY = "version: 1\nmemory: 256M\nenv:\n  A: b\n  C: d\nallow:\n  - a.test\n"
SERVER = "version: 1\nmax-memory: 8G\ntenants:\n  ann:\n    max-sandboxes: 2\n"
COMMANDS = {"policy": ["run", "--policy"], "server": ["serve", "--listen", "0", "--config"],
            "env": ["run", "--env-file"]}


@pytest.mark.parametrize("kind, text, cause", [
    ("policy", f"```yaml\n{POLICY}```\n", "line 1 has a Markdown fence"),
    ("policy", f"{POLICY}```\n", "line 8 has a Markdown fence"),
    ("policy", POLICY.replace(" ", "\xa0"), "has a no-break space"),
    ("policy", POLICY.replace("memory: ", "memory:\xa0"), "line 2 has a no-break space"),
    ("policy", POLICY.replace("256M", "256M\xa0"), "line 2 has a no-break space"),
    ("policy", POLICY.replace("  A: b\n  C", "  \xa0A: b\n  C"), "line 4 has a no-break space"),
    ("policy", "version: 1\nenv: {A:\xa0b}\n", "line 2 has a no-break space"),
    ("policy", POLICY.replace("a.test", "\u201c*.a.test\u201d"), "line 7 has a curly quote"),
    ("policy", POLICY.replace("- a", "\u2013 a"), "line 7 has a typographic dash"),
    ("policy", POLICY.replace("memory", "\u200bmemory"), "line 2 has an invisible character"),
    ("policy", '// note\n{\n  "version": 1\n}\n', "line 1 has a comment that begins with //"),
    ("server", f"```\n{SERVER}```\n", "line 1 has a Markdown fence"),
    ("server", SERVER.replace("    max", "\xa0\xa0\xa0\xa0max"), "line 5 has a no-break space"),
    ("env", "```sh\nA=1\n```\n", "the line has a Markdown fence"),
    ("env", "A=1\nexport\xa0B=2\n", "the line has a no-break space"),
], ids=range(15))
def test_an_error_names_the_character_that_caused_it(mvbox, kind, text, cause):
    (mvbox.folder / "file").write_bytes(text.encode())
    done = mvbox(*COMMANDS[kind], "file")
    assert done.returncode == 125 and cause in done.stderr.decode()


def test_a_character_in_a_comment_is_not_blamed(mvbox):
    (mvbox.folder / "file").write_bytes("version: 1\nmemory: lots # a\xa0guess\n".encode())
    message = mvbox("run", "--policy", "file").stderr.decode()
    assert "memory is 'lots'" in message and "no-break" not in message


def test_values_keep_their_emoji_and_no_break_spaces(mvbox):
    value = "\U0001f468\u200d\U0001f3a8abc 1\xa0km \\ud83d\\ude00"
    (mvbox.folder / "p.json").write_text(json.dumps({"version": 1, "env": {"A": value}}))
    assert output_of(mvbox.shell('printf %s "$A"', "--policy", "p.json")) == value
