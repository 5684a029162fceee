import csv
import io
import json

import numpy as np
import pytest
import torch
from PIL import Image

from hyperderm import load
from hyperderm.errors import InputError
from hyperderm.prediction import Predictor
from hyperderm.settings import Machine
from hyperderm.storage.model_file import write_model
from hyperderm_cli.commands.predict import Format, predict
from prediction.models import random_pictures, untrained


@pytest.mark.parametrize("method", ["hyperbolic_lcd", "euclidean"])
def test_the_label_is_the_class_whose_prototype_is_nearest_to_the_embedding(method):
    model = untrained(method=method, dimension=6, curvature=2)
    predictor = Predictor(model, Machine(device="cpu"))
    answers = predictor.predict(random_pictures(16), embeddings=True)
    points = torch.tensor(np.stack([each.embedding for each in answers]))
    nearest = model.network.head.class_prototypes().distances_from(points).argmin(1)
    assert points.shape == (16, 6) and len(nearest.unique()) > 1
    assert [predictor.classes[number] for number in nearest] == [each.label for each in answers]
    # The model was standardized on these very pictures.
    features = np.stack([each.features for each in answers])
    assert abs(features.mean(0)).max() < 1e-2 < features.std(0).max()
    assert predictor.predict(random_pictures(1))[0].embedding is None


def test_the_command_writes_the_same_numbers(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("hyperderm.system.compute.dedicate_process", lambda threads: None)
    write_model(model := tmp_path / "model", untrained(dimension=3))
    files = [tmp_path / "missing.png", tmp_path / "lesion.png"]
    Image.fromarray(random_pictures(1)[0]).save(files[1])
    (answer,) = load(model).predict(files[1], embeddings=True)

    predict(model, files, embeddings=True)
    missing, row = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert list(row)[-3:] == ["embedding_1", "embedding_2", "embedding_3"]
    assert np.array_equal(np.float32(list(row.values())[-3:]), answer.embedding)
    assert missing["embedding_1"] == ""

    predict(model, files[1:], features=True, form=Format.jsonl)
    row = json.loads(capsys.readouterr().out)
    features = [value for key, value in row.items() if key.startswith("features_")]
    assert np.array_equal(np.float32(features), answer.features) and "embedding_1" not in row

    with pytest.raises(InputError, match="--format csv"):
        predict(model, files, embeddings=True, form=Format.table)
