import re

import pytest
from PIL import Image

from prediction.models import random_pictures
from support import CHECKOUT

PAGE = (CHECKOUT / "docs" / "predict.md").read_text()
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("number", range(len(EXAMPLES)))
def test_an_example_runs(number, calibrated_run, exported, tmp_path, monkeypatch, capsys):
    for folder in ("runs", "photos"):
        (tmp_path / folder).mkdir()
    (tmp_path / "runs" / "ham").symlink_to(calibrated_run.path)
    (tmp_path / "model.onnx").symlink_to(exported)
    Image.fromarray(random_pictures(1, side=80)[0]).save(tmp_path / "photos" / "lesion.jpg")
    monkeypatch.chdir(tmp_path)
    exec(EXAMPLES[number], {})
    assert capsys.readouterr().out
