"""What a site keeps between rounds. It counts only once the server has committed that round."""

from pathlib import Path

from hyperderm.settings.schema import Checked
from hyperderm.storage.file_format import Arrays, FileFormat


class _Kept(Checked):
    round: int


_FORMAT = FileFormat("site state", 1, _Kept)


class SiteState:
    def __init__(self, folder: Path, counted_round: int | None) -> None:
        """`counted_round` is the last committed round that holds this site's update."""
        self._folder = folder
        self._counted = self._file(counted_round) if counted_round else None

    @property
    def is_lost(self) -> bool:
        return self._counted is not None and not self._counted.exists()

    def recall(self) -> Arrays:
        return _FORMAT.read(self._counted)[1] if self._counted else {}

    def keep(self, round_number: int, arrays: Arrays) -> None:
        """Store a round's state beside the counted one, which a repeated round will need again."""
        self._folder.mkdir(parents=True, exist_ok=True)
        for stale in set(self._folder.glob("round-*.safetensors")) - {self._counted}:
            stale.unlink()
        _FORMAT.write(self._file(round_number), _Kept(round=round_number), arrays, private=True)

    def _file(self, round_number: int) -> Path:
        return self._folder / f"round-{round_number}.safetensors"
