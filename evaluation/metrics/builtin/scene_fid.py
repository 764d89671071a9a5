"""Sylvain et al., 2021."""

from pathlib import Path

import numpy as np

from ....schemas.errors import InputError
from ..families.frechet import INCEPTION, frechet, frechet_of
from ..inputs.arrays import as_path
from ..inputs.crops import Manifest, cropped, read_manifest
from ..inputs.items import read_items
from ..job import SIDES, Job, Positive
from ..registry import Metric


def compute(
    job: Job,
    *,
    reference_bboxes_json: object = None,
    generated_bboxes_json: object = None,
    min_crop_size: Positive = 32,
) -> float:
    if reference_bboxes_json is None:
        if all(job.precomputed(side) is not None for side in SIDES):
            return frechet(job, None)
        raise InputError("scene_fid needs boxes", hint="add `--set reference_bboxes_json=FILE`")
    roots = [_root(job, side) for side in SIDES]
    manifests = [read_manifest(reference_bboxes_json, roots[0])] * 2
    if generated_bboxes_json is not None:
        manifests[1] = read_manifest(generated_bboxes_json, roots[1])
    else:
        _check_reusable(manifests[0], roots[0])
    features = []
    for side, root, manifest in zip(SIDES, roots, manifests, strict=True):
        job.note_value(f"{side}_boxes", manifest, sum(map(len, manifest.values())))
        paths = [root / key for key in manifest]
        if missing := [path for path in paths if not path.is_file()]:
            raise InputError(
                f"the boxes name {missing[0]}, which is not a file",
                hint=f"write each key as a path that starts at {root}",
            )
        images = read_items(paths, side, False, job.options.cache, job.warnings)
        job.uses("PIL")
        model = job.backbone(INCEPTION, "images")
        if not (rows := job.embed(side, cropped(images, manifest, min_crop_size), model)):
            raise InputError(
                f"no {side} box is {min_crop_size} pixels a side", hint="lower `min_crop_size`"
            )
        features.append(model.select(np.concatenate(rows), False))
    return frechet_of(job, *features)


def _root(job: Job, side: str) -> Path:
    if not (root := as_path(job.source(side))) or not root.is_dir():
        raise InputError(f"the {side} input is not a folder", hint="give the images' folder")
    return root


def _check_reusable(manifest: Manifest, root: Path) -> None:
    """Such a key would name the reference's own file on both sides."""
    if outside := [key for key in manifest if key.startswith(("/", "../"))]:
        raise InputError(
            f"the boxes name {outside[0]}, which is not under {root}",
            hint="give `generated_bboxes_json` too",
        )


METRIC = Metric(
    id="scene_fid",
    family="distribution",
    description="FID of the objects that boxes cut out.",
    higher_is_better=False,
    aliases=("object-crop-fid",),
    tags=("image", "layout"),
    compute=compute,
    parameter="BACKBONE",
    optional=True,
)
