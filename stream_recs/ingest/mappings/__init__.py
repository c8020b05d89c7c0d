"""Mappings, which say where each field is in other people's messages.

syntax.py reads a file into cases, whose paths are compiled by paths.py. messages.py makes events with those cases.
"""

from functools import lru_cache
from pathlib import Path

from stream_recs.errors import BadInput
from stream_recs.ingest.kinds import kinds_under
from stream_recs.ingest.mappings.cases import Vocabulary
from stream_recs.ingest.mappings.messages import MessageMapping
from stream_recs.settings import Settings, read_settings

__all__ = ["PRESETS", "MessageMapping", "read_mapping"]

MAX_FILE_BYTES = 64 << 10
PRESETS = {name: Path(__file__).parent / "presets" / f"{name}.yaml" for name in ("segment", "ga4", "snowplow")}


def read_mapping(name: str, settings: Settings | None = None) -> MessageMapping:
    """A preset or a file. The settings keep its text, so a running process outlives any change to the file."""
    settings = settings or read_settings()
    if name not in settings.files_read:
        settings.files_read[name] = _read_text(name)
    vocabulary = Vocabulary(tuple(kinds_under(settings).items()), tuple(settings.kind_aliases.items()))
    return _compiled(name, settings.files_read[name], vocabulary)


def _read_text(name: str) -> str:
    try:
        with PRESETS.get(name, Path(name)).open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        raise BadInput(f"bad setting: mapping: {name} is neither a file nor a preset ({', '.join(PRESETS)})") from None
    except (OSError, ValueError) as error:
        raise BadInput(f"bad setting: mapping: cannot read {name}: {error}") from None
    if len(content) > MAX_FILE_BYTES:
        raise BadInput(f"bad setting: mapping: {name} has more than {MAX_FILE_BYTES} bytes")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadInput(f"bad mapping: {name}, line {line}: the text is not UTF-8") from None


@lru_cache(maxsize=32)
def _compiled(name: str, text: str, vocabulary: Vocabulary) -> MessageMapping:
    from stream_recs.ingest.mappings.syntax import Mistake, parse  # YAML and JMESPath are slow to import

    try:
        return parse(text, vocabulary)
    except Mistake as mistake:
        raise BadInput(f"bad mapping: {name}, line {mistake.line}: {mistake}") from None
