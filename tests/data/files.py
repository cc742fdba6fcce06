import shutil

import pytest

from collators import CollationError, CollationWarning
from collators.data import read
from tests.support import CLIPS


def tree(folder, files):
    """Writes text or bytes under each name, and a clip for None."""
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if contents is None:
            shutil.copy(CLIPS / "clip1.flac", folder / name)
        else:
            (folder / name).write_bytes(
                contents if isinstance(contents, bytes) else contents.encode()
            )
    return folder


def refusal_of(path, **options):
    with pytest.raises(CollationError) as caught:
        list(read(path, **options))
    return str(caught.value)


def read_with_warning(path, code, **options):
    """The rows, and the text of the only warning."""
    with pytest.warns(CollationWarning) as caught:
        rows = list(read(path, **options))
    (warning,) = caught
    assert [each.code for each in warning.message.diagnostics] == [code]
    return rows, str(warning.message)
