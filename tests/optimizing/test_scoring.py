"""The loss and its uncertainty, and which samples the search may see."""

import numpy as np
import pytest
from jobs import small_data, small_network
from sklearn.metrics import accuracy_score, r2_score, recall_score

from toolchain import InputError
from toolchain.data import Samples, open_data
from toolchain.optimizing.goal import Goal
from toolchain.optimizing.parts import parts_of, thinned

RNG = np.random.default_rng(0)
UNIT = np.ones(1)


def labelled(labels, groups=None):
    return Samples([""] * len(labels), (1,), None, labels=labels, groups=groups)


def test_the_loss_is_that_of_the_score_which_falls_most():
    labels, (before, after) = RNG.integers(0, 2, 200), RNG.normal(size=(2, 200, 2))
    before[range(200), labels] += 2
    answers = before.argmax(1), after.argmax(1)
    loss = Goal(True, False, UNIT).loss(before, after, labelled(labels))
    assert loss.points == pytest.approx(
        100 * np.subtract(*(accuracy_score(labels, each) for each in answers))
    )
    assert loss.score == pytest.approx(100 * accuracy_score(labels, answers[1]))
    recalls = np.subtract(*(recall_score(labels, each, average=None) for each in answers))
    assert Goal(True, True, UNIT).loss(before, after, labelled(labels)).points == pytest.approx(
        100 * max(recalls)
    )
    targets = before + RNG.normal(size=(200, 2)) / 5
    fits = np.subtract(*(r2_score(targets, each, multioutput="raw_values") for each in (before, after)))
    assert Goal(False, False, UNIT).loss(before, after, labelled(targets)).points == pytest.approx(
        100 * max(fits)
    )


def test_without_labels_the_loss_is_the_share_of_answers_that_change():
    before = RNG.normal(size=(50, 3))
    after = np.vstack([-before[:5], before[5:]])
    assert Goal(True, False, UNIT).loss(
        before, after, Samples([""] * 50, (1,), None)
    ).points == pytest.approx(10)


def test_the_standard_error_is_the_spread_of_repeated_tests_even_in_sequences():
    def loss(seed):
        rng, groups = np.random.default_rng(seed), np.arange(400) // 10
        after = np.where((rng.random(40) < 0.3)[groups, None], [0, 1], [1, 0])
        return Goal(True, False, UNIT).loss(np.tile([1, 0], (400, 1)), after, labelled(0 * groups, groups))

    points, errors, _ = np.transpose([loss(seed) for seed in range(200)])
    assert errors.mean() == pytest.approx(points.std(), rel=0.15)


@pytest.mark.parametrize("has_labels", [True, False])
def test_the_best_of_many_equal_networks_is_flattered_less_by_a_soft_loss(has_labels):
    def trial(rng):
        """Thirty networks whose true loss is the same, on the same 250 samples."""
        labels = rng.integers(0, 4, 250)
        original = rng.normal(size=(250, 4)) + 3.5 * np.eye(4)[labels]
        samples = labelled(labels) if has_labels else Samples([""] * 250, (1,), None)
        networks = original + rng.normal(size=(30, 250, 4)) / 2
        return [[goal.loss(original, each, samples, softly).points for each in networks] for softly in (0, 1)]

    goal = Goal(True, False, UNIT)
    counted, soft = np.moveaxis([trial(np.random.default_rng(seed)) for seed in range(8)], 1, 0)
    truth = counted.mean()
    assert soft.mean() == pytest.approx(truth, rel=0.3)
    assert truth - soft.min(axis=1).mean() < 0.7 * (truth - counted.min(axis=1).mean())


def parts(data, test_data=None, part=None):
    return parts_of(
        data, test_data, lambda source, split: open_data(source, small_network(), split=split), part, None
    )


def contents(samples):
    return {values.tobytes() for values in samples.read(np.arange(len(samples)))}


def test_the_parts_share_no_sample_and_the_test_part_is_that_of_a_run():
    data = small_data(200)
    found = parts(data)
    assert sum(map(len, found)) == len(set.union(*map(contents, found))) == 200
    assert contents(found.test) == contents(open_data(data, small_network(), split="test"))
    assert len(found.validation) > 40
    for part in found:
        rows = [
            np.flatnonzero((data[0] == values).all(axis=(1, 2, 3)))[0] for values in part.read(np.arange(9))
        ]
        np.testing.assert_array_equal(part.labels[:9], data[1][rows])


def test_a_test_sample_that_is_also_in_the_data_is_not_searched_on():
    values, labels = small_data(200)
    found = parts((values, labels), (values[150:], labels[150:]))
    assert (len(found.training) + len(found.validation), len(found.test)) == (150, 50)
    assert not contents(found.test) & (contents(found.training) | contents(found.validation))
    with pytest.raises(InputError, match="not test samples, and has 0"):
        parts((values, labels), (values.copy(), labels))


def test_data_in_parts_keeps_its_test_part_out_even_beside_other_test_data():
    (values, labels), other = small_data(200), small_data(30, seed=1)
    data = {"x_train": values[:150], "y_train": labels[:150], "x_test": values[150:], "y_test": labels[150:]}
    for test_data, tested in (None, 50), (other, 30):
        found = parts(data, test_data)
        assert (len(found.training) + len(found.validation), len(found.test)) == (150, tested)


def test_parts_that_the_data_lacks_come_out_of_training():
    values, labels = small_data(200)
    without_test = {
        "x_train": values[:150],
        "y_train": labels[:150],
        "x_val": values[150:],
        "y_val": labels[150:],
    }
    in_few_groups = {"data": values, "labels": labels, "groups": np.arange(200) // 40}
    only_training = open_data((values, labels), split="train")
    for data, part in (
        (without_test, None),
        (in_few_groups, None),
        ((values, labels), "train"),
        (only_training, None),
    ):
        found = parts(data, part=part)
        assert min(map(len, found)) > 10 and sum(map(len, found)) == len(set.union(*map(contents, found)))


def test_a_test_recording_is_known_whatever_the_length_of_its_neighbours():
    def recording(seed, last_us):
        rng, events = np.random.default_rng(seed), np.zeros(30, [(name, int) for name in "xytp"])
        events["x"], events["y"], events["t"] = (
            rng.integers(0, 6, 30),
            rng.integers(0, 6, 30),
            np.linspace(0, last_us, 30),
        )
        return events, seed % 3

    short = [recording(seed, 5000) for seed in range(60)]
    opened = lambda source, split: open_data(source, shape=(2, 6, 6), split=split)  # noqa: E731
    found = parts_of([*short, recording(60, 9000)], short[:10], opened, None, None)
    assert len(found.training) + len(found.validation) == 51


def test_a_detector_keeps_its_rare_events_and_their_uncertainty():
    labels = np.zeros(5000, int)
    labels[1:2000:100] = 1
    assert thinned(labelled(labels), 400, keeps_events=True).labels.sum() == 20
    before, after = np.eye(2)[labels], np.eye(2)[labels]
    before[1], after[101], after[2:20] = (1, 0), (1, 0), (0, 1)  # as many events, but more false alarms
    assert Goal(True, True, UNIT).loss(before, after, labelled(labels)).at_most > 5


def test_labels_settle_the_task_of_a_model_that_records_none():
    network, outputs = small_network(task=None, output_names=()), RNG.normal(size=(20, 3))
    assert not Goal.of(network, outputs, outputs).has_classes
    assert Goal.of(network, outputs, outputs.argmax(1)).has_classes
