import subprocess
import sys

import pytest

from napari_mvh.encoders.weights.obtaining import obtain
from napari_mvh.errors import EncoderError
from napari_mvh.gui.train.train_panel import TrainPanel
from napari_mvh.gui.widgets.download_prompt import DownloadPrompt
from napari_mvh.progress import finish
from tests.gui.clicks import click


@pytest.fixture
def prompt(qtbot):
    made = DownloadPrompt()
    qtbot.addWidget(made)
    return made


def test_the_train_panel_describes_the_encoder_and_takes_its_tile(qtbot, hub, tmp_path):
    qtbot.addWidget(panel := TrainPanel())
    assert panel.encoder.tiling.values() == {"tile_px": 224, "tile_mpp": 0.5}
    panel.encoder.choice.setCurrentText("MahmoodLab/CONCH")
    assert panel.encoder.choice.facts.text().endswith("about 800 MB · CC BY-NC-ND 4.0 · gated · not downloaded")
    assert panel.encoder.tiling.values() == {"tile_px": 512, "tile_mpp": 0.5}
    panel.encoder.choice.setCurrentText(str(tmp_path))
    assert panel.encoder.choice.facts.text().endswith("on this computer")
    panel.encoder.choice.setCurrentText("")
    assert "Not a folder" in panel.encoder.choice.facts.text()
    assert hub.requested == []


def test_a_gated_download_says_how_to_get_access(prompt, hub):
    prompt.ensure("paige-ai/Virchow2", pytest.fail)
    for words in ("about 2.5 GB", "CC BY-NC-ND", "https://huggingface.co/paige-ai/Virchow2", "hf auth login"):
        assert words in prompt.question.text()
    assert not prompt.allow_button.isVisible()


def test_code_is_asked_about_as_soon_as_it_is_known_and_for_that_encoder_only(qtbot, prompt, hub, with_code, choose):
    hub.repositories["lab/own"], runs = with_code[0], []

    def proceed(folder):
        runs.append((folder, prompt.allows_remote_code))

    prompt.ensure("lab/own", proceed)
    click(qtbot, prompt.download_button)
    with pytest.raises(EncoderError, match="code of its own"):
        finish(obtain("lab/own"))
    prompt.after_failure()
    assert "trust its authors" in prompt.question.text()
    click(qtbot, prompt.allow_button)
    assert runs == [(None, False), (None, True)]

    prompt.ensure(r"D:\elsewhere\own", proceed)
    assert not prompt.download_button.isVisible()
    choose(with_code[0])
    click(qtbot, prompt.folder_button)
    assert (len(runs), prompt.allow_button.isVisible(), prompt.allows_remote_code) == (2, True, False)
    click(qtbot, prompt.allow_button)
    assert runs[2] == (with_code[0], True)


def test_looking_for_a_download_loads_nothing_slow():
    code = (
        "import sys; from napari_mvh.encoders.weights.obtaining import pending_download; "
        "pending_download('owkin/phikon'); "
        "print({'torch', 'huggingface_hub.file_download'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
