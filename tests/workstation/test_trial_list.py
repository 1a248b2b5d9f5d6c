from pathlib import Path

import pytest

from voxsieve_train.corpus import CorpusError, Recording
from voxsieve_train.evaluation import trial_list

A1, A2, B1 = (
    Recording(key[0], Path("wav", key), key=key) for key in ("1/x/1.wav", "1/x/a 2.wav", "0/y/1.wav")
)


def read(tmp_path, text):
    (tmp_path / "trials").write_text(text, newline="")
    return trial_list.read(tmp_path / "trials", [A1, A2, B1], [A1, A2, B1])


@pytest.mark.parametrize(
    "text",
    [
        "1 1/x/1.wav target\n1 0/y/1.wav nontarget\n",
        "1 1 1/x/1.wav\n0 1 0/y/1.wav\n",
        "\ufeffIn May\r\nA;B;label\r\n1;1\\x\\1.wav;Target\r\n;;\r\n\r\n1;wav/0/y/1.wav;NONTARGET",
        '# May\n"1", "1/x/1", "TRUE"\n1, ./0/y/1.wav, 0\n',
    ],
)
def test_lists_in_each_form_read_alike(tmp_path, text):
    listed = read(tmp_path, text)
    assert [(t.claimed, t.probe, t.same) for t in listed.trials] == [("1", A1, True), ("1", B1, False)]
    assert listed.enrolments == {"1": [A2]}  # A1 is tried against it.


def test_a_probe_inside_its_own_template_is_left_out_or_reported(tmp_path, capsys):
    assert read(tmp_path, "1 1/x/1.wav target\n0 0/y/1.wav target\n").enrolments == {"1": [A2], "0": [B1]}
    warnings = capsys.readouterr().err
    assert "1 probes are also in --enroll" in warnings and "1 probes are tried against themselves" in warnings


def test_a_garbled_first_row_is_named(tmp_path, capsys):
    assert len(read(tmp_path, "l 1/x/1.wv 0/y/1.wv\n0 1 0/y/1.wav\n").trials) == 1
    assert "line 1 is taken for a heading: l 1/x/1.wv" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        "1/x/1.wav 0/y/1.wav\n0 1/x/1.wav\n",
        "\ufeffenroll;test\r\n1/x/1.wav;0/y/1.wav\r\n0;1/x/1.wav",
        "1/x/1.wav\t0/y/1.wav\n0, 1/x/1.wav\n",
    ],
)
def test_a_list_may_have_no_labels(tmp_path, text):
    listed = read(tmp_path, text)
    assert not listed.labelled
    assert [(t.claimed, t.probe, t.same) for t in listed.trials] == [("1/x/1.wav", B1, None), ("0", A1, None)]


def test_a_tab_parts_cells_that_hold_spaces(tmp_path):
    assert read(tmp_path, "0/y/1.wav\t1/x/a 2.wav\n").trials[0].probe == A2


def test_a_claim_may_be_one_recording(tmp_path):
    assert read(tmp_path, "1\t1/x/a 2.wav\t1/x/1.wav\n").enrolments == {"1/x/a 2.wav": [A2]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "holds no trials"),
        ("1 1/x/1.wav\n0 1 0/y/1.wav\n", "line 1: expected three fields"),
        ("1 1/x/1.wav\n1 0/y/1.wav\n0 1 0/y/1.wav\n", "line 3: expected two fields"),
        ("1 1/x/1.wav target\n0 1/x/1.wav target\nx 0/y/1.wav maybe\n", "line 3: 'maybe' is no label"),
        ("0 1 0/y/1.wav\n#DIV/0! 1 1/x/1.wav\n", "line 2: #DIV/0! is a spreadsheet's error"),
        ("#N/A;1;1/x/1.wav\n0;1;0/y/1.wav\n", "line 1: #N/A is a spreadsheet's error"),
        ("bob 1/x/1.wav target\n", "bob is not in the --enroll corpus"),
        ("1 1/x/9.wav target\n", "9.wav is not in the --probe corpus"),
        ("1 1.wav target\n", "1.wav could be"),
    ],
)
def test_a_list_that_could_be_misread_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(CorpusError, match=message):
        read(tmp_path, text)
