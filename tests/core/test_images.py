"""Images made from files."""

import pytest

from handoffgraph import Image, InvalidInputError


@pytest.mark.parametrize(("name", "media_type"), [("a.png", "png"), ("b.JPG", "jpeg")])
def test_an_image_from_a_file_has_its_bytes_and_the_type_of_its_name(tmp_path, name, media_type):
    (file := tmp_path / name).write_bytes(b"\x00\xff\xfe")
    url = f"data:image/{media_type};base64,AP/+"
    assert Image.from_file(file) == Image(url)
    assert Image.from_file(str(file), detail="low") == Image(url, "low")


def test_an_image_needs_a_file_that_is_named_as_one(tmp_path):
    (file := tmp_path / "notes.txt").write_text("Text.")
    with pytest.raises(InvalidInputError, match=r"notes\.txt.*from_bytes"):
        Image.from_file(file)
    with pytest.raises(FileNotFoundError):
        Image.from_file(tmp_path / "missing.png")
