"""Which options suit a model."""

from harken.errors import HarkenError
from harken.runtime.backend import Backend
from harken.runtime.options import DecodingOptions
from harken.text.language import OTHER


def languages_of(backend: Backend) -> tuple[str, ...]:
    return backend.spec.languages or (backend.units.normaliser.language,)


def check_chunks(backend: Backend, chunk_ms: int | None) -> None:
    if chunk_ms and not backend.spec.encoder.streams:
        raise HarkenError(
            "this model is offline only: it needs each whole utterance, so leave out --chunk-ms"
        )


def check_language(backend: Backend, language: str | None) -> None:
    known = languages_of(backend)
    if language and language not in known and known != (OTHER,):
        raise HarkenError(
            f"--language: this model knows {', '.join(sorted(known))}, not {language}"
        )


def check_written_form(backend: Backend, language: str | None) -> None:
    known = (language,) if language else languages_of(backend)
    if not {"en", "zh", OTHER} & set(known):
        raise HarkenError(f"--written-form is for English and Chinese, not {known[0]}")


def final_options(options: DecodingOptions, first: Backend, final: Backend) -> DecodingOptions:
    """The second model keeps its own search, and takes each segment whole."""
    shared = {"language", "hotwords", "hotword_weight", "n_best"}
    values = options.model_dump(include=shared, exclude_unset=True, exclude_none=True)
    # A short segment is too little to tell a language from.
    if len(spoken := languages_of(first)) == 1 and spoken[0] in final.spec.languages:
        values.setdefault("language", spoken[0])
    whole = {"chunk_ms": 0, "vad": False, "endpoint_ms": 60_000, "written_form": False}
    return DecodingOptions.parse(values | whole, "decoding options")
