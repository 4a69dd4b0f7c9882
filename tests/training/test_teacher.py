import pytest
import timm
import torch

import keelsight
from keelsight.nets.keel import Keel
from keelsight.training import teacher
from keelsight.training.batches import Batches
from keelsight.training.learner import Learner
from keelsight.training.plan import make_plan
from keelsight.training.recipe import Augmentation, make_recipe
from keelsight.training.team import Team


def prepare(blobs, **settings):
    dataset = keelsight.open_dataset(blobs)
    plan = make_plan(make_recipe(None, **settings), dataset)
    return plan, dataset.splits["train"], Batches(dataset.splits["train"], plan).make(0)


@pytest.mark.parametrize("turn", [0, 1])
def test_features_follow_their_picture_into_the_window(blobs, turn):
    augmentation = Augmentation(light=0, colour=0, turn=turn)
    _, samples, batch = prepare(blobs, size=256, augmentation=augmentation)
    # With the pictures themselves as features, each cell must get the colour at its centre.
    colours = torch.zeros_like(batch.pixels[:, 8::16, 8::16], dtype=torch.float32)
    for window, origins in zip(colours, batch.origins, strict=True):
        for index, placement in origins:
            teacher._paste(torch.tensor(samples[index].frame().image), placement, window)
    lit, should_be = colours > 160, batch.pixels[:, 8::16, 8::16] > 160
    assert (lit & should_be).sum() / (lit | should_be).sum() > 0.85


@pytest.mark.parametrize("levels", [2, 3])
def test_the_network_comes_nearer_to_its_teacher(blobs, monkeypatch, levels):
    create = timm.create_model
    network = Keel(2, pretrained=False, levels=levels)
    monkeypatch.setattr(teacher, "PATCHES", 6)
    monkeypatch.setattr(timm, "create_model", lambda name, **_: create(name, **SMALL_TEACHER))
    plan, samples, batch = prepare(blobs, size=64, teacher=8, start="nothing")
    learner = Learner(network, plan.recipe, samples, Team(torch.device("cpu"), torch.float32))
    losses = [learner.learn(batch, step, 0.2)["teacher"] for step in range(8)]
    assert losses[-1] < 0.9 * losses[0]


SMALL_TEACHER = {"depth": 1, "dynamic_img_size": True}
