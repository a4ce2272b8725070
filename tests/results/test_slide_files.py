import base64
import io
import re
from dataclasses import replace
from html.parser import HTMLParser

import cv2
import numpy as np
import openslide
import pytest
import shapely
import tifffile
from PIL import Image

import napari_mvh
from napari_mvh.errors import StorageError
from napari_mvh.progress import finish
from napari_mvh.regions.roi import Roi
from napari_mvh.results.reports.pictures import write_crops
from napari_mvh.results.reports.slide_report import write_slide_report
from napari_mvh.results.review import Review
from napari_mvh.results.store.heatmap_file import write_heatmap
from napari_mvh.results.store.review_file import SlideGeometry
from napari_mvh.results.store.review_store import ReviewStore
from napari_mvh.results.store.snapshot import load_snapshot
from napari_mvh.results.store.window_store import WindowStore
from napari_mvh.slides.files.keys import slide_key_of
from napari_mvh.slides.phantom import draw_phantom
from napari_mvh.workflows.worklist.entry import read_entry
from napari_mvh.workflows.worklist.listing import list_folder
from tests.helpers import read_json, read_review, read_rows, write_review, write_tiff

NASTY = '<script>alert("é")</script> &'
MINE = Roi(shapely.box(0, 0, 90, 90), "mine", state="accepted")


def test_an_analysis_comes_back_whole(corner_slide, tmp_path):
    for options in ({"budget": 0.3}, {"grad_cam": True}):
        made = napari_mvh.analyse(corner_slide[0], "phantom", out=tmp_path, **options)
        back = load_snapshot(tmp_path / "analysis.npz")
        assert (back.card, back.settings, back.rois(), back.warnings) == (
            made.card,
            made.settings,
            made.rois(),
            made.warnings,
        )
        for part in ("output", "layout", "tissue"):
            np.testing.assert_equal(vars(getattr(back, part)), vars(getattr(made, part)))
        np.testing.assert_equal(
            [back.pending, back.grad_cam, back.blurred], [made.pending, made.grad_cam, made.blurred]
        )
    (tmp_path / "analysis.npz").write_bytes((tmp_path / "analysis.npz").read_bytes()[:900])
    with pytest.raises(StorageError, match="damaged"):
        load_snapshot(tmp_path / "analysis.npz")


def test_a_review_stays_finished_until_another_analysis_brings_unchecked_rois(corner_slide, tmp_path):
    seen = napari_mvh.analyse(corner_slide[0], "phantom", out=tmp_path)
    (tmp_path / "summary.csv").touch()
    write_review(tmp_path, Review(finished=True, finished_on=seen.key, slide_key=seen.slide_key))
    for options, state in (({}, "reviewed"), ({"min_tissue_share": 1}, "not reviewed")):
        assert napari_mvh.analyse(corner_slide[0], "phantom", out=tmp_path, **options).rois()
        assert f"This slide is {state}." in (tmp_path / "report.html").read_text(encoding="utf-8")
        assert [read_entry(entry).review_state for entry in finish(list_folder(tmp_path)).entries] == [state]


def test_blur_ink_and_their_areas_are_found(tmp_path):
    pixels = draw_phantom(4, 1536, 1024, 0, fill=True).pixels
    pixels[:, :512] = cv2.GaussianBlur(pixels, (0, 0), 5)[:, :512]
    pixels[256:512, 1024:1280] = (30, 140, 70)
    analysis = napari_mvh.analyse(write_tiff(tmp_path / "a.tif", pixels), "phantom", out=tmp_path, min_std=0)
    areas, left = read_json(tmp_path / "result.json")["areas_mm2"], analysis.layout.coords[:, 0] < 512
    assert analysis.blurred[left].mean() > 0.9 > 0.03 > analysis.blurred[~left].mean()
    assert areas["blurred"] == pytest.approx(0.256 * 0.512, rel=0.1)
    assert areas["ink"] == pytest.approx(0.128**2, rel=0.6)
    assert (analysis.uncertain, "out of focus" in str(analysis.warnings)) == (True, True)


def test_the_heatmap_lines_up_with_the_slide(corner_slide, tmp_path):
    analysis = napari_mvh.analyse(corner_slide[0], "phantom")
    analysis = replace(analysis, card=analysis.card.model_copy(update={"classes": ("normal", NASTY)}))
    write_heatmap(tmp_path / "a.ome.tif", analysis)
    with tifffile.TiffFile(tmp_path / "a.ome.tif") as tiff:
        scores, described = tiff.asarray()[1], tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
    centre_um = np.array(corner_slide[1].centroid.coords[0]) * 0.5
    hot_um = (np.argwhere(scores > 0.5).mean(0)[::-1] + 0.5) * (described["PhysicalSizeX"], described["PhysicalSizeY"])
    assert np.abs(hot_um - centre_um).max() < 16  # half a tile
    assert described["Channel"][1]["Name"] == NASTY


def test_crops_hold_the_slides_pixels_and_no_export_holds_the_scanners_data(data, tmp_path):
    path = data / "slides/cmu-1-small-region.svs"
    analysis = napari_mvh.analyse(path, out=tmp_path)
    write_heatmap(tmp_path / "h.ome.tif", analysis)
    with napari_mvh.open_slide(path) as slide:
        finish(write_crops(tmp_path, slide, [Roi(shapely.box(900, 1000, 1200, 1100), "../x")]))
    (crop,) = read_rows(tmp_path / "crops.csv")
    with openslide.OpenSlide(path) as slide:
        true = slide.read_region((int(crop["x"]), int(crop["y"])), 0, (int(crop["width"]), int(crop["height"])))
        secrets = [slide.properties[f"aperio.{key}"].encode() for key in ("ScanScope ID", "User", "Date")]
        shapes = {
            round(image.width / image.height, 2) for image in map(slide.associated_images.get, ("label", "macro"))
        }
    assert np.array_equal(np.asarray(Image.open(tmp_path / crop["file"])), np.asarray(true)[..., :3])
    assert not any(secret in file.read_bytes() for file in tmp_path.iterdir() for secret in secrets)
    pictures = re.findall(r"jpeg;base64,([^\"]+)", (tmp_path / "report.html").read_text(encoding="utf-8"))
    sizes = [Image.open(io.BytesIO(base64.b64decode(picture))).size for picture in pictures]
    assert sizes
    assert not shapes & {round(width / height, 2) for width, height in sizes}


def test_the_report_is_self_contained_and_names_stay_text(corner_slide, tmp_path):
    analysis = replace(napari_mvh.analyse(corner_slide[0], "phantom"), notes=(NASTY,))
    review = Review((replace(MINE, class_name=NASTY, name=NASTY), Roi(shapely.Point(5, 5), state="accepted")))
    with napari_mvh.open_slide(corner_slide[0]) as slide:
        write_slide_report(tmp_path / "a.html", analysis, review, slide)
    tags, links, text = set(), [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, pairs: (
        tags.add(tag),
        links.extend(v for k, v in pairs if k in ("href", "src")),
    )
    parser.handle_data = text.append
    parser.feed((tmp_path / "a.html").read_text(encoding="utf-8"))
    assert "script" not in tags
    assert [link[:11] for link in links] == ["data:image/"] * 5  # overview, heatmap and three findings
    for expected in (NASTY, "Prediction: tumour", "Research use only", analysis.card.validation, "min_tissue_share"):
        assert expected in "".join(text)


def test_two_windows_on_one_slide_lose_neither_review():
    first, second = ReviewStore("key"), ReviewStore("key")
    first.read(), second.read()
    first.save(Review((MINE,)), SlideGeometry())
    second.save(Review(mpp=0.3), SlideGeometry())
    assert (first.has_news, second.has_news) == (False, True)
    assert ReviewStore("key").read() == Review((MINE,), mpp=0.3, slide_key="key")


def test_a_review_is_not_applied_to_another_slide_of_the_same_name(corner_slide, clear_slide, tmp_path):
    file = write_review(tmp_path, Review((MINE,)), key := slide_key_of(corner_slide[0]))
    for slide, accepted in ((corner_slide[0], 1), (clear_slide, 0)):
        napari_mvh.analyse(slide, "phantom", out=tmp_path)
        assert f"Accepted findings ({accepted})" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert read_review(file, key).kept == (MINE,)
    assert "of another slide" in ReviewStore("other", tmp_path).save(Review(mpp=0.3), SlideGeometry())
    assert [read_review(copy, key).kept for copy in tmp_path.glob("review-*")] == [(MINE,)]


def test_a_results_folder_that_comes_back_does_not_hide_a_newer_review(tmp_path):
    WindowStore("key").open_results(tmp_path / "unplugged")
    reviews = ReviewStore("key")
    assert reviews.missing_folder == tmp_path / "unplugged"
    reviews.save(Review((MINE,)), SlideGeometry())
    (tmp_path / "unplugged").mkdir()
    assert ReviewStore("key").read().kept == read_review(tmp_path / "unplugged/review.geojson", "key").kept == (MINE,)
