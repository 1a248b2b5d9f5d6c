"""Verification trial lists, in VoxCeleb's form (`1 A B`) or Kaldi's (`A B target`), or without labels."""

import csv
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path

from voxsieve.commands.console import note
from voxsieve_train.corpora import text
from voxsieve_train.corpora.recording import spelled
from voxsieve_train.corpus import CorpusError, Recording

_LABELS = {
    **dict.fromkeys(("1", "target", "tgt", "true"), True),
    **dict.fromkeys(("0", "nontarget", "non-target", "imp", "false"), False),
}


@dataclass(frozen=True)
class Trial:
    claimed: str
    probe: Recording
    same: bool | None  # None in a list without labels.
    written: str  # The probe, as the list names it.


@dataclass(frozen=True)
class TrialList:
    trials: list[Trial]
    enrolments: dict[str, list[Recording]]  # What each claim's template is made of.

    @property
    def labelled(self) -> bool:
        return self.trials[0].same is not None


def read(path: Path, enroll: Sequence[Recording], probes: Sequence[Recording]) -> TrialList:
    """A is a speaker or one recording of `enroll`, and B is a recording of `probes`."""
    speakers: dict[str, list[Recording]] = defaultdict(list)
    for recording in enroll:
        speakers[recording.speaker].append(recording)
    enrollable, probeable = _by_key(enroll), _by_key(probes)

    def is_heading(entry: tuple[str, list[str]]) -> bool:
        return not any(cell.lower() in _LABELS or _key(cell) in probeable for cell in entry[1])

    rows = _rows(path)
    headings = list(takewhile(is_heading, rows))
    for where, row in headings:  # A garbled trial looks the same.
        note(f"skipped: {where} is taken for a heading: {' '.join(row)}")
    del rows[: len(headings)]
    # A name may be 0 or 1 too, so the label's place is settled by the list as a whole.
    at_start, at_end = (sum(row[end].lower() in _LABELS for _, row in rows) for end in (0, -1))

    labelled = 2 * sum(len(row) == 2 for _, row in rows) <= len(rows)

    found = TrialList([], {})
    for where, row in rows:
        if len(row) != (3 if labelled else 2):
            form = (
                "three fields, as in '1 A B' or 'A B target'" if labelled else "two fields, as on most lines"
            )
            raise CorpusError(f"{where}: expected {form}")
        claimed, probe, *label = row if at_end >= at_start or not labelled else (*row[1:], row[0])
        if label and label[0].lower() not in _LABELS:
            raise CorpusError(f"{where}: {label[0]!r} is no label; use 1 and 0, or target and nontarget")
        if claimed not in found.enrolments:
            found.enrolments[claimed] = speakers.get(claimed) or [
                _one(enrollable, claimed, where, "--enroll")
            ]
        same = _LABELS[label[0].lower()] if label else None
        found.trials.append(Trial(claimed, _one(probeable, probe, where, "--probe"), same, probe))
    if not found.trials:
        raise CorpusError(f"{path} holds no trials")
    _keep_probes_out(found)
    return found


def _keep_probes_out(listed: TrialList) -> None:
    """One corpus may serve both sides, but a probe always passes against a template that was made of it."""
    tried = defaultdict(set)
    for trial in listed.trials:
        tried[trial.claimed].add(trial.probe)
    place = cache(lambda one: (one.path.resolve(), one.start_s, one.end_s, one.channel))
    left_out = kept = 0
    for claimed, recordings in listed.enrolments.items():
        probes = set(map(place, tried[claimed]))
        if others := [recording for recording in recordings if place(recording) not in probes]:
            left_out += len(recordings) - len(others)
            listed.enrolments[claimed] = others
        else:
            kept += len(recordings)
    if left_out:
        note(
            f"warning: {left_out} probes are also in --enroll, and are left out of their speakers' templates"
        )
    if kept:
        note(f"warning: {kept} probes are tried against themselves, which flatters every figure")


def _rows(path: Path) -> list[tuple[str, list[str]]]:
    rows = []
    for where, line in text.entries(path):
        row = line.split()
        tabbed = line.count("\t") == 1 and row[0].lower() not in _LABELS and row[-1].lower() not in _LABELS
        if len(row) != 3 or tabbed or '"' in line or row[0][-1] in ",;":
            delimiter = next((mark for mark in "\t;," if mark in line), " ")
            try:
                row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            except csv.Error as error:
                raise CorpusError(f"{where}: {error}") from error
        if row := [cell for cell in map(spelled, row) if cell]:
            rows.append((where, row))
    return rows


def _key(written: str) -> str:
    return spelled(written).replace("\\", "/").removeprefix("./")


def _by_key(recordings: Sequence[Recording]) -> dict[str, list[Recording]]:
    """Recordings by their corpus's name for them; failing that by their path, file name or stem."""
    exact, loose = defaultdict(list), defaultdict(list)
    for recording in recordings:
        key = _key(recording.key)
        exact[key].append(recording)
        stem = posixpath.splitext(key)[0]
        for other in {stem, posixpath.basename(key), posixpath.basename(stem), _key(str(recording.path))}:
            loose[other].append(recording)
    return {**loose, **exact}


def _one(known: dict[str, list[Recording]], written: str, where: str, corpus: str) -> Recording:
    matches = known.get(written) or known.get(_key(written), [])
    if not matches:
        raise CorpusError(f"{where}: {written} is not in the {corpus} corpus")
    if len(matches) > 1:
        raise CorpusError(f"{where}: {written} could be {matches[0].label} or {matches[1].label}")
    return matches[0]
