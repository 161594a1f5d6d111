"""Formats and defaults in a `Command`'s placeholders."""

import pytest

import skerry as sk
from skerry.workers.evaluation.command_placeholders import substitute_placeholders

SPACE = {"r": sk.Real(1, 2), "n": sk.Integer(1, 9), "skin": sk.Choice([1.5, "wood"])}


@pytest.mark.parametrize(
    ("text", "genome", "expected"),
    [
        ("{{r:.3g}} {{ n:03d }} {{r}}", {"r": 4712.5, "n": 7}, "4.71e+03 007 4712.5"),
        ("{{1:.1f}} {{genome:.2f}}", [1.0, 2.25], "2.2 [1.00, 2.25]"),
        ("{{on}} {{on:d}}", {"on": True}, "true 1"),
        ("{{a:b}} {{a:b:.1f}} {{c|d}}", {"a:b": 0.25, "c|d": 1}, "0.25 0.2 1"),
        ("{{name:>8}}", {"name": "{{r}}{0}", "r": 1}, "{{r}}{0}"),
        ("[{{gamma}}] {{gamma:.1f|auto}} {{r:.1f|auto}}", {"r": 1}, "[] auto 1.0"),
    ],
)
def test_substitute_placeholders_applies_formats_and_defaults(text, genome, expected):
    assert substitute_placeholders(text, genome) == expected


@pytest.mark.parametrize(
    ("placeholder", "space", "message"),
    [
        ("{{r:d}}", SPACE, r"command: \{\{r:d\}\}: expected a format for values such as 1.0"),
        ("{{n:.3q}}", SPACE, "got '.3q'"),
        ("{{skin:.3g}}", SPACE, "values such as 'wood'"),
        ("{{genome:.3g}}", SPACE, "expected a format"),
        ("{{rr:.3g}}", SPACE, "unknown placeholder 'rr'"),
        ("{{0:d}}", sk.Reals(0, 1, size=2), "expected a format"),
        ("{{2:.1f}}", sk.Reals(0, 1, size=2), "unknown placeholder '2'.* from 0 to 1"),
    ],
)
def test_run_rejects_invalid_placeholder_before_evaluating(placeholder, space, message):
    with pytest.raises(sk.InputError, match=message):
        sk.minimize(sk.Command(["echo", placeholder]), space)


def test_command_rejects_utf16_template(tmp_path):
    (tmp_path / "in.cfg").write_text("{{r}}", encoding="utf-16")
    with pytest.raises(sk.InputError, match="in UTF-8, got UTF-16"):
        sk.Command(["echo"], tmp_path, ["in.cfg"])
