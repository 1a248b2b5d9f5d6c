import unicodedata
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from voxsieve_train.corpus import CorpusError, Recording, read_corpora, read_corpus


def make(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def touch(root, *names):
    return make(root, dict.fromkeys(names, ""))


def pairs(corpus, root):
    return [(r.speaker, r.path.relative_to(root).as_posix()) for r in read_corpus(corpus)]


def test_a_tree_of_any_depth_is_read_and_what_is_no_recording_is_not(tmp_path, capsys):
    touch(tmp_path, "26/495/a.FLAC", "19/198/b.flac", "19/198/b.trans.txt", "19/._b.flac", "loose.wav")
    assert pairs(tmp_path, tmp_path) == [("19", "19/198/b.flac"), ("26", "26/495/a.FLAC")]
    assert "loose.wav is in no speaker's folder" in capsys.readouterr().err


def test_a_folder_one_level_too_high_gets_a_warning(tmp_path, capsys):
    read_corpus(touch(tmp_path, "wav/id1/x/1.wav", "wav/id2/y/1.wav"))
    assert "counts as one speaker" in capsys.readouterr().err


def test_corpora_merge_by_name_whatever_its_composition(tmp_path):
    touch(tmp_path, unicodedata.normalize("NFD", "a/Zoë/1.wav"), "b/Zoë/1.wav", "b/Al/1.wav")
    found = read_corpora([tmp_path / "a", tmp_path / "b", tmp_path / "b"])
    assert [r.speaker for r in found] == ["Al", "Zoë", "Zoë"]


@pytest.mark.parametrize(
    ("files", "given_path", "message"),
    [
        ((), "nothing", "does not exist"),
        (("a/notes.txt",), "", "holds no recordings"),
        (("1.wav", "2.wav"), "", "no folder for each speaker"),
        (("1.wav",), "1.wav", "is one recording"),
        (("clips/1.mp3", "validated.tsv"), "", "validated.tsv"),
        (("wav.scp",), "", "cannot read .*utt2spk"),
    ],
)
def test_what_is_no_corpus_is_refused_with_the_cause(tmp_path, files, given_path, message):
    with pytest.raises(CorpusError, match=message):
        read_corpus(touch(tmp_path, *files) / given_path)


@pytest.mark.parametrize(
    "table",
    [
        "speaker,path\nZoë,a/1.wav\n007,a/2 b.wav\n",
        "\ufeffSpeaker;Path\r\nZoë;a/1.wav\r\n007;a/2 b.wav",
        "File Path\tSPEAKER_ID\ra\\1.wav\tZoe\u0308\ra\\2 b.wav\t007\r",
        "Voices, May\n\n,,\n,speaker,path\n,Zoë,a/1.wav\n,,\n\n,007,a/2 b.wav,,\n",
        'sep=;\n"speaker";"path";"note"\n"Zoë";"a/1.wav";"two\nlines; ""x"""\n"007";"a/2 b.wav";""\n',
        "name, speaker , path\nx, Zoë , a/1.wav\nname, speaker , path\ny, 007, a/2 b.wav\nz,007,a/2 b.wav\n",
    ],
)
def test_tables_as_people_save_them_read_alike(tmp_path, table):
    make(touch(tmp_path, "a/1.wav", "a/2 b.wav"), {"t.csv": table})
    assert pairs(tmp_path / "t.csv", tmp_path) == [("007", "a/2 b.wav"), ("Zoë", "a/1.wav")]


def test_common_voice_has_its_clips_apart_and_loose_quotation_marks(tmp_path):
    rows = 'client_id\tpath\tsentence\nb\t1.mp3\t"Stop, he said\na\t2.mp3\tand left."\n'
    make(touch(tmp_path, "clips/1.mp3", "clips/2.mp3"), {"validated.tsv": rows})
    assert pairs(tmp_path / "validated.tsv", tmp_path) == [("a", "clips/2.mp3"), ("b", "clips/1.mp3")]


def test_a_table_may_give_segments_and_names_its_incomplete_rows(tmp_path, capsys):
    make(tmp_path, {"t.csv": "speaker;path;Start (s);End (s)\na;1.wav;1,250;4.5\n;2.wav\nb;1.wav;5;\n"})
    file = tmp_path / "1.wav"
    assert read_corpus(tmp_path / "t.csv") == [Recording("a", file, 1.25, 4.5), Recording("b", file, 5.0)]
    assert "line 3 has no speaker" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("alice,1.wav\n", "no header"),
        ("speaker,path\nZoë,1.wav\n".encode("utf-16"), "not UTF-8"),
        ("speaker,path\nZoë,1.wav\n".encode("cp1252"), "not UTF-8"),
        ("speaker,path\na,1.wav\nSmith, Al,2.wav\n", "line 3 has more cells"),
        ('speaker,path\n"a,1.wav\nb,2.wav\n', "line 2: .* quotation marks"),
        ("speaker,path,Speaker\na,1.wav,b\n", "two columns"),
        ("speaker,path,start,end\na,1.wav,3,2\n", "line 2: .* no segment"),
        ('speaker,path,start\na,1.wav,"1,250"\n', "line 2: '1,250'"),
    ],
)
def test_a_table_that_could_be_misread_is_refused_with_the_cause(tmp_path, table, message):
    with pytest.raises(CorpusError, match=message):
        read_corpus(make(tmp_path, {"t.csv": table}) / "t.csv")


def test_kaldi_segments_are_read_with_paths_from_the_recipe(tmp_path, demo_clips, capsys):
    files = {
        "audio/a b.opus": (demo_clips / "enroll/john/1.opus").read_bytes(),
        "data/train/wav.scp": "\ufeffr1\taudio/a b.opus\r\n\r\n",
        "data/train/segments": "u1 r1 0.5 2.0\nu2 r1 2.0 -1\nu3 r1 0 1\n",
        "data/train/utt2spk": "u1 bob\nu2 al\nu4 al\n",
    }
    al, bob = read_corpus(make(tmp_path, files) / "data/train")
    assert (al.speaker, al.key, al.start_s, al.end_s) == ("al", "u2", 2.0, None)
    assert bob.read().seconds == 1.5
    messages = capsys.readouterr().err
    assert "u4 is not in segments" in messages
    assert "u3 has no speaker" in messages


def test_kaldi_segments_may_name_a_channel(tmp_path):
    files = {"wav.scp": "r call.wav\n", "utt2spk": "u1 al\nu2 bob\nu3 cy\n"}
    make(tmp_path, files | {"segments": "u1 r 0 1 0\nu2 r 0 1 1\nu3 r 0 1 B\n"})
    soundfile.write(tmp_path / "call.wav", np.full((16000, 2), [0.25, 0.5]), 16000)
    assert [recording.read().samples.mean() for recording in read_corpus(tmp_path)] == [0.25, 0.5, 0.5]
    with pytest.raises(CorpusError, match="line 1: 'left' is no channel"):
        read_corpus(make(tmp_path, {"segments": "u1 r 0 1 left\n"}))


@pytest.mark.parametrize("failed", ["#DIV/0!", "#N/A", "#NAME?", "#WERT!", "#¡VALOR!"])
def test_a_spreadsheets_error_is_no_speaker(tmp_path, failed):
    make(tmp_path, {"t.csv": f"speaker,path\n#1,1.wav\n{failed},2.wav\n"})
    with pytest.raises(CorpusError, match=r"line 3: .* is a spreadsheet's error"):
        read_corpus(tmp_path / "t.csv")


def test_a_command_in_wav_scp_is_refused_by_name_and_never_run(tmp_path):
    make(tmp_path, {"wav.scp": f"u1 1.wav\nu2 touch {tmp_path}/ran |\n", "utt2spk": "u1 a\nu2 a\n"})
    with pytest.raises(CorpusError, match="line 2: u2 is a command"):
        read_corpus(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"utt2spk": "u1 a\nu1 b\n"}, "u1 stands twice"),
        ({"utt2spk": "u1\n"}, "line 1: expected"),
        ({"segments": "u1 other 0 1\n"}, "other is not in wav.scp"),
        ({"segments": "u1 u1 0 nan\n"}, "no segment"),
    ],
)
def test_a_kaldi_folder_that_contradicts_itself_is_refused(tmp_path, files, message):
    with pytest.raises(CorpusError, match=message):
        read_corpus(make(tmp_path, {"wav.scp": "u1 1.wav\n", "utt2spk": "u1 a\n"} | files))


@given(st.sampled_from(["t.csv", "utt2spk", "wav.scp"]), st.text(',;\t\r\n\0"|~\\ au1.', max_size=40))
def test_any_list_gives_recordings_or_an_error_of_ours(tmp_path_factory, name, text):
    files = {"t.csv": "speaker,path,start\n", "utt2spk": "u a\n", "wav.scp": "u 1.wav\n"}
    root = make(tmp_path_factory.mktemp("list"), files | {name: files[name] + text})
    try:
        found = read_corpus(root / name)
    except CorpusError as error:
        assert str(root) in str(error)
    else:
        assert all(r.speaker and isinstance(r.path, Path) for r in found)
