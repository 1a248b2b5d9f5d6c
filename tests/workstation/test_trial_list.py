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
    assert listed.enrolments == {"1": [A1, A2]}


def test_a_claim_may_be_one_recording(tmp_path):
    assert read(tmp_path, "1\t1/x/a 2.wav\t1/x/1.wav\n").enrolments == {"1/x/a 2.wav": [A2]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "holds no trials"),
        ("1 1/x/1.wav\n", "line 1: expected three fields"),
        ("1 1/x/1.wav target\n0 1/x/1.wav target\nx 0/y/1.wav maybe\n", "line 3: 'maybe' is no label"),
        ("bob 1/x/1.wav target\n", "bob is not in the --enroll corpus"),
        ("1 1/x/9.wav target\n", "9.wav is not in the --probe corpus"),
        ("1 1.wav target\n", "1.wav could be"),
    ],
)
def test_a_list_that_could_be_misread_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(CorpusError, match=message):
        read(tmp_path, text)
