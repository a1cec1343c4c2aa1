import numpy as np
import pytest

import toolchain
from toolchain.data.eeg.recordings import Recording, folds
from toolchain.studies import run_study, seizure
from toolchain.support.errors import InputError


def test_folds_test_each_record_once_and_share_none_between_parts():
    recordings = [Recording(f"r{n}", 1, 1, 9, None, [(0, 9)] * (n % 5 == 0)) for n in range(50)]
    tested = []
    for parts in folds(recordings, 5):
        assert sorted(one.record for part in parts for one in part) == sorted(
            one.record for one in recordings
        )
        assert [(len(part), sum(bool(one.seizures) for one in part)) for part in parts] == [
            (35, 7),
            (5, 1),
            (10, 2),
        ]
        tested += [one.record for one in parts[2]]
    assert len(set(tested)) == 50


def test_the_study_finds_a_plain_rhythm(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    random, rhythm = np.random.default_rng(0), 400 * np.sin(np.arange(1400) / 9)
    for index in range(20):
        for kind, signal in ("Z", 0 * rhythm), ("S", rhythm):
            np.savetxt(tmp_path / f"{kind}{index:03}.TXT", signal + random.normal(0, 40, 1400), "%d")
    monkeypatch.setattr(seizure, "FOLDS", 2)
    monkeypatch.setattr(seizure, "METHODS", (("signed", 4), ("signed", 32), ("paper", 50), ("paper", 200)))
    study = run_study("seizure", data=tmp_path)
    classes, scores, energy = (table.rows for table in study.tables)
    assert [(row["windows"], row["CNN"], row["signed, T = 32"]) for row in classes] == [(60, 0, 0)] * 2
    assert (scores[2]["T"], scores[2]["sensitivity %"], scores[2]["false alarms per hour"]) == (32, 100, 0)
    assert energy[1]["SNN MACs"] == pytest.approx(8 * energy[0]["SNN MACs"], rel=0.01)
    study.save(tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {*seizure.FILES, "study.json"}
    assert (tmp_path / "out" / "tradeoff.png").stat().st_size > 10_000


def test_the_study_needs_labelled_eeg(tmp_path):
    pytest.importorskip("torch")
    with pytest.raises(InputError, match="needs --data"):
        run_study("seizure")
    np.savetxt(tmp_path / "Z001.txt", np.zeros(700))
    with pytest.raises(InputError, match="with and without a seizure"):
        run_study("seizure", data=tmp_path)


def test_the_shipped_model_scores_what_its_card_says(public_data):
    run = toolchain.run("seizure", data=public_data / "chbmit_clips", split="test", lava_samples=0)
    assert run.result["metrics"] == pytest.approx(
        {"accuracy": 0.8, "sensitivity": 1, "specificity": 2 / 3, "false_alarms_per_hour": 120}
    )
