import pytest

from slackwater.cli.terminal import say


@pytest.mark.parametrize("space", [" ", "\u00a0", "\u202f", "\u3000"])
def test_a_name_with_a_unicode_space_is_printed_as_it_is(capsys, space):
    say(name := f"Screenshot at 9.41.00{space}AM.png")
    assert capsys.readouterr().out == f"{name}\n"


@pytest.mark.parametrize(
    ("character", "escaped"),
    [
        ("\x1b", r"\x1b"),
        ("\n", r"\n"),
        ("\x85", r"\x85"),
        ("\u200b", r"\u200b"),
        ("\u202e", r"\u202e"),
        ("\u2028", r"\u2028"),
        ("\u2029", r"\u2029"),
    ],
)
def test_control_format_and_line_separator_characters_are_escaped(capsys, character, escaped):
    say(f"a{character}b.jpg")
    assert capsys.readouterr().out == f"a{escaped}b.jpg\n"
