"""Every setting: a keyword in Python, and `STREAM_RECS_<NAME>` in the environment."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from stream_recs.errors import BadInput, Incompatible, explain

Model = Literal[
    "blend",
    "user-pearson",
    "user-euclidean",
    "item-pearson",
    "item-euclidean",
    "co-occurrence",
    "lfm",
    "trending",
    "popular",
]
Metric = Literal["blend", "pearson", "euclidean", "cosine", "co-occurrence"]
Topic = Literal["ratings", "clicks", "items", "dead-letters"]

RATING_LIMIT = 1000
MAX_SHARDS = 64

# Saved at the first write, because stored state is only right under these values. A scale that was not given waits for
# the first rating.
SCALE = ("rating_min", "rating_max")
SHAPING = (
    *SCALE,
    "kind_weights",
    "model",
    "similarity",
    "factors",
    "negative_ratio",
    "retention_days",
    "seed",
    "shards",
)

HOW_TO_REBUILD = "rebuild in a new namespace with `stream-recs replay`, or with `copy-tombstones` and `load`"
HOW_TO_RESHARD = "change it with `stream-recs dump` and `restore --shards`"

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="STREAM_RECS_", env_ignore_empty=True, extra="forbid", frozen=True, allow_inf_nan=False
    )

    redis_url: str | None = Field(None, repr=False)
    namespace: str = Field("recs", pattern=r"^[A-Za-z0-9_-]{1,64}$")
    shards: int = Field(1, ge=1, le=MAX_SHARDS)
    training_rate: float = Field(10_000, gt=0)

    rating_min: float = Field(0, ge=-RATING_LIMIT, le=RATING_LIMIT)
    rating_max: float = Field(5, ge=-RATING_LIMIT, le=RATING_LIMIT)
    kind_weights: dict[str, Annotated[float, Field(ge=0.001, le=1000)]] = {}
    model: Model = "blend"
    similarity: Metric = "blend"
    shrink: float = Field(10, ge=0)
    factors: int = Field(16, ge=2, le=100)
    lfm_popularity: bool = True
    negative_ratio: float = Field(1, gt=0, le=20)
    retention_days: float = Field(90, gt=0)
    seed: int = Field(0, ge=0, lt=2**32)

    mapping: str | None = None
    kind_aliases: dict[str, str | None] = {}

    kafka: str | None = None
    kafka_group: str | None = None
    kafka_security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    kafka_ca_file: Path | None = None
    kafka_cert_file: Path | None = None
    kafka_key_file: Path | None = None
    kafka_session_timeout: float = Field(10, gt=0)
    partitions: int = Field(6, ge=1, le=1000)
    ratings_topic: TopicName | None = None
    clicks_topic: TopicName | None = None
    items_topic: TopicName | None = None
    dead_letters_topic: TopicName | None = None
    stall_timeout: float = Field(120, gt=0)
    metrics_port: int | None = Field(None, ge=1, le=65535)

    schema_registry_url: str | None = Field(None, repr=False)
    schema_registry_username: str | None = Field(None, repr=False)
    schema_registry_password: SecretStr | None = None
    schema_registry_ca_file: Path | None = None
    schema_registry_cert_file: Path | None = None
    schema_registry_key_file: Path | None = None

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    api_key: SecretStr | None = None
    read_key: SecretStr | None = None

    _files_read: dict[str, str] = PrivateAttr(default_factory=dict)

    @field_validator("kind_aliases", mode="before")
    @classmethod
    def _from_a_flag(cls, given: object) -> object:
        return json.loads(given) if isinstance(given, str) else given

    @field_validator("mapping", mode="before")
    @classmethod
    def _from_a_path(cls, given: object) -> object:
        return str(given) if isinstance(given, Path) else given

    @model_validator(mode="after")
    def _scale_has_a_width(self) -> Self:
        if self.rating_min >= self.rating_max:
            raise ValueError("rating_min must be below rating_max")
        return self

    @property
    def files_read(self) -> dict[str, str]:
        """The text of each file that a setting names, as it was at start-up. Copies of the settings share it."""
        return self._files_read

    def topic(self, role: Topic) -> str:
        return getattr(self, f"{role.replace('-', '_')}_topic") or f"{self.namespace}.{role}"

    @property
    def scale(self) -> tuple[float, float]:
        return self.rating_min, self.rating_max

    @property
    def has_scale(self) -> bool:
        """Whether the scale was given or adopted, and so is no mere default."""
        return not self.model_fields_set.isdisjoint(SCALE)

    def shaping(self) -> dict[str, Any]:
        """A namespace that has saved no number of shards has one."""
        return {name: getattr(self, name) for name in SHAPING if name != "shards" or self.shards > 1}

    def adopt(self, stored: dict[str, Any]) -> Self:
        """These settings with the namespace's saved values, unless one was set to something else."""
        for name, value in stored.items():
            own = getattr(self, name)
            agrees = own.items() <= value.items() if isinstance(value, dict) else own == value
            if name in self.model_fields_set and not agrees:
                raise Incompatible(
                    f"namespace {self.namespace!r} was built with {name}={value}, not {own}: "
                    f"leave the setting out, or {HOW_TO_RESHARD if name == 'shards' else HOW_TO_REBUILD}"
                )
        return self.model_copy(update=stored)


def read_settings(**given: Any) -> Settings:
    """Settings from the keywords that are not None, then the environment, then the defaults."""
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        raise BadInput(f"bad setting: {explain(error)}") from None
    except SettingsError as error:
        raise BadInput(f"bad setting: {error}; it must be JSON") from None
