import pytest
import torch
from torch import nn

from toolchain.errors import InputError
from toolchain.factories import load_module


@pytest.fixture
def spec(tmp_path):
    folder = tmp_path / "mes modèles"
    folder.mkdir()
    (folder / "sibling_sizes.py").write_text("WIDTH = 3\n")
    (folder / "models.py").write_text(
        "from torch import nn\nfrom sibling_sizes import WIDTH\n"
        "def make(): return nn.Linear(WIDTH, 2)\ndef number(): return 1\ndef needy(size): pass\n"
    )
    return f"{folder / 'models.py'}:make"


@pytest.mark.parametrize(
    "wrap",
    [
        dict,
        lambda weights: {"epoch": 3, "model_state_dict": weights},
        lambda weights: {f"module.{key}": values.half() for key, values in weights.items()},
    ],
)
def test_weights_load_as_people_save_them(spec, wrap, tmp_path):
    weights = {"weight": torch.arange(6.0).reshape(2, 3), "bias": torch.ones(2)}
    torch.save(wrap(weights), tmp_path / "w.pt")
    torch.testing.assert_close(dict(load_module(spec, tmp_path / "w.pt").state_dict()), weights)


def test_no_pickle_is_run(spec, tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"weight": Marker()}, tmp_path / "w.pt")
    with pytest.raises(InputError, match="state_dict"):
        load_module(spec, tmp_path / "w.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (nn.Linear(3, 2), "Pickled models"),
        (torch.ones(3), "no state dict"),
        (nn.Linear(4, 2).state_dict(), "size mismatch for weight"),
        ({"weight": torch.ones(2, 3)}, "Missing key.*bias"),
        ({"weight": torch.ones(2, 3), "bias": torch.tensor([0, torch.nan])}, "bias holds NaN"),
    ],
)
def test_unfit_weights_are_refused(spec, saved, message, tmp_path):
    torch.save(saved, tmp_path / "w.pt")
    with pytest.raises(InputError, match=message):
        load_module(spec, tmp_path / "w.pt")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("", "FILE.py:FACTORY"),
        ("absent", "no function or class"),
        ("number", "returns a int"),
        ("needy", "size"),
    ],
)
def test_an_unfit_factory_is_refused(spec, name, message):
    with pytest.raises(InputError, match=message):
        load_module(spec.replace(":make", f":{name}"))
