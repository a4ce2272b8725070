import numpy as np
import pytest
import shapely
from skimage import measure, morphology

from napari_mvh.features.bag import Layout
from napari_mvh.metrics.localisation import froc
from napari_mvh.metrics.peaks import local_peaks
from napari_mvh.results.evaluation.held_out import locate


@pytest.mark.parametrize("levels", [3, 10, 10**6])
@pytest.mark.parametrize("jitter", [0, 0.02])
def test_each_of_scikit_images_maxima_gives_one_peak(levels, jitter):
    rng = np.random.default_rng(levels)
    picture = np.where(rng.random((40, 50)) < 0.8, rng.integers(0, levels, (40, 50)), -1)
    maxima, count = measure.label(morphology.local_maxima(picture, connectivity=2), connectivity=2, return_num=True)
    rows, columns = rng.permutation(np.argwhere(picture >= 0)).T
    positions = np.c_[columns, rows] + rng.uniform(-jitter, jitter, (len(rows), 2))
    peaks = local_peaks(positions, scores := picture[rows, columns] / levels)
    assert sorted(maxima[rows[peaks], columns[peaks]]) == list(range(1, count + 1))
    assert (np.diff(scores[peaks]) <= 0).all()


def test_a_plateau_counts_once_at_its_middle_and_a_shoulder_not_at_all():
    scores = np.array([1.0, 1, 1, 1, 1, 0, 0.5, 0.5, 0.5, 0.6, 0])
    assert local_peaks(np.c_[np.arange(11.0), np.zeros(11)], scores).tolist() == [2, 9]


def test_overlapping_tiles_on_two_grids_peak_at_the_tops_of_two_hills():
    grid = np.mgrid[:6:0.5, :6:0.5].reshape(2, -1).T
    positions, tops = np.r_[grid, grid + np.array([6.3, 0.2])], np.array([[2, 3], [9.3, 1.7]])
    scores = (np.exp(-np.linalg.norm(positions[:, None] - tops, axis=2)) * [1, 0.01]).max(1)
    assert positions[local_peaks(positions, scores)] == pytest.approx(tops)


def test_no_tiles_and_one_tile():
    assert local_peaks(np.zeros((0, 2)), np.zeros(0)).tolist() == []
    assert local_peaks(np.zeros((1, 2)), np.zeros(1)).tolist() == [0]


def test_faint_lesions_count_and_so_does_every_false_peak():
    scores = np.zeros(400)
    scores[[1, 7]], scores[12::2] = [0.03, 0.01], [0.02] + [0.001] * 193
    layout = Layout(np.c_[np.arange(400) * 100, np.zeros(400, int)], (100, 100), (1.0, 1.0))
    hits = locate(shapely.box(0, 0, 300, 100) | shapely.box(600, 0, 900, 100), layout, scores[:, None]).hits
    assert (sorted(hits.lesion_scores), len(hits.false_scores)) == ([0.01, 0.03], 194)
    assert froc([hits]) == pytest.approx((0.5 + 0.5 + 1 + 1 + 1 + 1) / 6)
